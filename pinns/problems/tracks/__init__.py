"""Tracks: reading them, and making them smooth."""
