"""The command line: arguments in, exit status out."""

from gradfit.cli.main import main

__all__ = ["main"]
