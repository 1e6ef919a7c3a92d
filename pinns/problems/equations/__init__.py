"""Differential equations that are given as formulas."""
