"""Atari and Mario, many games at once."""
