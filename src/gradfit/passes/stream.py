"""A stream: items that can be gone through any number of times, in parallel, as `map` and then `reduce`."""

from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from typing import Any, Generic, Self, TypeVar, cast

from msgspec import Struct

from gradfit import progress
from gradfit.passes.threads import blas_threads, pool_of
from gradfit.records import replace

T = TypeVar("T")
U = TypeVar("U")


def apply(stages: Iterable[Callable[[Any], Any]], item: Any) -> Any:
    for stage in stages:
        if item is not None:
            item = stage(item)
    return item


def merge_pairwise(items: Iterable[T | None], merge: Callable[[T, T], T]) -> T | None:
    """Merge neighbours in a balanced tree, so that rounding and memory grow only with the logarithm of their number."""
    waiting: list[tuple[int, T]] = []
    for item in items:
        if item is not None:
            height, merged = 0, item
            while waiting and waiting[-1][0] == height:
                height, merged = height + 1, merge(waiting.pop()[1], merged)
            waiting.append((height, merged))
    result = None
    for _, earlier in reversed(waiting):
        result = earlier if result is None else merge(earlier, result)
    return result


class Stream(Struct, Generic[T], frozen=True, kw_only=True):
    threads: int = 1
    stages: tuple[Callable[[Any], Any], ...] = ()

    def map(self, stage: Callable[[T], U | None]) -> "Stream[U]":
        """The stream of `stage(item)`, without those for which it returns None."""
        return cast("Stream[U]", replace(self, stages=(*self.stages, stage)))

    @abstractmethod
    def fold(self, merge: Callable[[T, T], T]) -> T | None:
        """All the items merged, in order. None if there are none."""

    @abstractmethod
    def head(self) -> Self:
        """The first part of the stream."""

    def reduce(self, merge: Callable[[T, T], T]) -> T:
        """`fold`, for a stream known to hold something."""
        return cast(T, self.fold(merge))


class LocalStream(Stream[T], frozen=True, kw_only=True):
    """Items in this process: a list, or whatever a function reads afresh for each pass."""

    items: list[Any] | Callable[[], Iterable[Any]]

    def _source(self) -> Iterable[Any]:
        return self.items() if callable(self.items) else self.items

    def __iter__(self) -> Iterator[T]:
        return (result for item in self._source() if (result := apply(self.stages, item)) is not None)

    def head(self) -> Self:
        return replace(self, items=[next(iter(self._source()), None)])

    def fold(self, merge: Callable[[T, T], T]) -> T | None:
        if isinstance(self.items, list) and len(self.items) == 1:
            return cast("T | None", apply(self.stages, self.items[0]))
        with blas_threads(1):
            return merge_pairwise(self.in_parallel(), merge)

    def in_parallel(self) -> Iterator[T | None]:
        """The items in order, made ready a few ahead on other threads."""
        if self.threads == 1:
            yield from self
            return
        running: deque[Future[Any]] = deque()
        # Reading ahead costs memory only when the items are not in memory already.
        ahead = self.threads * (2 if isinstance(self.items, list) else 1)
        with pool_of(self.threads) as pool:
            for count, item in enumerate(self._source()):
                running.append(pool.submit(apply, self.stages, item))
                if len(running) > ahead:
                    yield running.popleft().result()
                if isinstance(self.items, list):
                    progress.report("Passing over the rows", count / len(self.items))
            while running:
                yield running.popleft().result()


def in_threads(work: Callable[[T], U], items: Sequence[T], threads: int) -> list[U]:
    """`work` for each item, in order."""
    if threads == 1 or len(items) < 2:
        return list(map(work, items))
    with pool_of(threads) as pool:
        return list(pool.map(work, items))
