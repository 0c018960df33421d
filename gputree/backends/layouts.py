"""Lay trees out for prediction: their splits as steps, and their leaves as ballots."""

from collections.abc import Sequence

import numpy as np

from gputree.kernels.cpu.steps import Tests, lay_steps
from gputree.kernels.layout import STEP, Ballots, Router
from gputree.model.lists import Floats, owners_of, starts_of
from gputree.model.tree import Tree

_DENSE_SHARE = 1 / 5  # where leaves hold more of the classes, adding zeros beats following lists
_NO_STARTS, _NO_PLACES = np.empty(0, np.int64), np.empty(0, np.int32)


def lay_out(trees: Sequence[Tree]) -> Router:
    """The trees' steps, end to end."""
    sizes = np.array([(tree.node_count, tree.n_leaves, len(tree.level_counts)) for tree in trees])
    firsts, n_steps = sizes.cumsum(axis=0) - sizes, int(sizes[:, 0].sum())
    if n_steps >= 2**31:
        raise ValueError(f"The trees have {n_steps:,} nodes, but prediction takes at most 2**31.")
    counts = np.concatenate([tree.level_counts for tree in trees])
    levels = np.concatenate([tree.levels for tree in trees])
    router = Router(
        steps=np.empty(n_steps, STEP),
        bounds=np.empty(n_steps),
        level_starts=starts_of(counts),
        levels=levels,
        roots=firsts[:, 0].copy(),
        depths=np.empty(len(trees), np.int64),
    )
    stack = np.empty(2 * int(sizes[:, 1].max()), np.int64)
    for number, (tree, (root, leaf, listing)) in enumerate(
        zip(trees, firsts.tolist(), strict=True)
    ):
        tests = tree.split_features, tree.split_thresholds, tree.split_missing_children
        splits = Tests(tree.n_children, *tests, stack)
        router.depths[number] = lay_steps(splits, root, leaf, listing, router)
    return router


def headroom(trees: Sequence[Tree]) -> float:
    """A power of two that keeps a sum of the trees' means finite, and changes no digit."""
    return 1.0 if trees[0].n_labels else 0.5 ** len(trees).bit_length()


def step_ballots(trees: Sequence[Tree], n_outputs: int) -> Ballots:
    """Boosted trees' steps. The trees serve the outputs in turn."""
    return Ballots(1, n_outputs, _NO_STARTS, _NO_PLACES, _means(trees))


def vote_ballots(trees: Sequence[Tree], is_hard: bool) -> Ballots:
    """The leaves' means, shares or votes, in the form that is quickest to add."""
    width = trees[0].n_labels
    if not width:
        return Ballots(1, 1, _NO_STARTS, _NO_PLACES, _means(trees) * headroom(trees))
    if is_hard:
        winners = np.concatenate([tree.leaf_outcomes for tree in trees], dtype=np.int32)
        return Ballots(0, 1, _NO_STARTS, winners, np.empty(0))
    counts = np.concatenate([tree.tally_counts for tree in trees])
    labels = np.concatenate([tree.tally_labels for tree in trees], dtype=np.int32)
    if len(labels) == len(counts):
        return Ballots(0, 1, _NO_STARTS, labels, np.empty(0))
    shares = np.concatenate([tree.tally_shares() for tree in trees])
    if len(labels) < len(counts) * max(_DENSE_SHARE * width, 1.05):
        return Ballots(0, 1, starts_of(counts), labels, shares)
    amounts = np.zeros((len(counts), width))
    amounts[owners_of(counts), labels] = shares
    return Ballots(width, 1, _NO_STARTS, _NO_PLACES, amounts.ravel())


def _means(trees: Sequence[Tree]) -> Floats:
    return np.concatenate([tree.tally_means for tree in trees])
