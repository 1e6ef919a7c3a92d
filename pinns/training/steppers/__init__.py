"""Steppers: each makes an optimiser, and takes its steps on an objective. One method a file."""
