"""Packages that only some features need."""

from importlib import import_module
from typing import Any


def import_extra(module: str, extra: str) -> Any:
    """The module, or an error that says how to get it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"This needs {error.name}, which is not installed. Install gputree with its extra "
            f"{extra!r}.",
            name=error.name,
        ) from None
