"""Sweeps, evaluation and reports."""
