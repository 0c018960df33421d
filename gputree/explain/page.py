"""A model as a collapsible tree in HTML, with no script."""

from collections.abc import Iterator
from html import escape

from gputree.explain.colours import MOST_KEYED_CLASSES, class_colour
from gputree.explain.outline import Outline, depth_within, heading
from gputree.explain.summaries import Summary
from gputree.explain.text import combination_words, tree_heading
from gputree.explain.words import printable
from gputree.model.branching import RULES
from gputree.model.fitted import Fitted

MOST_DEPTH = 200  # browsers stop nesting at 512 elements, and a level takes two
_AUTO_ENDS, _OPEN_DEPTH, _MOST_TREES = 500, 3, 3

_STYLE = """<style>
.gputree { font: 13px/1.7 system-ui, sans-serif; overflow-x: auto; white-space: nowrap }
.gputree p { margin: .2em 0 }
.gputree summary { cursor: pointer; display: list-item; list-style-position: outside }
.gputree details, .gputree .leaf { margin-left: 1.2em }
.gputree details > div { border-left: 1px solid #8886; margin-left: -.7em; padding-left: .9em }
.gputree small { opacity: .75; font-size: inherit }
.gputree .bar { display: inline-flex; width: 4em; height: .7em; margin-right: .5em }
.gputree .key { display: inline-block; width: .8em; height: .8em; margin-right: .3em }
</style>"""


def model_page(fitted: Fitted, max_depth: int | str | None) -> str:
    """A fragment that a notebook or a page can hold."""
    trees, notes = fitted.trees, dict[str, None]()
    parts = [_STYLE, '<div class="gputree">', f"<p><b>{_text(heading(fitted))}</b></p>"]
    parts += [f"<p>{_text(combination_words(fitted))}</p>"] * (not fitted.is_single)
    if trees[0].n_labels and fitted.classes is not None:
        keys = (
            f'<span class="key" style="background:{class_colour(place)}"></span>{_text(label)}'
            for place, label in enumerate(fitted.classes[:MOST_KEYED_CLASSES])
        )
        parts.append(f"<p>{' &ensp; '.join(keys)}</p>")
    for number, tree in enumerate(trees[:_MOST_TREES]):
        most = tree.node_count if tree.tests.kind == RULES else MOST_DEPTH
        depth = (
            min(depth_within(tree, _AUTO_ENDS), most) if isinstance(max_depth, str) else max_depth
        )
        if min(tree.max_depth, tree.max_depth if depth is None else depth) > most:
            raise ValueError(f"A page holds {most} levels, not {tree.max_depth:,}. Set max_depth.")
        outline = Outline(fitted, tree, depth)
        parts += [f"<p>{_text(tree_heading(fitted, number))}</p>"] * (not fitted.is_single)
        parts += _elements(outline, _OPEN_DEPTH if len(trees) == 1 else 1)
        notes |= dict.fromkeys(outline.notes("to_html"))
    if len(trees) > _MOST_TREES:
        notes[f"These are the first {_MOST_TREES} trees; estimators_ has them all."] = None
    return "\n".join([*parts, *(f"<p><small>{_text(n)}</small></p>" for n in notes), "</div>"])


def _elements(outline: Outline, open_depth: int) -> Iterator[str]:
    stack: list[tuple[int, str, int] | str] = [(0, "all", 0)]
    opened = set[int]()
    while stack:
        if isinstance(item := stack.pop(), str):
            yield item
            continue
        node, words, depth = item
        links, notes = outline.links(node)
        if links and outline.nodes.kind == RULES:
            stack += [(links[1][0], "otherwise", 0), (links[0][0], f"if {links[0][1]}", 0)]
            continue
        remark = " ..." * outline.is_cut(node)
        if links and outline.tree.is_graph:
            remark = f" go to [{node}]" if node in opened else f" [{node}]"
        line = _line(words, outline.summaries[node], remark)
        if not links or node in opened:
            yield f'<div class="leaf" title="node {node}">{line}</div>'
            continue
        opened.add(node)
        yield f'<details{" open" * (depth < open_depth)}><summary title="node {node}">{line}'
        yield "</summary><div>" + "".join(f"<p><small>{_text(note)}</small></p>" for note in notes)
        stack += ["</div></details>", *((*link, depth + 1) for link in reversed(links))]


def _line(words: str, summary: Summary, remark: str) -> str:
    bar = "".join(
        f'<span style="flex:{share:.3f};background:{class_colour(place)}"></span>'
        for place, share in sorted(summary.shares.items())
    )
    verdict = f"<b>{_text(summary.verdict)}</b> <small>{_text(summary.evidence)}{remark}</small>"
    return f'<span class="bar">{bar}</span>' * bool(bar) + f"{_text(words)}: {verdict}"


def _text(words: object) -> str:
    """A notebook would take what lies between two dollar signs, or after a backslash, for TeX."""
    text = escape(printable(words))
    return text.replace("$", "<span>$</span>").replace("\\", "<span>\\</span>")
