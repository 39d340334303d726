"""From observations to rows of features."""
