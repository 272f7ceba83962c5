"""The drop-in replacement for `ProcessPoolExecutor`."""

import concurrent.futures
import operator
import os
import sys
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import TracebackType
from typing import Any, Literal, TypeVar

from . import _map
from ._functions import dump_initializer, travels_by_name
from ._launch import Workers
from ._pool import Pool
from ._refs import Ref

_T = TypeVar("_T")


class Executor(concurrent.futures.Executor):
    """A pool of Python processes, on this machine or on a cluster. It returns when all of them are ready.

    Args:
        max_workers: By default, the cores that this process may use, or all that are free on the cluster.
        initializer: Runs with `initargs` in each worker, and again in a worker that replaces it.
        cluster: A resource manager's "host:port". By default $RFAAS_RESOURCE_MANAGER, and else this machine.
        transport: "auto", "shm", "tcp", "verbs" or "fabric".
        timeout: The seconds for which a task may run before its worker is stopped and replaced.
        retries: How many more times to run a task whose worker crashes or is lost.
        python: The interpreter that the workers run, of the caller's version. By default the caller's own path.
    """

    __module__ = "rfaas"
    _variables: Mapping[str, str] = {}  # Further ones for the workers.

    def __init__(
        self,
        max_workers: int | None = None,
        *,
        initializer: Callable[..., object] | None = None,
        initargs: Iterable[Any] = (),
        cluster: str | None = None,
        transport: str = "auto",
        timeout: float | None = None,
        retries: int = 0,
        python: str | os.PathLike[str] | None = None,
    ) -> None:
        if max_workers is not None and operator.index(max_workers) <= 0:
            raise ValueError("max_workers must be greater than 0")
        if initializer is not None and not callable(initializer):
            raise TypeError("initializer must be a callable")
        if timeout is not None and not timeout > 0:
            raise ValueError(f"timeout must be greater than 0, not {timeout}")
        if not 0 <= operator.index(retries) < 1 << 32:
            raise ValueError(f"retries must be from 0 to {(1 << 32) - 1}, not {retries}")
        if cluster is not None and not (isinstance(cluster, str) and cluster):
            raise ValueError(f'cluster must be "host:port", not {cluster!r}')

        shares_main = initializer is not None and not travels_by_name(initializer)
        pickled = None if initializer is None else dump_initializer(initializer, initargs, shares_main=shares_main)
        count = None if max_workers is None else operator.index(max_workers)
        workers = Workers(count, os.fspath(python or sys.executable), transport, self._variables, pickled, shares_main)
        self._pool = Pool(workers, cluster or os.environ.get("RFAAS_RESOURCE_MANAGER", ""), timeout, retries)
        self._submit = self._pool.native.submit
        self._has_timeout = timeout is not None
        self._max_workers = self._pool.native.workers  # Dask reads this.
        weakref.finalize(self, self._pool.close).atexit = False

    @property
    def _broken(self) -> bool:
        """Code that was written for the standard pools reads this."""
        return self._pool.hooks.broken is not None

    def submit(self, fn: Callable[..., _T], /, *args: Any, **kwargs: Any) -> concurrent.futures.Future[_T]:
        """Schedules `fn(*args, **kwargs)`, with the values that the function and its arguments have now."""
        return self._submit((fn, args, kwargs))

    def map(
        self,
        fn: Callable[..., _T],
        *iterables: Iterable[Any],
        timeout: float | None = None,
        chunksize: int | None = None,
    ) -> Iterator[_T]:
        """Submits all items at once, and yields their results in order.

        With no `chunksize` it chooses its own. Once `timeout` seconds have passed, the iterator raises `TimeoutError`
        instead of waiting, and stops the map's tasks.
        """
        if chunksize is not None and operator.index(chunksize) < 1:
            raise ValueError("chunksize must be >= 1.")
        deadline = None if timeout is None else time.monotonic() + timeout
        size = chunksize or (1 if self._has_timeout else None)  # The pool's timeout is for one call.
        return _map.results_of(_map.submit_chunks(self._pool, fn, iterables, size), deadline)

    def put(self, value: _T) -> Ref[_T]:
        """Takes a copy of the value, which is sent once to each node that needs it."""
        return self._pool.graph().put(value)

    def remote(self, fn: Callable[..., _T], /, *args: Any, **kwargs: Any) -> Ref[_T]:
        """Like `submit`, but the result stays with the workers. Raises at once if the task cannot be pickled."""
        return self._pool.graph().remote(fn, args, kwargs or None)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Takes no more tasks, and releases the workers once the pending ones are done."""
        self._pool.close()
        if cancel_futures:
            self._pool.cancel_waiting()
        if wait:
            self._pool.join()

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> Literal[False]:
        if isinstance(error, KeyboardInterrupt):
            self._pool.terminate()
        else:
            self.shutdown()
        return False
