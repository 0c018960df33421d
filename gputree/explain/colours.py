"""The colours of classes, alike in every picture."""

import colorsys
from functools import lru_cache

# Okabe and Ito's set, which the colour-blind can tell apart, with grey for its black.
_DISTINCT = "#E69F00", "#0072B2", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#999999"
_GOLDEN_TURN = 0.381966
PLAIN_COLOUR = _DISTINCT[1]
MOST_KEYED_CLASSES = 20


def class_colour(place: int) -> str:
    """As #RRGGBB."""
    if place < len(_DISTINCT):
        return _DISTINCT[place]
    return _as_hex(colorsys.hls_to_rgb(place * _GOLDEN_TURN % 1, 0.4 + 0.1 * (place % 3), 0.6))


@lru_cache(1024)
def tinted(colour: str, strength: float) -> str:
    """Mixed with white, so that text can be read on it."""
    return _as_hex(tuple(1 - strength * (1 - part / 255) for part in bytes.fromhex(colour[1:])))


def _as_hex(parts: tuple[float, ...]) -> str:
    return "#" + bytes(round(255 * part) for part in parts).hex().upper()
