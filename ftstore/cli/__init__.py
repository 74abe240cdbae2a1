"""The `ftstore` command. Each subcommand is a module with `configure(parser)` and `run(args)`."""

from ftstore.cli.dispatch import main

__all__ = ["main"]
