"""What this process may use of its machine."""

from contextlib import suppress
from pathlib import Path

_OWN_GROUPS, _ALL_GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By the controllers that a line of that file names: the files of the limit and the use, and the cache in that use.
_MEMORY_FILES = {
    "": ("memory.max", "memory.current", ("active_file", "inactive_file")),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", ("total_active_file", "total_inactive_file")),
}


def usable_cores() -> int:
    """The cores left to it by its affinity and by a container's quota, which `os.cpu_count` ignores."""
    import joblib  # slow to import, and most programs never ask

    return joblib.cpu_count()


def usable_memory() -> int:
    """The bytes that it can still take, under the limits of Docker, Slurm or systemd, which psutil ignores."""
    import psutil

    free = psutil.virtual_memory().available
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else ():
        _, controllers, own = line.split(":", 2)
        if controllers in _MEMORY_FILES:
            for group in (Path(own), *Path(own).parents):
                with suppress(OSError, ValueError):  # a group may be hidden, or have "max" for no limit
                    folder = _ALL_GROUPS / controllers / group.relative_to("/")
                    free = min(free, _left_in(folder, *_MEMORY_FILES[controllers]))
    return free


def _left_in(group: Path, limit: str, use: str, cache: tuple[str, ...]) -> int:
    statistics = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
    cached = sum(int(statistics[name]) for name in cache if name in statistics)
    return int((group / limit).read_text()) - int((group / use).read_text()) + cached
