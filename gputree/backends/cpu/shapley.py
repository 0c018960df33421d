"""Lay trees out as a game among their columns, and share out each row's prediction."""

from dataclasses import replace
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy.special import roots_sh_legendre

from gputree.backends.columns import column_table
from gputree.backends.cpu.memory import unbacked
from gputree.backends.draft import forks_of, join_forks
from gputree.backends.protocol import Records
from gputree.backends.threads import Threads, spans, thread_count
from gputree.data.features import Features
from gputree.kernels.cpu.lanes import LANES
from gputree.kernels.cpu.shapley import (
    MOST_POINTS,
    PASS,
    PLACE,
    STAGE,
    Descent,
    Game,
    Roll,
    count_players,
    share_out,
)
from gputree.kernels.layout import UNLISTED, Journey
from gputree.model.branching import RULES
from gputree.model.fitted import Fitted
from gputree.model.lists import Floats, Ints, items_of, last_descendants, starts_of
from gputree.model.nodes import Nodes
from gputree.model.tree import Tree
from gputree.model.ways import Ways, link_shares, ways_of

_MOST_ABREAST = 4 * LANES
_WIDE_DEPTH = 256  # past it, fewer rows go abreast, to bound the memory
_LONG_WORK = 1 << 22  # rows times nodes

type Teams = dict[tuple[int, ...], int]  # sets of columns that are tested as one, and their players


class _Layout(NamedTuple):
    game: Game
    expected: Floats  # by output
    teams: Teams
    depth: int


_LAYOUTS: WeakKeyDictionary[Any, dict[bool, _Layout]] = WeakKeyDictionary()


def shapley_values(fitted: Fitted, features: Features, n_jobs: int | None) -> tuple[Floats, Floats]:
    """(n_rows, n_columns, outputs), and each output's expected value. The rows are on the host."""
    kinds = _LAYOUTS.setdefault(fitted.whole, {})
    layout = kinds.get(fitted.is_hard) or kinds.setdefault(fitted.is_hard, _lay_out(fitted))
    values, n_columns = _play(layout, features, n_jobs), features.n_columns
    for columns, player in layout.teams.items():
        values[:, columns] += values[:, [player]] / len(columns)
    values = values[:, :n_columns]
    if values.shape[2] < len(layout.expected):
        values = np.concatenate([0.0 - values, values], axis=2)
    return np.ascontiguousarray(values), layout.expected.copy()


def _play(layout: _Layout, features: Features, n_jobs: int | None) -> Floats:
    game, n_rows, n_depths = layout.game, features.n_rows, layout.depth + 1
    values, work = np.empty((n_rows, game.n_players, game.n_outputs)), n_rows * len(game.places)
    journey = Journey(column_table(features.blocks), n_rows)
    with Threads(thread_count(n_jobs, 4 * work)) as threads:
        most = _MOST_ABREAST if n_depths <= _WIDE_DEPTH else LANES
        width = min(-(-n_rows // (threads.count * LANES)) * LANES, most)

        @cache
        def descent_of(thread: int) -> Descent:
            branches, fates = np.zeros((2, n_depths * width), np.int64)
            products, below = unbacked(2 * len(fates) * MOST_POINTS, np.float64).reshape(2, -1)
            return Descent(
                width,
                threads.cancelled,
                np.empty(n_depths, STAGE),
                branches,
                fates,
                products,
                below,
                np.zeros(game.n_players, np.int32),
                np.zeros(game.n_outputs * game.n_players * width),
                values.ravel(),
            )

        def run_span(thread: int, span: tuple[int, int]) -> None:
            _keep_alive = features  # if the caller is interrupted, this thread may still be reading
            rows = span[0] * width, min(span[1] * width, n_rows)
            share_out(game, descent_of(thread), journey, *rows)

        n_blocks = -(-n_rows // width)
        threads.map(run_span, spans(0, n_blocks, threads.share(n_blocks)), work > _LONG_WORK)
    return values


def _lay_out(fitted: Fitted) -> _Layout:
    expected, n_columns = fitted.baseline.copy(), fitted.schema.n_columns
    scale = 1.0 if fitted.is_boosted else 1 / len(fitted.trees)
    n_skipped = int(fitted.trees[0].n_labels == 2)  # the first share mirrors the second
    teams: Teams = {}
    forks, places, ends, amounts = [], [], [], []
    passes: list[tuple[int, ...]] = []
    rules: dict[int, int] = {}  # for each number of points, where they start
    n_forks = n_places = n_ends = depth = 0
    for number, tree in enumerate(map(replace, fitted.trees)):  # copies, which keep no arrays
        own, reaching = _places_of(tree, teams, max(n_places - 2 * n_forks, 0))
        seen = np.zeros(n_columns + len(teams), np.int32)
        n_points = (count_players(Roll(own, seen, np.empty(len(own), np.int32))) + 1) // 2
        first_point = rules.setdefault(n_points, sum(rules))
        leaves, labels, sizes = _votes_of(tree, own, fitted.is_hard)
        means = np.bincount(labels, reaching[leaves] * sizes, tree.n_labels) * scale
        first_output = number % len(expected) * fitted.is_boosted
        expected[first_output : first_output + len(means)] += means
        # Without its mean, a large offset costs the differences none of their digits.
        amounts.append(sizes * scale - (0 if tree.n_labels else means))
        bounds = (labels.searchsorted(np.arange(n_skipped, len(means) + 1)) + n_ends).tolist()
        passes += [
            (n_places, first_output + output, start, stop, first_point + first, last - first)
            for output, (start, stop) in enumerate(pairwise(bounds))
            for first, last in spans(0, n_points * (stop > start), MOST_POINTS)
        ]
        own["fork"] += n_forks
        own["last"] += n_places
        forks.append(forks_of(tree))
        places.append(own)
        ends.append(leaves + n_places)
        n_forks, n_places = n_forks + tree.node_count, n_places + len(own)
        n_ends, depth = n_ends + len(leaves), max(depth, int(tree.depth.max()))
    points, point_weights = np.hstack([[[], []], *(roots_sh_legendre(n) for n in rules if n)])
    game = Game(
        join_forks(forks),
        np.concatenate(places, dtype=PLACE),
        np.array(passes, PASS),
        np.concatenate(ends, dtype=np.int32),
        np.concatenate(amounts),
        points,
        point_weights,
        n_columns + len(teams),
        len(expected) - n_skipped,
    )
    return _Layout(game, expected, teams, depth)


def _votes_of(tree: Tree, places: Records, is_hard: bool) -> tuple[Ints, Ints, Floats]:
    """Each amount's leaf, output and size, in the order of outputs and then of leaves."""
    leaves, votes = (
        np.flatnonzero(places["last"] == np.arange(len(places))),
        tree.node_votes(is_hard),
    )
    counts, nodes = np.diff(votes.indptr), places["fork"][leaves]
    items = items_of(counts, nodes)
    order = votes.indices[items].argsort(kind="stable")
    return (
        leaves.repeat(counts[nodes])[order],
        votes.indices[items[order]],
        votes.data[items[order]],
    )


def _places_of(tree: Tree, teams: Teams, n_earlier_ways: int) -> tuple[Records, Floats]:
    """Its `PLACE`s, and the share of the training weight at each."""
    ways = ways_of(tree, "shap_values", n_earlier_ways)
    links = starts_of(tree.n_children)[ways.nodes[ways.parents]] + ways.branches
    shares = np.append(1.0, link_shares(tree)[links[1:]])
    if tree.divides_rows:
        ways, shares = _with_stops(tree, ways, shares)
    places = np.empty(len(shares), PLACE)
    places["share"], places["fork"], places["branch"] = shares, ways.nodes, ways.branches
    places["player"] = _players_of(tree, teams)[ways.nodes[ways.parents]]
    places["last"], above = last_descendants(ways.parents), ways.parents
    while above.any():  # each pass looks twice as far up
        shares, above = shares * shares[above], above[above]
    return places, shares


def _with_stops(tree: Tree, ways: Ways, shares: Floats) -> tuple[Ways, Floats]:
    """A split on categories gains a first child, of no weight, for the rows that stop there."""
    copies = 1 + tree.by_node(np.isnan(tree.split_thresholds), False)
    numbers, splits = starts_of(copies)[:-1], np.flatnonzero(copies > 1)
    nodes, branches = ways.nodes.repeat(copies), ways.branches.repeat(copies)
    parents, shares = numbers[ways.parents].repeat(copies), shares.repeat(copies)
    stops = numbers[splits] + 1
    parents[stops], branches[stops], shares[stops] = stops - 1, UNLISTED, 0
    return Ways(nodes, parents, branches), shares


def _players_of(tree: Tree, teams: Teams) -> Ints:
    """By node. A sum, or a rule, is one player for all its columns."""
    players, tests = tree.by_node(tree.split_features.astype(np.intp), 0), tree.tests
    if not tree.branching:
        return players
    is_joint = tests.is_linear[starts_of(tests.test_counts)[:-1]] | (tests.kind == RULES)
    nodes = Nodes(tree)
    for node in tree.splits[is_joint].tolist():
        asked = nodes.questions(node)
        columns = set(asked[0].places if asked[0].is_linear else (q.column for q in asked))
        if len(columns) > 1:
            players[node] = teams.setdefault(tuple(sorted(columns)), tree.n_features + len(teams))
    return players
