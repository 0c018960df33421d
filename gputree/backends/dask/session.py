"""One fit's hold on a cluster: its partitions in shards, and a way to make those again.

Each command that changes the shards for good is logged. When a worker is lost, the partitions are
read again by those that remain, the log is replayed, and the step that failed is repeated.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from distributed import get_client, get_worker, worker_client

from gputree.backends.dask.actors import Actors, WorkerLostError
from gputree.backends.dask.partitions import aligned
from gputree.backends.dask.piece import Survey
from gputree.backends.dask.reading import Reading, adopt, merged_classes, merged_schema
from gputree.backends.dask.shard import Shard
from gputree.data.columns import Block
from gputree.data.features import SpreadFeatures
from gputree.data.schema import Schema
from gputree.data.spread import Host, Lazy, Recipe, Spread
from gputree.data.tables import Table
from gputree.data.target import Target

type Command = Callable[[Shard], Any]

MOST_LOSSES = 4  # in one step; a fit that kills its workers would otherwise go on for ever


class _ByPiece(NamedTuple):
    """A command that also takes the `parts` of its worker's own pieces."""

    method: Callable[..., Any]
    parts: Mapping[int, Any]


class Session(Host):
    """A command is a call on a `Shard`."""

    def __init__(self, rows: Lazy, y: Any, weights: Any, n_jobs: int | None) -> None:
        try:
            self._client = get_client()
        except ValueError:
            raise ValueError(
                "Fitting a Dask collection needs a dask.distributed.Client. For one machine, "
                "Client() starts a cluster."
            ) from None
        self._rows, self._vectors, self._n_jobs = rows, {"y": y, "sample_weight": weights}, n_jobs
        self.actors, self._is_retrying, self._is_open = Actors(self._client), False, False
        self._seceded = ExitStack()
        self._log: list[Callable[[], Any]] = []
        self.latest: list[Command] = []  # replayed after the log
        self._deferred: list[Any] = []
        self._surveys: dict[int, Survey] = {}  # by partition that has rows, as is the next
        self._homes: dict[int, str] = {}

    def __enter__(self) -> Self:
        with suppress(ValueError):  # which says that this is no task
            get_worker()
            self._seceded.enter_context(worker_client())  # or it would hold a thread that it needs
        return self

    def __exit__(self, *_: object) -> None:
        with self._seceded:
            self.actors.close()

    @property
    def workers(self) -> list[str]:
        """The addresses of those that have a shard."""
        return self.actors.workers

    @property
    def n_bytes(self) -> int:
        """Of the raw columns."""
        return sum(own.n_bytes for own in self._surveys.values())

    def read(self, target_of: Any, categorical: Any) -> tuple[SpreadFeatures, Schema, Target, Any]:
        self._reading = Reading(target_of, categorical, self._rows.ignore)
        self._parts = aligned(self._rows.table, self._vectors)
        self.retrying(lambda: None)  # which opens the shards
        if not (surveys := list(self._surveys.values())):
            raise ValueError("X has no rows.")
        schema = merged_schema([own.schema for own in surveys])
        classes = merged_classes([own.classes for own in surveys])
        *firsts, n_rows = np.cumsum([0, *(own.n_rows for own in surveys)]).tolist()
        Table((n_rows, schema.n_columns), None)  # which checks the limits
        self._deal(partial(Shard.settle, schema=schema, classes=classes), firsts)
        targets, given = (
            Spread(self, Recipe(getattr, (..., n)), n_rows) for n in ("targets", "given")
        )
        features = SpreadFeatures([Block(np.empty((0, schema.n_columns)))], self, n_rows)
        return features, schema, Target(targets, classes), given if surveys[0].has_weights else None

    def each(self, recipe: Recipe) -> list[Any]:
        answers = self.call(partial(Shard.follow, recipe=recipe))
        found = {number: value for answer in answers for number, value in answer.items()}
        return [found[number] for number in self._surveys]

    def keep(self, parts: Sequence[Any]) -> Recipe:
        self._deal(partial(Shard.keep, key=(key := len(self._log))), parts)
        return Recipe(_kept, (key, ...))

    def defer(self, command: Any) -> None:
        """Send a command along with the next."""
        self._deferred.append(command)

    def log(self, make_command: Callable[[], Any]) -> None:
        """For new shards: a command that brings about what has just been done."""
        self._log.append(make_command)

    def change(self, command: Any) -> None:
        """Both of those."""
        self.defer(command)
        self.log(lambda: command)

    def call(self, command: Command) -> list[Any]:
        """Each worker's answer."""

        def send() -> list[Any]:
            commands, self._deferred = [*self._deferred, command], []
            return self.actors.call({w: [self._own(w, c) for c in commands] for w in self.workers})

        return self.retrying(send)

    def retrying[Result](self, step: Callable[[], Result]) -> Result:
        """Do a step, with any within it, and again on new shards if a worker is lost."""
        if self._is_retrying:
            return step()
        self._is_retrying = True
        try:
            for _ in range(MOST_LOSSES):
                try:
                    if not self._is_open:
                        self._open()
                    return step()
                except WorkerLostError:
                    self.actors.close()
                    self.actors, self._is_open = Actors(self._client), False
        finally:
            self._is_retrying = False
        raise RuntimeError(
            f"A worker was lost {MOST_LOSSES} times in one step of the fit. If workers run out of "
            "memory, as their logs would say, give them more or make the partitions smaller."
        )

    def _open(self) -> None:
        self.actors.start(self._n_jobs)
        found = dict(enumerate(self.actors.spread(adopt, self._reading, self._parts)))
        surveys = {number: survey for number, (_, survey) in found.items() if survey}
        before, now = ({n: own.n_rows for n, own in s.items()} for s in (self._surveys, surveys))
        if before and before != now:
            raise RuntimeError("After a worker was lost, X gave other rows than it had before.")
        self._surveys, self._homes = surveys, {number: found[number][0] for number in surveys}
        self._deferred, self._is_open = [*(make() for make in self._log), *self.latest], True

    def _deal(self, method: Callable[..., Any], parts: Sequence[Any]) -> None:
        self.change(_ByPiece(method, dict(zip(self._surveys, parts, strict=True))))

    def _own(self, worker: str, command: Any) -> Any:
        if not isinstance(command, _ByPiece):
            return command
        parts = {n: part for n, part in command.parts.items() if self._homes[n] == worker}
        return partial(command.method, parts=parts)


def _kept(key: int, piece: Any) -> Any:
    return piece.kept[key]
