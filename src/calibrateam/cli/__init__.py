"""The command line. It imports the numeric libraries only once a command runs."""

from ._app import main, program

__all__ = ["main", "program"]
