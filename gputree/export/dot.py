"""A tree in Graphviz's language."""

from collections.abc import Iterable

from gputree.explain.colours import PLAIN_COLOUR, class_colour, tinted
from gputree.explain.outline import Outline, heading
from gputree.explain.words import printable
from gputree.model.fitted import Fitted

# Graphviz reads backslash codes and character entities in a label.
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})


def tree_dot(fitted: Fitted, max_depth: int | None) -> str:
    """Nodes are named by their numbers."""
    (tree,) = fitted.trees
    outline = Outline(fitted, tree, tree.node_count if max_depth is None else max_depth)
    caption = [heading(fitted), *outline.notes("to_dot")]
    lines = [
        "digraph tree {",
        f"graph [label={_label(caption)}, labelloc=t, ordering=out, fontname=Helvetica]",
        'node [shape=box, style="rounded,filled", color=gray50, fontname=Helvetica]',
        "edge [color=gray50, fontname=Helvetica]",
    ]
    for node in outline.shown.tolist():
        summary, (links, notes) = outline.summaries[node], outline.links(node)
        label = _label([summary.verdict, summary.evidence, *notes, *["..."] * outline.is_cut(node)])
        colour = class_colour(summary.outcome) if summary.shares else PLAIN_COLOUR
        lines.append(
            f'{node} [label={label}, fillcolor="{tinted(colour, 0.08 if links else 0.3)}"]'
        )
        lines += [f"{node} -> {child} [label={_label([words])}]" for child, words in links]
    return "\n".join([*lines, "}", ""])


def _label(lines: Iterable[str]) -> str:
    return '"' + "\\n".join(printable(line).translate(_ESCAPES) for line in lines) + '"'
