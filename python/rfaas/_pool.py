"""The part of an Executor that outlives it for as long as tasks are pending."""

import concurrent.futures
import os
import sys
import threading
from collections.abc import Callable
from typing import Any

from . import _functions, _launch, _native
from ._errors import may_be_signal, remote_exception
from ._future import Future
from ._refs import RefFoundError, TaskGraph
from ._rfaas_worker.pickling import dump_request, load_result
from ._streams import StreamServer

# A function's pickle goes with each of its calls.
_LARGEST_KEPT_PICKLE = 32 << 10

# How long a pool that is being stopped waits for its thread, which a callback may be holding up.
_STOP_SECONDS = 2.0

_open_pools: set["Pool"] = set()
_exiting = False


class Hooks:
    """What the extension leaves to Python."""

    future_type = Future
    loads = staticmethod(load_result)
    graph: Callable[[], TaskGraph]

    def __init__(self, *, shares_main: bool) -> None:
        self.shares_main = shares_main
        self.broken: BaseException | None = None  # What the initializer raised.

    def dumps(self, value: object) -> tuple[bytes, list[Any]]:
        return dump_request(value, shares_main=self.shares_main)

    def describe(self, function: object) -> tuple[str, bytes | None, list[_functions.Guard] | None]:
        guards = _functions.guards_of(function)
        if guards is not None:
            simple = None if self.shares_main else _functions.dump_simple(function)
            data, buffers = (simple, []) if simple else self.dumps(function)
            if not buffers and len(data) <= _LARGEST_KEPT_PICKLE:
                return _functions.name_of(function), data, guards
        return _functions.name_of(function), None, None

    def submit_otherwise(self, error: BaseException, function: object, arguments: object, keywords: object) -> Any:
        """Returns the Future of a task whose pickling raised `error`."""
        if isinstance(error, RefFoundError):
            try:
                return self.graph().submit(function, arguments, keywords or None)
            except Exception as later:
                error = later
        future: concurrent.futures.Future[Any] = concurrent.futures.Future()
        future.set_exception(error)
        return future

    def succeed(self, future: Any, result: object) -> None:
        self._complete(future.set_result, result)

    def fail(self, future: Any, error: BaseException) -> None:
        self._complete(future.set_exception, error)

    def _complete(self, setter: Callable[[Any], None], value: object) -> None:
        """Nothing that a callback raises may end the pool's thread."""
        try:
            setter(value)
        except BaseException as error:
            if may_be_signal(error):
                raise
            concurrent.futures._base.LOGGER.exception("exception while completing a future")

    def raised(self, future: Any, results: list[Any], error: bytes, traceback: str) -> BaseException:
        if future is not None:
            future._results_before_failure = results
        return remote_exception(error, traceback)

    def initializer_failed(self, _future: Any, _results: list[Any], error: bytes, traceback: str) -> Exception:
        if self.broken is None:
            self.broken = remote_exception(error, traceback)
            concurrent.futures._base.LOGGER.critical("Exception in initializer:", exc_info=self.broken)
        return self.refusal()

    def refusal(self) -> Exception:
        """Why no more tasks are taken."""
        if self.broken is None:
            return RuntimeError(f"cannot schedule new futures after {'interpreter ' if _exiting else ''}shutdown")
        from concurrent.futures.process import BrokenProcessPool

        error = BrokenProcessPool(f"the pool's initializer raised {self.broken!r}")
        error.__cause__ = self.broken
        return error


class Pool:
    def __init__(self, workers: _launch.Workers, cluster: str, timeout: float | None, retries: int) -> None:
        self.hooks = Hooks(shares_main=workers.shares_main)
        if _exiting:
            raise self.hooks.refusal()
        self._streams = None if cluster else StreamServer()
        self._process = os.getpid()
        self._ended = threading.Event()
        self._graph: TaskGraph | None = None
        self._graph_lock = threading.Lock()
        self.hooks.graph = self.graph
        try:
            streams = self._streams
            lease = _launch.lease_here(workers, streams.address) if streams else _launch.lease_on(cluster, workers)
            self.native = _native.Pool(lease, self.hooks, timeout, retries)
            self._thread = threading.Thread(target=self._collect, name="rfaas-results", daemon=True)
            self._thread.start()
        except BaseException as error:
            self._close_streams()
            if self._streams is not None and may_be_signal(error):
                self._streams.kill_workers()
            raise
        _open_pools.add(self)

    def graph(self) -> TaskGraph:
        with self._graph_lock:
            self.native.require_open()
            if self._graph is None:
                self._graph = TaskGraph(self.native, self.hooks)
            return self._graph

    def _close_streams(self) -> None:
        if self._streams is not None:
            self._streams.close()

    def _collect(self) -> None:
        try:
            self.native.collect()
        finally:
            self._close_streams()
            with self._graph_lock:
                graph, self._graph = self._graph, None
            if graph is not None:
                graph.thread.join()
            del self.hooks.graph  # The extension holds the hooks, and the garbage collector cannot see that.
            _open_pools.discard(self)
            self._ended.set()

    def close(self) -> None:
        """Takes no more tasks, and releases the workers once those that it has are done."""
        if os.getpid() == self._process:
            self.native.close()

    def cancel_waiting(self) -> None:
        for future in reversed(self.native.pending()):
            future.cancel()

    def _can_wait(self) -> bool:
        own_threads = self._thread, self._graph and self._graph.thread
        return os.getpid() == self._process and threading.current_thread() not in own_threads

    def join(self) -> None:
        if not self._can_wait():
            return
        try:
            self._ended.wait()
        except BaseException:
            self.terminate()
            raise
        self._thread.join()

    def terminate(self) -> None:
        """Stops the tasks that are running too."""
        if os.getpid() == self._process:
            _open_pools.discard(self)
            self.native.close()
            self.cancel_waiting()
            self.native.release()
        if self._can_wait():
            self._ended.wait(_STOP_SECONDS)


def _finish_pools() -> None:
    global _exiting
    _exiting = True
    pools = list(_open_pools)
    interrupted = isinstance(getattr(sys, "last_value", None), KeyboardInterrupt)
    for pool in pools:
        pool.close()
    try:
        for pool in [] if interrupted else pools:
            pool.join()
    finally:
        for pool in pools:
            pool.terminate()


# As the standard pools do, this finishes pending tasks before the handlers of `atexit` run.
threading._register_atexit(_finish_pools)  # type: ignore[attr-defined]
