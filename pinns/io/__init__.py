"""Tables, units, run folders, checkpoints and their migrations."""
