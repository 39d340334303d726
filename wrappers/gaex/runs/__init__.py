"""The files of a run, which training writes and experiments read."""
