"""Stages, phases, steppers and the objective that they lower."""
