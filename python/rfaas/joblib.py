"""Registers the back end "rfaas" with joblib, and so with scikit-learn.

    import joblib, rfaas.joblib

    with joblib.parallel_config(backend="rfaas", n_jobs=8):
        search.fit(X, y)

Further arguments of `parallel_config` go to `rfaas.Executor`.
"""

import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import joblib
from joblib._parallel_backends import AutoBatchingMixin

from ._executor import Executor

__all__: list[str] = []

# Workers stay for the next parallel call, which saves their imports. On a cluster they hold cores meanwhile.
_IDLE_SECONDS = 300.0
_IDLE_SECONDS_ON_CLUSTER = 10.0


class _ExecutorWithVariables(Executor):
    def __init__(self, variables: dict[str, str], max_workers: int | None, **options: Any) -> None:
        self._variables = variables
        super().__init__(max_workers, **options)


class _IdlePool:
    """Keeps the pool that was used last, until it is wanted with the same settings or has been idle for long."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._lock = threading.Lock()
        self._kept: tuple[object, Executor, threading.Timer] | None = None

    def _swap(self, new: tuple[object, Executor, threading.Timer] | None) -> tuple[object, Executor | None]:
        with self._lock:
            old, self._kept = self._kept, new
        if old is None:
            return None, None
        old[2].cancel()
        return old[:2]

    def take(self, settings: object) -> Executor | None:
        kept_for, pool = self._swap(None)
        if pool is None or (kept_for == settings and not pool._broken):
            return pool
        pool.shutdown()
        return None

    def keep(self, settings: object, pool: Executor, seconds: float) -> None:
        timer = threading.Timer(seconds, self.take, [None])
        timer.daemon = True
        _, replaced = self._swap((settings, pool, timer))
        timer.start()
        if replaced is not None:
            replaced.shutdown()


_idle = _IdlePool()
os.register_at_fork(after_in_child=_idle.forget)


class _Backend(AutoBatchingMixin, joblib.ParallelBackendBase):  # type: ignore[misc]
    supports_retrieve_callback = True
    supports_inner_max_num_threads = True

    def __init__(self, nesting_level: int | None = None, inner_max_num_threads: int | None = None, **options: Any):
        super().__init__(nesting_level=nesting_level, inner_max_num_threads=inner_max_num_threads)
        self._options = options
        self._is_remote = bool(options.get("cluster") or os.environ.get("RFAAS_RESOURCE_MANAGER"))
        self._pool: Executor | None = None
        self._settings: object = None
        self._n_jobs: int | None = None

    def _take_pool(self, count: int | None) -> Executor:
        variables = {}
        if count is not None and not self._is_remote:
            variables = self._prepare_worker_env(count)  # Shares the cores among the workers' thread pools.
        elif self.inner_max_num_threads is not None:
            variables = dict.fromkeys(self.MAX_NUM_THREADS_VARS, str(self.inner_max_num_threads))
        options = {name: id(value) if name == "initargs" else value for name, value in self._options.items()}
        self._settings = count, variables, options, dict(os.environ), os.getcwd(), list(sys.path)
        return _idle.take(self._settings) or _ExecutorWithVariables(variables, count, **self._options)

    def effective_n_jobs(self, n_jobs: int | None) -> int:
        if n_jobs == 0:
            raise ValueError("n_jobs == 0 in Parallel has no meaning")
        if n_jobs is None or n_jobs > 0:
            return n_jobs or 1
        if not self._is_remote:
            return int(max(joblib.cpu_count() + 1 + n_jobs, 1))
        if self._pool is not None:
            return self._pool._max_workers
        pool = self._take_pool(None)  # Only a lease tells how many cores are free.
        _idle.keep(self._settings, pool, _IDLE_SECONDS_ON_CLUSTER)
        return pool._max_workers

    def configure(self, n_jobs: int | None = 1, parallel: Any = None, **_unused: Any) -> int:
        self.parallel = parallel
        self._n_jobs = n_jobs
        count = self.effective_n_jobs(n_jobs)
        if count > 1:  # With one, joblib runs the tasks itself.
            self._pool = self._take_pool(None if self._is_remote and (n_jobs or 1) < 0 else count)
        return count

    def submit(self, func: Callable[[], Any], callback: Callable[[Future[Any]], object] | None = None) -> Future[Any]:
        if self._pool is None:
            raise RuntimeError("the back end is not configured")
        future = self._pool.submit(func)
        if callback is not None:
            future.add_done_callback(callback)
        return future

    apply_async = submit  # Its name before joblib 1.5.

    def retrieve_result_callback(self, future: Future[Any]) -> Any:
        return future.result()

    def terminate(self) -> None:
        pool, self._pool = self._pool, None
        if pool is not None:
            _idle.keep(self._settings, pool, _IDLE_SECONDS_ON_CLUSTER if self._is_remote else _IDLE_SECONDS)
        self.reset_batch_stats()

    def abort_everything(self, ensure_ready: bool = True) -> None:
        if self._pool is not None:
            self._pool._pool.terminate()
            self._pool = None
        if ensure_ready:
            self.configure(self._n_jobs, self.parallel)


joblib.register_parallel_backend("rfaas", _Backend)
