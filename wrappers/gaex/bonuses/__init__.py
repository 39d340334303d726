"""Bonus cores. They know nothing of Gymnasium."""
