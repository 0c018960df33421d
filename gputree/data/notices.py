"""Warnings that point at the user's own line."""

import sys
import warnings
from itertools import takewhile
from traceback import walk_stack


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn from the first frame outside the package."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(sys._getframe()))
    depth = sum(1 for _ in takewhile(lambda name: name.startswith("gputree."), modules))
    warnings.warn(message, category, stacklevel=depth + 1)
