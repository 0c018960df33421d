"""The `gputree` command."""

import os
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

import click

from gputree.cli.commands import gputree
from gputree.cli.messages import tell

_MISTAKES = ValueError, TypeError, OSError, ImportError, MemoryError, OverflowError
_INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """A user's mistake is one line on standard error, and a status other than 0."""
    told = set[str]()
    if not (sys.stdout and sys.stderr):  # one was closed before the command began
        nowhere = open(os.devnull, "w")  # noqa: SIM115 (it lasts as long as the process)
        sys.stdout, sys.stderr = sys.stdout or nowhere, sys.stderr or nowhere

    def show_warning(message: object, *_: object, **__: object) -> None:
        if str(message) not in told:
            told.add(str(message))
            tell(str(message))

    with warnings.catch_warnings():
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = show_warning
        sys.exit(_run(arguments))


def _run(arguments: Sequence[str] | None) -> int:
    try:
        return gputree.main(arguments, "gputree", standalone_mode=False) or 0
    except click.UsageError as error:
        path = error.ctx.command_path if error.ctx else "gputree"
        tell(f"error: {error.format_message().rstrip('.')}. See {path} --help.")
        return error.exit_code
    except click.Abort:
        tell("interrupted.")
        return _INTERRUPTED
    except _MISTAKES as error:
        cause = str(error) or "there is not enough memory."
        if isinstance(error, OSError) and error.filename and error.strerror:
            cause = f"{error.strerror}: {error.filename!r}."
        tell(f"error: {cause}")
        try:
            sys.stdout.flush()
        except OSError:  # which Python would report again as it ends
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
