"""The command line: parse, call, print. Commands import heavy libraries when they run."""

from visctx.cli.app import main

__all__ = ["main"]
