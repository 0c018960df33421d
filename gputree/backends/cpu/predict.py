"""Prediction on the CPU's cores."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputree.backends.columns import column_table
from gputree.backends.cpu.sending import send_rows, threads_for
from gputree.backends.cpu.sweeps import NO_SWEEP, Plan, plan_sweeps
from gputree.backends.threads import Threads, spans, thread_count
from gputree.data.features import Features
from gputree.kernels.cpu.forks import poll_forks, walk_rows
from gputree.kernels.cpu.predict import poll_trees, route_rows
from gputree.kernels.layout import Answers, Bags, Ballots, Forks, Journey, Poll, Router

_MOST_FORKED_ROWS = 1 << 15
_LEAST_SWEPT_ROWS = 32
_PLANNING_ROUTES = 1 << 17  # of a row through a tree: sweeping so many saves the time of a plan


def route(
    router: Router, outcomes: NDArray[np.int64], features: Features, n_jobs: int | None
) -> NDArray[np.int64]:
    """The outcome of each row's leaf."""
    answers = Answers(outcomes, np.empty(features.n_rows, np.int64))
    with threads_for(router, features, None, n_jobs) as threads:
        send_rows(partial(route_rows, router, answers), router, features, None, threads)
    return answers.by_row


def poll(
    router: Router,
    ballots: Ballots,
    bags: Bags,
    start: NDArray[np.float64],
    features: Features,
    n_jobs: int | None,
) -> Poll:
    """Each row's sums over the trees, from `start`."""
    found = new_poll(bags, start, features)
    plan = plan_sweeps(router) if features.n_rows >= _LEAST_SWEPT_ROWS else None
    with threads_for(router, features, plan, n_jobs) as threads:
        _poll_rows(router, ballots, found, features, plan, threads)
    return found


def new_poll(bags: Bags, start: NDArray[np.float64], features: Features) -> Poll:
    """Each row's sums, at `start`."""
    n_voters = np.zeros(features.n_rows if len(bags.bounds) else 0, np.int32)
    sums = np.empty((features.n_rows, len(start)))
    sums[:] = start
    return Poll(bags, sums.ravel(), len(start), 1, n_voters)


def walk(
    forks: Forks, features: Features, start: Any, n_steps: int, n_jobs: int | None
) -> NDArray[np.int64]:
    """See `backends.forks.walk`."""
    nodes = np.zeros(features.n_rows, np.int64) if start is None else start.copy()
    answers = Answers(nodes[:0], nodes)
    _share_rows(
        lambda journey, *span: walk_rows(forks, answers, journey, n_steps, *span), features, n_jobs
    )
    return nodes


def poll_by_forks(
    forks: Forks, ballots: Ballots, bag: Bags, poll: Poll, features: Features, n_jobs: int | None
) -> None:
    """Add one tree's ballots to the poll."""
    _share_rows(partial(poll_forks, forks, ballots, replace(poll, bags=bag)), features, n_jobs)


def _share_rows(kernel: Callable[..., None], features: Features, n_jobs: int | None) -> None:
    n_rows, blocks = features.n_rows, features.blocks
    journey = Journey(column_table(blocks), n_rows)

    def run_span(_: int, span: tuple[int, int]) -> None:
        _keep_alive = blocks  # if the caller is interrupted, this thread may still be reading
        kernel(journey, *span)

    with Threads(thread_count(n_jobs, 16 * n_rows)) as threads:
        threads.map(run_span, spans(0, n_rows, min(threads.share(n_rows), _MOST_FORKED_ROWS)))


def add_ballots(
    router: Router, ballots: Ballots, poll: Poll, features: Features, threads: Threads
) -> None:
    """Add to the poll's sums, by a router that will not be used again."""
    is_repaid = features.n_rows * len(router.roots) >= _PLANNING_ROUTES
    plan = plan_sweeps(router) if is_repaid else None
    _poll_rows(router, ballots, poll, features, plan, threads)


def _poll_rows(
    router: Router,
    ballots: Ballots,
    poll: Poll,
    features: Features,
    plan: Plan | None,
    threads: Threads,
) -> None:
    is_single = all(np.can_cast(values.dtype, np.float32) for values in features.matrices)

    def poll_span(journey: Journey, *arguments: Any) -> None:
        sweep = plan.new_sweep(journey.n_together, is_single) if plan else NO_SWEEP
        poll_trees(router, ballots, poll, sweep, journey, *arguments)

    send_rows(poll_span, router, features, plan, threads)
