"""Streams on Dask. Workers run the same stages as threads do, and only merged results come back."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from importlib.machinery import ModuleSpec
from typing import Any, Self, TypeVar, cast

from msgspec import Struct

from gradfit import progress
from gradfit.errors import InputError
from gradfit.messages import command_line, on_command_line, option, quoted
from gradfit.passes.stream import Stream, apply, merge_pairwise
from gradfit.passes.threads import blas_threads
from gradfit.records import replace
from gradfit.tables import Reread

T = TypeVar("T")
_CONNECT_SECONDS = 5


class _Job(Struct, frozen=True):
    """What a worker does with one partition. It is one object so that Dask does not look inside it."""

    unpack: Callable[[Any, int], Iterable[Any]]
    stages: tuple[Callable[[Any], Any], ...]
    merge: Callable[[Any, Any], Any]
    as_flags: bool

    def run(self, partition: Any, number: int) -> Any:
        try:
            with command_line(self.as_flags), blas_threads(1):
                return merge_pairwise((apply(self.stages, item) for item in self.unpack(partition, number)), self.merge)
        except (InputError, Reread) as error:
            return _Refusal(error)

    def join(self, left: Any, right: Any) -> Any:
        refusals = [side for side in (left, right) if isinstance(side, _Refusal)]
        return refusals[0] if refusals else merge_pairwise([left, right], self.merge)


class _Refusal(Struct, frozen=True):
    """Bad input travels as a result: raised on a worker, it would be logged there with a traceback."""

    error: Exception


class DaskStream(Stream[T], frozen=True, kw_only=True):
    partitions: list[Any]  # Dask's delayed values, or descriptions of parts of files
    unpack: Callable[[Any, int], Iterable[Any]]  # a partition and its number → its items
    client: Any = None

    def head(self) -> Self:
        return replace(self, partitions=self.partitions[:1])

    def each(self, merge: Callable[[T, T], T]) -> list[T | None]:
        """One merged result for each partition."""
        return self._compute(self._tasks(merge)[1])

    def fold(self, merge: Callable[[T, T], T]) -> T | None:
        from dask import delayed

        job, tasks = self._tasks(merge)
        tree = merge_pairwise(tasks, delayed(job.join))
        return cast(T | None, self._compute([tree])[0])

    def _tasks(self, merge: Callable[[T, T], T]) -> tuple[_Job, list[Any]]:
        from dask import delayed

        job = _Job(self.unpack, self.stages, merge, on_command_line())
        run = delayed(job.run)
        return job, [run(partition, number) for number, partition in enumerate(self.partitions)]

    def _compute(self, tasks: list[Any]) -> list[Any]:
        import dask

        progress.report("Waiting for the workers", None)
        results = list(dask.compute(*tasks, scheduler=self.client))
        for result in results:
            if isinstance(result, _Refusal):
                raise result.error
        return results


@contextmanager
def environment_restored() -> Iterator[None]:
    """A `LocalCluster` sets its workers' variables in this process, where they would slow any program run later."""
    before = dict(os.environ)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


@contextmanager
def _script_not_rerun() -> Iterator[None]:
    """A new process imports the script again unless its name is `__main__`. Without a guard, it would start a fit."""
    script = sys.modules["__main__"]
    spec = getattr(script, "__spec__", None)
    script.__spec__ = ModuleSpec("__main__", None)
    try:
        yield
    finally:
        script.__spec__ = spec


@contextmanager
def connected(address: Any, threads: int) -> Iterator[Any]:
    """A client for `address`: a scheduler's address, "local" for a cluster of our own, or a client already."""
    try:
        from distributed import Client, KilledWorker, LocalCluster
    except ImportError:
        raise InputError(f"{option('dask')} needs Dask. Install gradfit with its dask extra.") from None

    with ExitStack() as stack:
        client = address
        if address == "local":
            settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
            settings["scheduler_kwargs"] = {"dashboard": False}
            stack.enter_context(environment_restored())
            with _script_not_rerun():
                address = stack.enter_context(LocalCluster(n_workers=threads, threads_per_worker=1, **settings))
        try:
            if not isinstance(client, Client):
                client = stack.enter_context(Client(address, timeout=_CONNECT_SECONDS, set_as_default=False))
        except (OSError, ValueError, TypeError) as error:
            raise InputError(
                f"Cannot reach a Dask scheduler at {quoted(address)}. Check the address and that it is running, "
                f"or use {option('dask', 'local')}."
            ) from error
        try:
            yield client
        except KilledWorker as error:
            raise InputError("Dask gave up on a task after it lost several workers. Check their memory.") from error
