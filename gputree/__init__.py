"""Decision trees at histogram speed with exact thresholds, on CPUs and GPUs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gputree.api import *  # noqa: F403

__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    """The names of `gputree.api` are loaded on first use, so the command line starts at once."""
    if not name.startswith("_") or name == "__all__":
        api = import_module("gputree.api")
        globals().update({own: getattr(api, own) for own in ("__all__", *api.__all__)})
    if name not in globals():
        raise AttributeError(f"module 'gputree' has no attribute {name!r}")
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*__getattr__("__all__"), *globals()})
