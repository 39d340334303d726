"""The files in a run's folder."""

CONFIG = "config.json"
EPISODES = "episodes.csv"
UNDONE = "episodes-undone.csv"
COVERAGE = "coverage.csv"
ROOMS = "rooms"  # a folder, with a screen of each
CHECKPOINT = "checkpoint.gaex"
FINISHED = "finished"
LOCK = "lock"

EPISODE_COLUMNS = (
    *("step", "return", "length", "furthest", "stages"),
    *("cells", "rooms", "bonus_mean", "bonus_std", "d_real", "d_fake", "cut"),
)
COVERAGE_COLUMNS = ("room", "x", "y", "visits")
