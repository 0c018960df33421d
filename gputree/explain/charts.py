"""Charts of a model's pruning, importances, errors, loss and thresholds."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputree.data.schema import DATES, DURATIONS, Meaning
from gputree.explain.canvas import axes_for, shortened, verbatim
from gputree.explain.colours import PLAIN_COLOUR, class_colour
from gputree.explain.values import value_words
from gputree.explain.words import amount_words, printable
from gputree.model.lists import Floats

_SECOND_COLOUR, _GREY = class_colour(0), "#666666"
_MOST_COUNTED_CLASSES, _MOST_NAMED_CLASSES, _MOST_MARKED = 20, 60, 60


def plot_pruning(table: Mapping[str, Any], n_leaves: int, ax: Any) -> Any:
    """Of a `cv_table_`."""
    ax, sizes, errors = axes_for(ax, 6.4, 4), table["n_splits"] + 1, table["xerror"]
    marker, spread = "o" * (len(sizes) <= _MOST_MARKED), table["xstd"]
    ax.plot(sizes, table["rel_error"], color=_SECOND_COLOUR, marker=marker, ms=4, label="training")
    ax.plot(sizes, errors, color=PLAIN_COLOUR, marker=marker, ms=4, label="cross-validated")
    ax.fill_between(sizes, errors - spread, errors + spread, color=PLAIN_COLOUR, alpha=0.15, lw=0)
    bar = (errors + spread)[errors.argmin()]
    ax.axhline(bar, color=_GREY, ls=":", lw=1, label="the least, plus a standard error")
    ax.axvline(n_leaves, color=_GREY, ls="--", lw=1, label=f"this tree ({n_leaves:,})")
    ax.set(xscale="log", xlabel="leaves", ylabel="risk, relative to one leaf's")
    ax.xaxis.set_major_formatter("{x:,.0f}")
    return _finished(ax)


def plot_loss(training: Floats, held_out: Floats, ax: Any) -> Any:
    """Before the first round, and after each."""
    ax = axes_for(ax, 6.4, 4)
    ax.plot(training, color=_SECOND_COLOUR, label="training")
    if len(held_out):
        ax.plot(held_out, color=PLAIN_COLOUR, label="held out")
    ax.set(xlabel="rounds", ylabel="loss")
    ax.locator_params(axis="x", integer=True)
    return _finished(ax)


def plot_importances(
    names: Sequence[str], sizes: Floats, errors: Floats | None, title: str, top: int, ax: Any
) -> Any:
    """The largest come first."""
    if not isinstance(top, Integral) or top < 1:
        raise ValueError(f"top must be a whole number from 1, not {top!r}.")
    order = np.argsort(-sizes, kind="stable")[:top][::-1]
    ax, spread = axes_for(ax, 6.4, 1 + 0.25 * len(order)), None if errors is None else errors[order]
    ax.barh(range(len(order)), sizes[order], xerr=spread, color=PLAIN_COLOUR, ecolor=_GREY)
    ax.set_yticks(range(len(order)), [shortened(printable(names[c])) for c in order], **verbatim())
    ax.set_xlabel(title)
    ax.set_title(f"the top {top:,} of {len(names):,} columns" * (top < len(names)))
    return _finished(ax)


def plot_confusion(matrix: NDArray[Any], labels: Sequence[Any], ax: Any) -> Any:
    """Each cell is shaded by its share of its true class."""
    count, sizes = len(labels), matrix.sum(axis=1, keepdims=True)
    side, shares = min(3 + 0.45 * count, 12), matrix / np.where(sizes, sizes, 1)
    ax = axes_for(ax, side + 1, side)
    image = ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="nearest")
    ax.figure.colorbar(image, ax=ax, shrink=0.7, label="share of the true class")
    ax.set(xlabel="predicted", ylabel="true")
    if count <= _MOST_NAMED_CLASSES:
        names = [shortened(printable(label), 24) for label in labels]
        slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
        ax.set_xticks(
            range(count), names, **verbatim(), **slant if max(map(len, names)) > 4 else {}
        )
        ax.set_yticks(range(count), names, **verbatim())
    for (true, found), size in np.ndenumerate(matrix) if count <= _MOST_COUNTED_CLASSES else ():
        colour = "white" if shares[true, found] > 0.5 else "black" if size else "#BBBBBB"
        ax.text(found, true, amount_words(size), ha="center", va="center", color=colour, fontsize=9)
    return ax


def plot_cuts(
    thresholds: Floats,
    impurities: Floats,
    before: float,
    meaning: Meaning,
    titles: tuple[str, str],
    ax: Any,
) -> Any:
    """`before` is the node's own impurity."""
    ax, places = axes_for(ax, 6.4, 4), thresholds
    if meaning.kind == DATES:
        places = (thresholds.astype(np.int64) + meaning.origin).view("M8[us]")
    marker = "o" * (len(places) <= _MOST_MARKED)
    ax.plot(places, impurities, color=PLAIN_COLOUR, marker=marker, ms=4, label="at each threshold")
    ax.axhline(before, color=_GREY, ls=":", lw=1, label="with no split")
    if len(places):
        best = [impurities.argmin()]
        ax.plot(places[best], impurities[best], "o", color=_SECOND_COLOUR, label="the least")
    if meaning.levels or meaning.kind == DURATIONS:
        ticks = thresholds[:: len(thresholds) // 6 + 1]
        words = [f"<= {shortened(value_words(tick // 1, meaning), 24)}" for tick in ticks.tolist()]
        ax.set_xticks(ticks, words, **verbatim())
    if meaning.levels or meaning.kind in (DATES, DURATIONS):
        ax.tick_params(axis="x", labelrotation=30)
    ax.set_xlabel(shortened(titles[0], 80), **verbatim())
    ax.set_ylabel(titles[1])
    return _finished(ax)


def _finished(ax: Any) -> Any:
    ax.spines[["top", "right"]].set_visible(False)
    if ax.get_legend_handles_labels()[0]:
        ax.legend(frameon=False)
    return ax
