"""A tree as a picture. Sizes are in points, and the figure is made to fit them."""

import math
import textwrap
from collections import Counter
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from gputree.explain.canvas import pyplot, shortened, verbatim  # isort: skip (it names the extra)

from matplotlib.collections import PatchCollection
from matplotlib.font_manager import FontProperties
from matplotlib.patches import FancyBboxPatch, Patch, Rectangle
from matplotlib.textpath import text_to_path

from gputree.explain.colours import MOST_KEYED_CLASSES, PLAIN_COLOUR, class_colour, tinted
from gputree.explain.outline import Outline, depth_within, heading
from gputree.explain.summaries import Summary
from gputree.explain.tidy import tidy_centres
from gputree.explain.words import printable
from gputree.model.fitted import Fitted

MOST_NODES = 2000
_AUTO_ENDS, _WRAP, _MOST_LINES = 64, 24, 12
_FONT, _LINE, _BAR, _PAD, _GAP, _DROP = 9.0, 12.5, 5.0, 5.0, 8.0, 28.0
_LANE = 5.0  # between the links to different shared nodes
_HINTING = 1.08  # on a screen's pixels, text may come out this much wider
_LINK_COLOUR, _FAINT = "#8A8A8A", "#555555"


@dataclass
class _Cell:
    """A link's condition, above its node. A node that several links share has its own."""

    node: int
    level: int
    label: list[str]
    lines: list[str] = field(default_factory=list)  # in its box, if it has one
    summary: Summary | None = None
    children: list[int] = field(default_factory=list)
    width: float = 0.0  # of its box
    x: float = 0.0
    top: float = 0.0  # of its box; y grows downwards

    @property
    def head(self) -> float:
        """Where a link to it ends."""
        return self.top - (_LINE * len(self.label) + 3 if self.label else 0)

    @property
    def bottom(self) -> float:
        """Of its box."""
        if self.summary is None:
            return self.top
        return (
            self.top + 2 * _PAD + len(self.lines) * _LINE + (_BAR + 3) * bool(self.summary.shares)
        )


def plot_tree(fitted: Fitted, max_depth: int | str | None, ax: Any) -> Any:
    """See `SingleTree.plot`."""
    (tree,), style = fitted.trees, verbatim()
    depth = depth_within(tree, _AUTO_ENDS) if isinstance(max_depth, str) else max_depth
    outline = Outline(fitted, tree, tree.node_count if depth is None else depth)
    if len(outline.shown) > MOST_NODES:
        raise ValueError(
            f"A plot holds {MOST_NODES:,} nodes, not {len(outline.shown):,}. Lower max_depth if "
            "you can, or use to_html or to_dot."
        )

    @cache
    def measure(line: str, weight: str = "normal") -> float:
        font = FontProperties(family=style["fontfamily"], size=_FONT, weight=weight)
        return _HINTING * text_to_path.get_text_width_height_descent(line, font, False)[0]

    cells = _cells(outline)
    _place(cells, measure)
    classes = fitted.labels[:MOST_KEYED_CLASSES]
    keys = [shortened(printable(label), _WRAP) for label in classes]
    title, notes = (
        shortened(heading(fitted), 120),
        outline.notes("plot"),
    )
    reach = [max(cell.width, *map(measure, ["", *cell.label])) / 2 for cell in cells]
    left = min(cell.x - half for cell, half in zip(cells, reach, strict=True))
    right = max(cell.x + half for cell, half in zip(cells, reach, strict=True))
    right = max(right, left + measure(title, "bold"))
    notes = [
        line for note in notes for line in textwrap.wrap(note, int((right - left) / _FONT * 1.7))
    ]
    key_width = max(map(measure, keys), default=0) + 3 * _FONT
    per_row = max(int((right - left) // key_width), 1)
    top = -_LINE * (2 + -(-len(keys) // per_row))
    bottom = max(cell.bottom for cell in cells) + _GAP
    limits = left - _GAP, right + _GAP, top - _GAP, bottom + len(notes) * _LINE + _GAP
    ax, scale = _axes(ax, *limits)

    def write(x: float, y: float, words: str, **more: Any) -> None:
        options = {"ha": "center", "va": "center", "color": "black", **style, **more}
        ax.text(x, y + _LINE / 2, words, fontsize=_FONT * scale, **options)

    write(left, top, title, ha="left", weight="bold")
    for place, key in enumerate(keys):
        x, y = left + place % per_row * key_width, top + _LINE * (1.3 + place // per_row)
        ax.add_patch(Rectangle((x, y + 2), _FONT, _FONT, color=class_colour(place), lw=0))
        write(x + 1.4 * _FONT, y, key, ha="left")
    for place, note in enumerate(notes):
        write(left, bottom + place * _LINE, note, ha="left", color=_FAINT)
    _draw_links(ax, cells, scale)
    ax.add_collection(PatchCollection(_boxes(cells, scale), match_original=True, zorder=2.5))
    for cell in cells:
        for place, line in enumerate(cell.label, -len(cell.label)):
            write(cell.x, cell.top + place * _LINE - 2, line)
        for place, line in enumerate(cell.lines):
            look = {"color": _FAINT} if place else {"weight": "bold"}
            write(cell.x, cell.top + _PAD + place * _LINE, line, **look)
    return ax


def _wrapped(words: str) -> list[str]:
    return textwrap.wrap(
        words, _WRAP, max_lines=_MOST_LINES, placeholder=" ...", break_on_hyphens=False
    )


def _cells(outline: Outline) -> list[_Cell]:
    """A shared node stands below the last of its links. Empty cells keep the others clear."""
    cells, shown = [_Cell(0, 0, [])], outline.shown.tolist()
    n_waiting = Counter(child for node in shown for child, _ in outline.links(node)[0])
    is_shared, homes = {node for node, count in n_waiting.items() if count > 1}, {}

    def add_below(cell: _Cell, node: int, label: list[str]) -> _Cell:
        cell.children.append(len(cells))
        cells.append(_Cell(node, cell.level + 1, label))
        return cells[-1]

    for cell in cells:  # which grow meanwhile, a level at a time
        if cell.label and cell.node in is_shared:
            n_waiting[cell.node] -= 1
            if not n_waiting[cell.node]:
                homes[cell.node] = add_below(cell, cell.node, [])
            continue
        (links, notes), cell.summary = outline.links(cell.node), outline.summaries[cell.node]
        cell.lines = [shortened(cell.summary.verdict, _WRAP), cell.summary.evidence]
        cell.lines += [line for note in notes for line in _wrapped(note)]
        cell.lines += ["..."] * outline.is_cut(cell.node)
        for child, words in links:
            add_below(cell, child, _wrapped(words))
    for cell in cells:
        if not (cell.summary or cell.children) and cell.level + 1 < homes[cell.node].level:
            add_below(cell, cell.node, [])
    return cells


def _place(cells: list[_Cell], measure: Any) -> None:
    levels: dict[int, list[_Cell]] = {}
    for cell in cells:
        if cell.lines:
            cell.width = max(measure(cell.lines[0], "bold"), *map(measure, cell.lines)) + 2 * _PAD
        levels.setdefault(cell.level, []).append(cell)
    widths = [max([cell.width, *map(measure, cell.label)]) for cell in cells]
    for cell, x in zip(cells, tidy_centres([c.children for c in cells], widths, _GAP), strict=True):
        cell.x = x
    y = -_DROP
    for row in levels.values():
        n_lanes = sum(cell.level > 0 and bool(cell.lines) and not cell.label for cell in row)
        y += _DROP + _LANE * n_lanes + _LINE * max(len(cell.label) for cell in row)
        for cell in row:
            cell.top = y
        y = max(cell.bottom for cell in row)


def _axes(ax: Any, left: float, right: float, top: float, bottom: float) -> tuple[Any, float]:
    """The axes, and how many of their points stand for one."""
    if ax is None:
        ax = pyplot.figure(figsize=((right - left) / 72, (bottom - top) / 72)).add_axes(
            (0, 0, 1, 1)
        )
    width, height = ax.get_position().size * ax.figure.bbox.size * 72 / ax.figure.dpi
    ax.set(xlim=(left, right), ylim=(bottom, top), aspect="equal")
    ax.set_axis_off()
    return ax, min(width / (right - left), height / (bottom - top))


def _draw_links(ax: Any, cells: list[_Cell], scale: float) -> None:
    """Those to a shared node have a colour and a lane of their own, and end in an arrow."""
    heads: dict[int, float] = {}  # by level: where its labels start
    for cell in cells:
        heads[cell.level] = min(heads.get(cell.level, cell.head), cell.head)
    homes = {cell.node: cell for cell in cells if cell.summary}
    shared = sorted({c.node for c in cells if not c.summary}, key=lambda n: (homes[n].level, n))
    turns = {node: turn for turn, node in enumerate(shared)}
    firsts = {homes[node].level: turn for node, turn in reversed(turns.items())}
    lines: dict[str, list[tuple[float, float]]] = {_LINK_COLOUR: []}
    for cell in cells:
        below, colour, rise = [cells[child] for child in cell.children], _LINK_COLOUR, _DROP / 4
        if not cell.summary:
            turn, below = turns[cell.node], below or [homes[cell.node]]
            colour, rise = (
                class_colour(2 + turn % 4),
                rise + _LANE * (1 + turn - firsts[homes[cell.node].level]),
            )
        for child in below:
            bend = heads[child.level] - (rise if child.x != cell.x else _DROP / 4)
            way = (cell.x, cell.bottom), (cell.x, bend), (child.x, bend), (child.x, child.head)
            lines.setdefault(colour, []).extend([*way, (math.nan, math.nan)])
    for colour, points in lines.items():
        ax.plot([x for x, _ in points], [y for _, y in points], color=colour, lw=scale)
    for node, turn in turns.items():
        ax.plot(
            homes[node].x, homes[node].top - 3, "v", color=class_colour(2 + turn % 4), ms=5 * scale
        )


def _boxes(cells: list[_Cell], scale: float) -> list[Patch]:
    patches: list[Patch] = []
    means = [cell.summary.outcome / 2 for cell in cells if cell.summary]
    low, spread = min(means), max(means) - min(means) or 1
    for cell in cells:
        if (summary := cell.summary) is None:
            continue
        colour, strength = PLAIN_COLOUR, 0.04 + 0.4 * (summary.outcome / 2 - low) / spread
        if summary.shares:
            colour, strength = class_colour(summary.outcome), 0.06 if cell.children else 0.22
        x, size = cell.x - cell.width / 2, (cell.width, cell.bottom - cell.top)
        look: Any = {
            "facecolor": tinted(colour, strength),
            "edgecolor": _LINK_COLOUR,
            "lw": 0.7 * scale,
        }
        patches.append(FancyBboxPatch((x, cell.top), *size, "round,pad=0,rounding_size=4", **look))
        x, y = x + _PAD, cell.bottom - _PAD - _BAR
        for place, share in sorted(summary.shares.items()):
            length = share * (cell.width - 2 * _PAD)
            patches.append(Rectangle((x, y), length, _BAR, facecolor=class_colour(place), lw=0))
            x += length
    return patches
