"""The solution of a system of equations in one window: its network, its first weights, its scales and its mesh."""
