"""A standard Future that costs next to nothing until somebody looks inside."""

import concurrent.futures
import threading
import time
from concurrent.futures._base import PENDING, RUNNING
from typing import Any, TypeVar

from . import _native

_T = TypeVar("_T")


class _MadeOnFirstUse:
    """The standard library takes a Future's condition before it waits or adds a callback.

    From then on the pool's thread completes the Future in the standard way. Until then `result` polls for it.
    """

    def __get__(self, future: "Future[Any]", owner: object = None) -> Any:
        if future is None:
            return self
        members = vars(future)
        members.setdefault("_waiters", [])
        members.setdefault("_done_callbacks", [])
        future._task.observe()
        return members.setdefault("_condition", threading.Condition())


class Future(concurrent.futures.Future[_T]):
    """Made by the extension, with no call of `__init__`."""

    _task: _native.PoolTask
    _condition = _MadeOnFirstUse()
    _state = PENDING
    _result: Any = None
    _exception = None
    _results_before_failure: list[Any]  # Of a map's chunk.

    def result(self, timeout: float | None = None) -> _T:
        if timeout is None:
            if self._task.wait():
                return self._result  # type: ignore[no-any-return]
        else:
            deadline = time.monotonic() + timeout
            if self._task.wait(timeout):
                return self._result  # type: ignore[no-any-return]
            timeout = deadline - time.monotonic()
        try:
            return super().result(timeout)
        finally:
            del self  # The exception's traceback would keep it in a cycle.

    def exception(self, timeout: float | None = None) -> BaseException | None:
        return None if self._task.wait(0) else super().exception(timeout)

    def done(self) -> bool:
        self._task.wait(0)
        return self._state not in (PENDING, RUNNING)

    def running(self) -> bool:
        return not self.done() and self._task.is_sent()

    def cancel(self) -> bool:
        if not self._task.withdraw():
            return self._task.is_withdrawn()
        super().cancel()
        self.set_running_or_notify_cancel()
        return True

    def __repr__(self) -> str:
        running = self.running()
        return super().__repr__().replace("state=pending", "state=running" if running else "state=pending")
