"""The files in a run's folder."""

CONFIG = "config.json"
EPISODES = "episodes.csv"
COVERAGE = "coverage.csv"
CHECKPOINT = "checkpoint.gaex"
FINISHED = "finished"
LOCK = "lock"
