"""1-D conservation laws: their physics, the two relaxation forms, and the classical solvers that check them."""
