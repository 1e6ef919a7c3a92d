"""Judging a finished fit against a classical solver, and drawing it. Nothing here flows back into training."""
