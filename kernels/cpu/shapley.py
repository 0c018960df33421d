"""Exact Shapley values of trees, in time proportional to nodes times depth.

Let each column be known with a chance t. On the way to a leaf, a column then contributes the factor
w (1 - t) + s t, where w is the share of the training weight that passes its tests, and s is 1 if
the row passes them all. A column's Shapley value is the integral over t of the expected
prediction's slope in its own chance. That is a polynomial, which Gauss-Legendre points integrate
exactly. The products have no negative factor, so no depth makes them cancel.
"""

from typing import Annotated, Any

import numpy as np
from numba import int64

from gputree.kernels.cpu.forks import choose_branch
from gputree.kernels.cpu.jit import helper, inline, kernel
from gputree.kernels.cpu.lanes import LANES, load, spread, store, where
from gputree.kernels.layout import ABSENT, Forks, Journey, record
from gputree.kernels.struct import Bytes, Float64s, Int32s, Int64s, Struct

MOST_POINTS = 16  # that one pass carries

# A node of a tree in pre-order, with the link that leads to it.
PLACE = record(
    share=np.float64,  # of its parent's weight
    fork=np.int32,
    branch=np.int32,
    player=np.int32,  # the column, or set of columns, that its parent tests
    last=np.int32,  # of the places under it
)
# One output of one tree, at some of the points.
PASS = record(
    root=np.int64,
    output=np.int64,
    first_end=np.int64,
    stop_end=np.int64,
    first_point=np.int64,
    n_points=np.int64,
)
STAGE = record(
    passing=np.float64,  # w, for its player
    place=np.int32,
    earlier=np.int32,  # the depth at which its player was last tested, or 0
)
Places = Annotated[Any, PLACE]
Passes = Annotated[Any, PASS]
Stages = Annotated[Any, STAGE]

# What a link does to s. A value that is divided among the branches counts as OUT throughout.
_OUT, _FAILS, _HOLDS = range(3)


class Game(Struct):
    """Trees, end to end."""

    forks: Forks
    places: Places
    passes: Passes
    ends: Int32s  # for each pass, in order: the leaves that add anything
    amounts: Float64s
    points: Float64s
    point_weights: Float64s
    n_players: int
    n_outputs: int


class Descent(Struct):
    """A thread's way down a tree, with `width` rows abreast."""

    width: int
    cancelled: Bytes
    stages: Stages  # by depth
    branches: Int64s  # (depths, width)
    fates: Int64s
    products: Float64s  # (depths, MOST_POINTS, width): of the factors so far
    below: Float64s  # the same: each leaf's amount times its product, summed
    latest: Int32s  # by player, from zeros: the depth of its last test
    sums: Float64s  # (outputs, players, width), from zeros
    values: Float64s  # (rows, players, outputs)


@inline
def _by_fate(fates: Any, holds: float, fails: float, out: float) -> Any:
    return where(fates > _FAILS, spread(holds), where(fates > _OUT, spread(fails), out))


@inline
def _enter(game: Game, descent: Descent, own: Any, depth: int, at: int, amount: float) -> None:
    place, stage, width = game.places[at], descent.stages[depth], descent.width
    earlier, descent.latest[place.player] = int64(descent.latest[place.player]), depth
    before, share, branch = descent.stages[earlier].passing, place.share, int64(place.branch)
    stage.place, stage.earlier, stage.passing = at, earlier, before * share
    all_fates, products, below = descent.fates, descent.products, descent.below
    points = game.points[own.first_point :]
    n_points, step = own.n_points, MOST_POINTS * width
    for r in range(0, width, LANES):
        taken = load(descent.branches, (depth - 1) * width + r)
        fates = where(taken == branch, spread(_HOLDS), _FAILS)
        fates = where(load(all_fates, earlier * width + r) > _FAILS, fates, _OUT)
        store(all_fates, depth * width + r, where(taken == ABSENT, spread(_OUT), fates))
    for q in range(n_points):
        t, here = points[q], depth * step + q * width
        scale = 1 / (before * (1 - t) + t)
        fails = before * share * (1 - t) * scale
        for r in range(0, width, LANES):
            factors = _by_fate(load(all_fates, depth * width + r), fails + t * scale, fails, share)
            product = load(products, here - step + r) * factors
            store(products, here + r, product)
            store(below, here + r, product * amount)


@inline
def _leave(game: Game, descent: Descent, own: Any, depth: int) -> None:
    """Credit the player for all the leaves below, less what its earlier test will claim."""
    stage, width, below = descent.stages[depth], descent.width, descent.below
    player, step = game.places[stage.place].player, MOST_POINTS * width
    before, after = descent.stages[stage.earlier].passing, stage.passing
    descent.latest[player], fates = stage.earlier, descent.fates[depth * width :]
    sums = descent.sums[(own.output * game.n_players + player) * width :]
    points, weights = game.points[own.first_point :], game.point_weights[own.first_point :]
    for q in range(own.n_points):
        t, here = points[q], depth * step + q * width
        later = after * (1 - t) + t
        scale = weights[q] / ((before * (1 - t) + t) * later * (1 - t))  # one division for both
        holds, fails = scale * (before - after) * (1 - t), -scale * later
        for r in range(0, width, LANES):
            under = load(below, here + r)
            store(sums, r, load(sums, r) + under * _by_fate(load(fates, r), holds, fails, 0.0))
            store(below, here - step + r, load(below, here - step + r) + under)


@helper
def _make_pass(
    game: Game, descent: Descent, journey: Journey, own: Any, first_row: int, n_rows: int
) -> None:
    at, depth, end = own.root, 0, own.first_end
    descent.stages[0].place = at
    while True:
        fork = game.forks.nodes[game.places[at].fork]
        for r in range(n_rows if game.places[at].last > at else 0):
            taken = choose_branch(game.forks, fork, journey.columns, first_row + r)
            descent.branches[depth * descent.width + r] = taken
        at += 1
        while end == own.stop_end or game.places[descent.stages[depth].place].last < game.ends[end]:
            if depth == 0:
                return
            _leave(game, descent, own, depth)
            at, depth = int64(game.places[descent.stages[depth].place].last) + 1, depth - 1
        while game.places[at].last < game.ends[end]:
            at = int64(game.places[at].last) + 1
        is_end, depth = at == game.ends[end], depth + 1
        _enter(game, descent, own, depth, at, game.amounts[end] * is_end)
        end += is_end


@kernel
def share_out(game: Game, descent: Descent, journey: Journey, start: int, stop: int) -> None:
    """Fill in the `values` of some rows."""
    width, n_players, n_outputs = descent.width, game.n_players, game.n_outputs
    descent.stages[0].passing = 1.0
    for i in range(MOST_POINTS * width):
        descent.fates[i % width], descent.products[i], descent.below[i] = _HOLDS, 1.0, 0.0
    for first in range(start, stop, width):
        n_rows = min(width, stop - first)
        for p in range(len(game.passes)):
            if descent.cancelled[0]:
                return
            _make_pass(game, descent, journey, game.passes[p], first, n_rows)
        for player in range(n_players):
            for output in range(n_outputs):
                sums = descent.sums[(output * n_players + player) * width :]
                values = descent.values[(first * n_players + player) * n_outputs + output :]
                for r in range(n_rows):
                    values[r * n_players * n_outputs] = sums[r]
                for r in range(width):
                    sums[r] = 0.0


class Roll(Struct):
    """One tree."""

    places: Places
    n_tests: Int32s  # by player, from zeros: on the way to a place
    way: Int32s


@kernel
def count_players(roll: Roll) -> int:
    """The most that any way from the root meets. The polynomials have a lower degree."""
    places, depth, count, most = roll.places, 0, 0, 0
    for at in range(1, len(places)):
        while depth and places[roll.way[depth - 1]].last < at:
            depth -= 1
            roll.n_tests[places[roll.way[depth]].player] -= 1
            count -= roll.n_tests[places[roll.way[depth]].player] == 0
        count += roll.n_tests[places[at].player] == 0
        roll.n_tests[places[at].player] += 1
        roll.way[depth], depth, most = at, depth + 1, max(most, count)
    return most
