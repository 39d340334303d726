"""What this process may use of its machine."""


def usable_cores() -> int:
    """The cores left to it by its affinity and by a container's quota, which `os.cpu_count` ignores."""
    import joblib  # slow to import, and most programs never ask

    return joblib.cpu_count()
