"""The parts of training that have one right answer."""
