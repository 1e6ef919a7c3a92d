"""The `pinns` command."""

from pinns.cli.entry import main

__all__ = ["main"]
