"""Values that stay with a pool's workers, and the tasks that take or make them."""

import concurrent.futures
import itertools
import operator
import threading
from typing import TYPE_CHECKING, Any, Generic, NoReturn, TypeVar

from . import _native
from ._errors import ErrorCode, make_error, may_be_signal
from ._rfaas_worker.pickling import dump_request, load_result, on_worker

if TYPE_CHECKING:
    from ._pool import Hooks

_T = TypeVar("_T", covariant=True)


class RefFoundError(TypeError):
    """An ordinary call cannot carry a Ref, so this tells the pool to use the task graph."""


class Ref(Generic[_T]):
    """A value that stays with the workers, from `Executor.put` or `Executor.remote`.

    Pass it to any task of its pool, anywhere among the arguments, and the task gets the value with its arrays
    read-only. The value is freed when the Ref and the tasks that need it have gone.
    """

    __module__ = "rfaas"
    __slots__ = ("_graph", "_value")

    def __init__(self, graph: "TaskGraph", value: _native.StoredValue) -> None:
        self._graph = graph
        self._value = value

    def get(self, timeout: float | None = None) -> _T:
        """Waits, and returns a copy. Raises what its task raised, or the first of those that it depends on."""
        if not self._value.wait(timeout):
            raise TimeoutError(f"the value was not ready after {timeout} s")
        value, error = self._graph.fetch(self._value, None)
        if error is None:
            return value  # type: ignore[no-any-return]
        try:
            raise error
        finally:
            del error  # Its traceback would keep it, and this Ref, in a cycle.

    def ready(self) -> bool:
        """Whether its task has ended, well or not."""
        return self._value.wait(0)

    def __reduce__(self) -> NoReturn:
        raise RefFoundError("a Ref cannot be pickled: it can only be passed to a task of its pool")

    def __copy__(self) -> "Ref[_T]":
        return self

    def __deepcopy__(self, _memo: object) -> "Ref[_T]":
        return self


class TaskGraph:
    """Its thread completes the Futures of tasks with Refs, and lets the pool end when all such tasks have."""

    def __init__(self, pool: _native.Pool, hooks: "Hooks") -> None:
        self._pool = pool
        self._hooks = hooks
        self._native = pool.graph()
        self._watched: dict[int, tuple[_native.StoredValue, concurrent.futures.Future[Any] | None, int]] = {}
        self._holders = itertools.count()
        self.thread = threading.Thread(target=self._collect, name="rfaas-refs", daemon=True)
        self.thread.start()

    def put(self, value: object) -> Ref[Any]:
        self._pool.require_open()
        return Ref(self, self._native.put(value, self._hooks.dumps))

    def remote(self, function: object, arguments: object, keywords: object) -> Ref[Any]:
        return Ref(self, self._start((arguments, keywords, function), False, None))

    def submit(self, function: object, arguments: object, keywords: object, *, is_chunk: bool = False) -> Any:
        future: concurrent.futures.Future[Any] = concurrent.futures.Future()
        future.set_running_or_notify_cancel()  # The graph takes no task back.
        self._start((arguments, keywords, function), is_chunk, future)
        return future

    def _start(
        self, task: tuple[Any, ...], is_chunk: bool, future: concurrent.futures.Future[Any] | None
    ) -> _native.StoredValue:
        inputs: list[_native.StoredValue] = []

        def reduce_ref(ref: Ref[Any]) -> tuple[Any, ...]:
            if ref._graph is not self:
                raise make_error(ErrorCode.InvalidArgument, "a Ref of another pool: get its value, and put that")
            inputs.append(ref._value)
            return operator.getitem, (on_worker("inputs"), len(inputs) - 1)

        def dumps(value: object) -> tuple[bytes, list[Any]]:
            return dump_request(value, shares_main=self._hooks.shares_main, reducers={Ref: reduce_ref})

        holder = next(self._holders)
        try:
            self._pool.hold(holder)
            value = self._native.submit(task, is_chunk, dumps, inputs)
            self._watched[value.id] = value, future, holder
            if not self._native.watch(value):
                self._finish(value.id)
        except BaseException:  # Ctrl-C may come between any two of those steps.
            self._pool.let_go(holder)
            raise
        return value

    def fetch(
        self, value: _native.StoredValue, future: concurrent.futures.Future[Any] | None
    ) -> tuple[Any, BaseException | None]:
        """Returns the value, or what its task raised."""
        kind, content = value.fetch(load_result)
        if kind == "value":
            return content, None
        if kind == "raised":
            return None, self._hooks.raised(future, *content)
        self._pool.mark_broken()
        return None, self._hooks.initializer_failed(future, *content)

    def _finish(self, key: int) -> None:
        value, future, holder = self._watched.pop(key)
        if future is not None:
            try:
                result, error = self.fetch(value, future)
            except BaseException as failure:
                if may_be_signal(failure):
                    raise
                result, error = None, failure
            if error is None:
                self._hooks.succeed(future, result)
            else:
                self._hooks.fail(future, error)
        self._pool.let_go(holder)

    def _collect(self) -> None:
        while ended := self._native.collect():
            for key in ended:
                self._finish(key)
