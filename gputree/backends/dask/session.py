"""One fit's hold on a cluster: a shard on each worker, and a way to make them all again.

Each command that changes the shards for good is logged. When a worker is lost, the partitions are
read again by those that remain, the log is replayed, and the step that failed is repeated.
"""

import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, Self, TypeVar

import dask
import numpy as np
from distributed import KilledWorker, get_client, get_worker, wait
from distributed.system import MEMORY_LIMIT

from gputree.backends.dask.partitions import Reading, adopt, aligned, merged_schema
from gputree.backends.dask.shard import SHARDS, Sealed, Shard
from gputree.data.columns import Block
from gputree.data.features import SpreadFeatures
from gputree.data.schema import Schema
from gputree.data.spread import Recipe, Spread
from gputree.data.tables import Table
from gputree.data.target import Target

Result = TypeVar("Result")
Command = Callable[[Shard], Any]

MOST_LOSSES = 4  # in one step; a fit that kills its workers would otherwise go on for ever
_PATIENCE = 0.5  # seconds between looks at the workers, while waiting
_WORKER_WAIT = 60  # seconds, for a cluster that has none


class WorkerLostError(Exception):
    """A shard is gone, with the partitions that it held."""


class ByPiece(NamedTuple):
    """A command that takes each worker's own parts."""

    method: Callable[..., Any]
    parts: Mapping[int, Any]


class _Hosted(Shard):
    def __init__(self, name: str, n_jobs: int | None) -> None:
        worker = get_worker()
        n_threads = n_jobs if n_jobs and n_jobs > 0 else worker.state.nthreads
        limit = worker.memory_manager.memory_limit or MEMORY_LIMIT
        super().__init__(name + worker.address, n_threads, limit, worker.local_directory)


def _on_shard(name: str, function: Callable[..., Any], given: Sealed, *more: Any) -> Any:
    if (shard := SHARDS.get(name + get_worker().address)) is None:
        raise WorkerLostError
    return function(shard, *given.content, *more)


def _adopt(shard: Shard, *arguments: Any) -> tuple[str, Any]:
    return get_worker().address, adopt(shard, *arguments)


def _kept(key: int, piece: Any) -> Any:
    return piece.kept[key]


class Session:
    """See also `Host`. A command is a call on a `Shard`."""

    def __init__(self, X: Any, y: Any, weights: Any, ignore: Any, n_jobs: int | None) -> None:
        try:
            self._client = get_client()
        except ValueError:
            raise ValueError(
                "Fitting a Dask collection needs a dask.distributed.Client. For one machine, "
                "Client() starts a cluster."
            ) from None
        self._given, self._ignore, self._n_jobs = (
            (X, {"y": y, "sample_weight": weights}),
            ignore,
            n_jobs,
        )
        self._log: list[Callable[[], Any]] = []
        self._deferred: list[Any] = []
        self._futures: list[Any] = []  # of the shards
        self._tasks: list[Any] = []
        self._actors: dict[str, Any] = {}
        self._surveys: dict[int, Any] = {}
        self._is_retrying = self._is_open = False
        self.last_command: Any = None  # which is replayed after the log

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._close()

    @property
    def workers(self) -> list[str]:
        """The addresses of those that have a shard."""
        return list(self._actors)

    def read(self, target_of: Any, categorical: Any) -> tuple[SpreadFeatures, Schema, Target, Any]:
        """Have the workers take the partitions. The last is the weights, if there are any."""
        self._reading, self._parts = (
            Reading(target_of, categorical, self._ignore),
            aligned(*self._given),
        )
        self.retrying(lambda: None)
        if not (surveys := list(self._surveys.values())):
            raise ValueError("X has no rows.")
        schema, classes = merged_schema([own.schema for own in surveys]), surveys[0].classes
        if classes is not None:
            classes = np.unique(np.concatenate([own.classes for own in surveys]))
        *firsts, n_rows = np.cumsum([0, *(own.n_rows for own in surveys)]).tolist()
        Table((n_rows, schema.n_columns), None)  # which checks the limits
        self.n_bytes = sum(own.n_bytes for own in surveys)
        settle = partial(Shard.settle, schema=schema, classes=classes)
        self.change(ByPiece(settle, dict(zip(self._surveys, firsts, strict=True))))
        targets, given = (
            Spread(self, Recipe(getattr, (..., n)), n_rows) for n in ("targets", "given")
        )
        features = SpreadFeatures([Block(np.empty((0, schema.n_columns)))], self, n_rows)
        return features, schema, Target(targets, classes), given if surveys[0].has_weights else None

    def each(self, recipe: Recipe) -> list[Any]:
        found = {
            k: v
            for part in self.call(partial(Shard.follow, recipe=recipe))
            for k, v in part.items()
        }
        return [found[number] for number in self._surveys]

    def keep(self, parts: Sequence[Any]) -> Recipe:
        key = len(self._log)
        self.change(
            ByPiece(partial(Shard.keep, key=key), dict(zip(self._surveys, parts, strict=True)))
        )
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
        return self.retrying(partial(self._call, command))

    def submit(self, worker: str, function: Callable[..., Any], given: Any, *futures: Any) -> Any:
        """A task on a worker: `function(shard, *given, *results of futures)`."""
        arguments = self._name, function, Sealed(given), *futures
        self._tasks.append(self._client.submit(_on_shard, *arguments, workers=[worker], pure=False))
        return self._tasks[-1]

    def gather(self, futures: Sequence[Any]) -> list[Any]:
        """Their results. Every task is then forgotten."""
        self._await(lambda: wait(futures, _PATIENCE))
        try:
            return [self._await(partial(future.result, _PATIENCE)) for future in futures]
        finally:
            self._forget(self._tasks)

    def retrying(self, step: Callable[[], Result]) -> Result:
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
                except (WorkerLostError, KilledWorker):
                    self._close()
        finally:
            self._is_retrying = False
        raise RuntimeError(
            f"A worker was lost {MOST_LOSSES} times in one step of the fit. If workers run out of "
            "memory, as their logs would say, give them more or make the partitions smaller."
        )

    def _open(self) -> None:
        client, self._name = self._client, f"gputree-{uuid.uuid4().hex}"
        if not client.nthreads():
            client.wait_for_workers(1, _WORKER_WAIT)
        self._actors = dict.fromkeys(sorted(client.nthreads()))
        self._futures = [
            client.submit(
                _Hosted, self._name, self._n_jobs, workers=[worker], actor=True, pure=False
            )
            for worker in self._actors
        ]
        actors = [self._await(partial(future.result, _PATIENCE)) for future in self._futures]
        self._actors = dict(zip(self._actors, actors, strict=True))
        with dask.annotate(workers=self.workers):
            calls = [
                dask.delayed(_on_shard)(
                    self._name,
                    _adopt,
                    dask.delayed(Sealed((number, self._reading)), traverse=False),
                    *part,
                )
                for number, part in enumerate(self._parts)
            ]
        self._tasks = client.compute(calls, optimize_graph=False)
        found = {n: own for n, own in enumerate(self.gather(list(self._tasks))) if own[1]}
        self._homes, surveys = ({n: own[i] for n, own in found.items()} for i in range(2))
        if self._surveys and [s.n_rows for s in surveys.values()] != [
            s.n_rows for s in self._surveys.values()
        ]:
            raise RuntimeError(
                "X had other rows when it was computed again, after a worker was lost."
            )
        self._surveys, self._is_open = surveys, True
        self._deferred = [make() for make in self._log] + [self.last_command] * bool(
            self.last_command
        )

    def _call(self, command: Command) -> list[Any]:
        commands, self._deferred = [*self._deferred, command], []

        def own(worker: str, command: Any) -> Any:
            if not isinstance(command, ByPiece):
                return command
            parts = {n: part for n, part in command.parts.items() if self._homes[n] == worker}
            return partial(_with_parts, command.method, parts)

        try:
            answers = [
                actor.execute(Sealed([own(worker, command) for command in commands]))
                for worker, actor in self._actors.items()
            ]
        except RuntimeError:  # which is how Dask says that an actor is gone
            raise WorkerLostError from None
        return [self._await(partial(answer.result, _PATIENCE)).content for answer in answers]

    def _await(self, result: Callable[[], Result]) -> Result:
        while True:
            try:
                return result()
            except TimeoutError:
                self._look_at_workers()
            except OSError as error:
                if error.errno is None:  # or else it is the worker's own, such as a full disk
                    raise WorkerLostError from error
                raise

    def _look_at_workers(self) -> None:
        is_gone = any(future.status not in ("finished", "pending") for future in self._futures)
        if is_gone or not self._actors.keys() <= self._client.nthreads().keys():
            raise WorkerLostError

    def _close(self) -> None:
        for actor in filter(None, self._actors.values()):
            with suppress(RuntimeError, OSError):  # a lost worker has let go already
                actor.stop().result(_PATIENCE)
        self._actors, self._is_open = {}, False
        self._forget(self._tasks)
        self._forget(self._futures)

    def _forget(self, futures: list[Any]) -> None:
        if futures and self._client.status == "running":
            self._client.cancel(futures)
        futures.clear()


def _with_parts(method: Callable[..., Any], parts: Mapping[int, Any], shard: Shard) -> Any:
    return method(shard, parts)
