"""The wrappers for vector environments."""
