"""`Executor.map`: divides the items among calls, and yields their results in order."""

import itertools
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future as StandardFuture
from typing import Any

from ._future import Future
from ._pool import Pool
from ._refs import RefFoundError

_LARGEST_CHUNK = 1024

# A function whose pickle is larger than this goes in few chunks, since each has a copy of it.
_LARGE_FUNCTION = 1 << 20


def chunk_size(start: int, total: int, workers: int) -> int:
    """Chunks start small, so that the first results come early, and end small, so that workers finish together."""
    return max(1, min(start // workers, (total - start) // (4 * workers), _LARGEST_CHUNK))


def _columns(iterables: Sequence[Iterable[Any]]) -> list[Sequence[Any]]:
    if len(iterables) != 1:
        items = list(itertools.chain.from_iterable(zip(*iterables, strict=False)))
        return [items[place :: len(iterables)] for place in range(len(iterables))]
    only = iterables[0]
    return [only if isinstance(only, range) or type(only) is list else list(only)]


def _submit_chunk(pool: Pool, function: Callable[..., Any], columns: tuple[list[Any], ...]) -> tuple[Any, int]:
    try:
        return pool.native.submit_chunk(function, columns)
    except RefFoundError:
        return pool.graph().submit(function, columns, None, is_chunk=True), 0


def submit_chunks(
    pool: Pool, function: Callable[..., Any], iterables: Sequence[Iterable[Any]], fixed_size: int | None
) -> deque[Any]:
    pool.native.require_open()
    columns = _columns(iterables)
    total = len(columns[0]) if columns else 0
    workers = pool.native.workers
    futures: deque[Any] = deque()
    start, least, singly_until = 0, 1, 0
    try:
        while start < total:
            size = 1 if start < singly_until else fixed_size or max(least, chunk_size(start, total, workers))
            try:
                future, sent = _submit_chunk(
                    pool, function, tuple([list(one[start : start + size]) for one in columns])
                )
            except Exception as error:
                pool.native.require_open()
                if size > 1:  # The items before the one that cannot be pickled still have results.
                    singly_until = start + size
                    continue
                futures.append(StandardFuture())
                futures[-1].set_exception(error)
                break
            futures.append(future)
            if start == 0 and sent > _LARGE_FUNCTION:
                least = min(total // (4 * workers), _LARGEST_CHUNK)
            start += size
    except BaseException:
        _cancel(futures)
        raise
    return futures


def _cancel(futures: deque[Any]) -> None:
    for future in reversed(futures):
        future.cancel()


def results_of(futures: deque[Any], deadline: float | None) -> Iterator[Any]:
    """It keeps no result that it has yielded."""
    try:
        while futures:
            failure = None
            try:
                results = futures[0].result(None if deadline is None else deadline - time.monotonic())
            except BaseException as error:
                if not futures[0].done() or futures[0].cancelled() or futures[0].exception() is not error:
                    if isinstance(error, TimeoutError):
                        _cancel(futures)
                        for future in futures:
                            if isinstance(future, Future) and future.running():
                                future._task.stop()
                    raise
                results, failure = getattr(futures[0], "_results_before_failure", []), error
            futures.popleft()
            results.reverse()
            while results:
                yield results.pop()
            if failure is not None:
                raise failure
    finally:
        failure = None
        _cancel(futures)
