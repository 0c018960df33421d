"""What every plot needs of matplotlib."""

from functools import cache
from typing import Any

from gputree.data.extras import import_extra

pyplot = import_extra("matplotlib.pyplot", "plot")

# Matplotlib's own font lacks the scripts of East and South Asia. Any of these fills in.
_FALLBACK_FONTS = (
    *("Noto Sans CJK JP", "Noto Sans CJK SC", "Noto Sans Devanagari", "Noto Sans Thai"),
    *("Microsoft YaHei", "Yu Gothic", "Malgun Gothic", "Nirmala UI"),
    *("Hiragino Sans", "Arial Unicode MS"),
)


def verbatim() -> dict[str, Any]:
    """The properties of text that is to be drawn as it is, dollar signs included."""
    families = [*pyplot.rcParams["font.family"], *_installed_fallbacks()]
    return {"parse_math": False, "usetex": False, "fontfamily": families}


def axes_for(ax: Any, width: float, height: float) -> Any:
    """The given axes, or those of a new figure of so many inches."""
    return pyplot.subplots(figsize=(width, height), layout="constrained")[1] if ax is None else ax


def shortened(words: str, most: int = 40) -> str:
    """So that one name cannot crowd out the picture."""
    return words if len(words) <= most else f"{words[: most - 3]}..."


@cache
def _installed_fallbacks() -> list[str]:
    installed = import_extra("matplotlib.font_manager", "plot").get_font_names()
    return [name for name in _FALLBACK_FONTS if name in installed]
