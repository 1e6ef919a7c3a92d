"""Tracks: reading them, making them smooth, and the classical ride that checks a fit."""
