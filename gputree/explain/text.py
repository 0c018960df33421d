"""A model as indented text."""

from collections.abc import Iterator

from gputree.explain.outline import Outline, depth_within, heading, size_words
from gputree.explain.words import printable, rounded_words
from gputree.model.branching import RULES
from gputree.model.fitted import Fitted
from gputree.model.tree import Tree

_AUTO_LEAVES, _AUTO_DEPTH, _AUTO_ENDS = 32, 5, 100


def pruned_to_root(tree: Tree) -> str:
    """What to tell the user of a tree that has lost all its splits."""
    hint = " If a rare class matters more than its rows suggest, set priors= or costs=."
    return "The tree was pruned to its root: no split repays its price." + hint * (
        tree.n_labels > 0
    )


def combination_words(fitted: Fitted) -> str:
    """How several trees make one prediction."""
    if not fitted.is_boosted:
        return "Each tree has one vote." if fitted.is_hard else "Their answers are averaged."
    score = "the logarithm of the prediction" if fitted.is_logarithm else "the prediction"
    if fitted.classes is not None:
        if len(fitted.baseline) > 1:
            return "Each adds to the score of one class, and the highest score wins."
        score = f"the log-odds of {printable(fitted.classes[-1])}"
    return f"Each adds to {score}, which starts at {rounded_words(fitted.baseline[0], 6)}."


def tree_heading(fitted: Fitted, number: int) -> str:
    """For one of several trees."""
    title, count = f"Tree {number + 1:,}", len(fitted.baseline)
    if fitted.is_boosted and fitted.classes is not None and count > 1:
        title += f", for {printable(fitted.classes[number % count])}"
    return f"{title}: {size_words(fitted.trees[number])}"


def model_text(fitted: Fitted, max_depth: int | str | None, max_trees: int | None) -> str:
    """A line for each node down to `max_depth`. Rules are never cut."""
    trees, lines, notes = fitted.trees, [heading(fitted)], dict[str, None]()
    lines += [combination_words(fitted)] * (not fitted.is_single)
    for number, tree in enumerate(trees[:max_trees]):
        lines += ["", tree_heading(fitted, number)] * (not fitted.is_single)
        is_list, depth = tree.tests.kind == RULES, max_depth
        if isinstance(depth, str):
            depth = min(depth_within(tree, _AUTO_ENDS), _AUTO_DEPTH)
            depth = tree.node_count if tree.node_count < 2 * _AUTO_LEAVES else depth
        outline = Outline(fitted, tree, tree.node_count if is_list and depth is not None else depth)
        lines += _rule_lines(outline) if is_list else _tree_lines(outline)
        notes |= dict.fromkeys(outline.notes("to_text"))
    if len(trees[:max_trees]) < len(trees):
        notes[f"Cut after tree {max_trees:,}; to_text(max_trees=None) shows them all."] = None
    return "\n".join([*lines, *notes])


def _tree_lines(outline: Outline) -> Iterator[str]:
    tree, stack, marks = outline.tree, [(0, "all", "")], dict[int, str]()
    shared = tree.shared_nodes()
    while stack:
        node, head, indent = stack.pop()
        if node in marks:
            yield f"{head}: go to {marks[node].strip()}"
            continue
        links, notes = outline.links(node)
        mark = marks.setdefault(node, f"[{len(marks) + 1}] ") if links and node in shared else ""
        remark = " ..." * outline.is_cut(node) + ", shared" * (node in shared and not links)
        yield f"{head}: {mark}{outline.summaries[node]}{remark}"
        yield from (f"{indent}|   {note}" for note in notes)
        for turn, (child, words) in enumerate(reversed(links)):
            stem, rest = ("|-- ", "|   ") if turn else ("`-- ", "    ")
            stack.append((child, indent + stem + words, indent + rest))


def _rule_lines(outline: Outline) -> Iterator[str]:
    node, number = 0, 1
    while links := outline.links(node)[0]:
        (leaf, words), (node, _) = links
        yield f"{number}. if {words}: {outline.summaries[leaf]}"
        number += 1
    yield f"otherwise: {outline.summaries[node]}"
