"""The `morelli` command: arguments in, a library call, output out."""

import atexit
import gc
import io
import sys

from morelli.errors import MorelliError


def main(*arguments: str) -> None:
    """Run a command. A job passes the first arguments, and the command line gives the rest."""
    # Collecting cycles among the objects of PyTorch and Ray, on import and on exit, is a third of a short command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    from morelli.cli.commands import app

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the terminal cannot show
    try:
        app([*arguments, *sys.argv[1:]], prog_name="morelli")
    except Exception as error:
        if not isinstance(error, MorelliError | OSError) and not type(error).__module__.startswith("botocore"):
            raise
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
