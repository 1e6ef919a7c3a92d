"""Classical solvers. They see a problem, never a fit."""
