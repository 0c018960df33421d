"""A shard on each worker, with calls and tasks that never wait for a worker that is gone."""

import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import dask
from distributed import KilledWorker, get_worker, wait
from distributed.system import MEMORY_LIMIT

from gputree.backends.dask.shard import SHARDS, Sealed, Shard

MOST_PAUSED_SECONDS = 120
_PATIENCE = 0.5  # seconds between looks at the workers, while waiting
_WORKER_WAIT = 60  # seconds, for a cluster that has none


class WorkerLostError(Exception):
    """A shard is gone, with the partitions that it held."""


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


def _with_address(shard: Shard, function: Callable[..., Any], *arguments: Any) -> tuple[str, Any]:
    return get_worker().address, function(shard, *arguments)


def _until_all_or_a_failure(futures: Sequence[Any], timeout: float) -> None:
    if not any(future.status in ("error", "cancelled") for future in futures):
        wait(futures, timeout)


class Actors:
    """Any of its methods but `close` may raise `WorkerLostError`."""

    def __init__(self, client: Any) -> None:
        self._client, self._name = client, f"gputree-{uuid.uuid4().hex}"
        self.workers: list[str] = []
        self._actors, self._futures, self._tasks = list[Any](), list[Any](), list[Any]()

    def start(self, n_jobs: int | None) -> None:
        """On every worker that there is."""
        if not self._client.nthreads():
            self._client.wait_for_workers(1, _WORKER_WAIT)
        self.workers = sorted(self._client.nthreads())
        submit = partial(self._client.submit, _Hosted, self._name, n_jobs, actor=True, pure=False)
        self._futures = [submit(workers=[worker]) for worker in self.workers]
        self._actors = [self._await(future.result, are_tasks=True) for future in self._futures]

    def call(self, commands: Mapping[str, Sequence[Any]]) -> list[Any]:
        """Each worker's answer to the last of its commands."""
        try:
            pairs = zip(self.workers, self._actors, strict=True)
            answers = [actor.execute(Sealed(commands[worker])) for worker, actor in pairs]
        except RuntimeError:  # which is how Dask says that an actor is gone
            raise WorkerLostError from None
        try:
            return [self._await(answer.result, are_tasks=False).content for answer in answers]
        except OSError as error:
            if error.errno is None:  # or else it is the worker's own, such as a full disk
                raise WorkerLostError from error
            raise

    def submit(self, worker: str, function: Callable[..., Any], given: Any, *futures: Any) -> Any:
        """A task on a worker: `function(shard, *given, *results of futures)`."""
        arguments = self._name, function, Sealed(given), *futures
        self._tasks.append(self._client.submit(_on_shard, *arguments, workers=[worker], pure=False))
        return self._tasks[-1]

    def spread(self, function: Callable[..., Any], given: Any, parts: Sequence[Any]) -> list[Any]:
        """`function(shard, given, number, *part)` wherever each lazy part is, and that address."""
        shared = dask.delayed(Sealed((function, given)), traverse=False)
        with dask.annotate(workers=self.workers):
            call = partial(dask.delayed(_on_shard), self._name, _with_address, shared)
            calls = [call(number, *part) for number, part in enumerate(parts)]
        self._tasks += self._client.compute(calls, optimize_graph=False)
        return self.gather(list(self._tasks))

    def gather(self, futures: Sequence[Any]) -> list[Any]:
        """Their results. Every task is then forgotten."""
        try:
            self._await(partial(_until_all_or_a_failure, futures), are_tasks=True)
            for failed in (future for future in futures if future.status in ("error", "cancelled")):
                try:
                    failed.result()  # `_await` would take a task's timeout for its own
                except KilledWorker as error:
                    raise WorkerLostError from error
            return [self._await(future.result, are_tasks=False) for future in futures]
        finally:
            self._forget(self._tasks)

    def close(self) -> None:
        """Free the workers' memory."""
        for actor in self._actors:
            with suppress(RuntimeError, OSError):  # a lost worker has let go already
                actor.stop().result(_PATIENCE)
        self._actors = []
        self._forget(self._tasks)
        self._forget(self._futures)

    def _await[Result](self, result: Callable[[float], Result], are_tasks: bool) -> Result:
        last_unpaused = dict.fromkeys(self.workers, time.monotonic())
        while True:
            try:
                return result(_PATIENCE)
            except KilledWorker as error:
                raise WorkerLostError from error
            except TimeoutError:
                found = self._client.scheduler_info(n_workers=-1)["workers"]
            is_gone = any(future.status not in ("finished", "pending") for future in self._futures)
            if is_gone or not found.keys() >= set(self.workers):
                raise WorkerLostError
            for worker in self.workers if are_tasks else ():  # a paused worker starts none
                if found[worker]["status"] != "paused":
                    last_unpaused[worker] = time.monotonic()
                elif time.monotonic() - last_unpaused[worker] > MOST_PAUSED_SECONDS:
                    raise MemoryError(
                        f"Dask has kept the worker {worker} paused for want of memory. Give it "
                        "more, or make the partitions smaller."
                    )

    def _forget(self, futures: list[Any]) -> None:
        if futures and self._client.status == "running":
            self._client.cancel(futures)
        futures.clear()
