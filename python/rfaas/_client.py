"""Leases native libraries, and calls their functions. docs/client.md describes the options."""

import math
import operator
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, TypedDict, Unpack

from . import _native
from ._errors import ErrorCode, make_error

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray

    from ._typed import Signature

_Path = str | os.PathLike[str]
_NO_OPTIONS = _native.CallOptions(None, None, 0)


class _ClientOptions(TypedDict, total=False):
    key_file: _Path
    peer_timeout: float
    source_address: str
    local_cores: int
    local_memory_mib: int
    transport_settings: Mapping[str, str]


class _LeaseOptions(TypedDict, total=False):
    cores: int
    memory_mib: int
    transport: str
    hot_timeout: float
    pin_threads: bool
    process_per_worker: bool
    min_cores: int
    wait: float
    load_timeout: float
    name: str
    files: Sequence[_Path]
    environment: Mapping[str, str]
    working_folder: _Path
    cores_per_worker: int
    wrapper: Sequence[str]


def program_name() -> str:
    """What a lease is called unless it is given a name."""
    script = os.path.basename(str(sys.argv[0])) if sys.argv else ""
    return script[:60] if script and not script.startswith("-") else "python"


def _call_options(worker: int | None, timeout: float | None, retries: int) -> _native.CallOptions:
    for name, number in ("worker", worker or 0), ("retries", retries):
        if not 0 <= operator.index(number) < 1 << 32:
            raise make_error(ErrorCode.InvalidArgument, f"{name} cannot be {number}")
    return _native.CallOptions(worker, None if timeout is None else float(timeout), retries)


@dataclass(frozen=True)
class Usage:
    """What a lease used, summed over its nodes. Times are in seconds."""

    core_time: float
    cpu_time: float
    peak_memory_bytes: int
    calls: int
    function_time: float
    hot_polling_time: float


class Function:
    """A function of a lease's library. A call releases the GIL, so threads can keep all workers busy.

    `worker` names the worker, `timeout` ends the call after so many seconds, and `retries` says how many more times to
    run it if its executor crashes or is lost.
    """

    def __init__(self, native: _native.Function) -> None:
        self._native = native

    @property
    def name(self) -> str:
        return self._native.name

    @property
    def signature(self) -> str:
        """The types of a typed function, such as "(list<f64>,str)->f64". Empty for one that takes bytes."""
        return self._native.signature

    def execute(
        self,
        input: Any = None,
        output: Any = None,
        *,
        worker: int | None = None,
        timeout: float | None = None,
        retries: int = 0,
    ) -> int:
        """Calls the function on the bytes of one contiguous buffer, and returns how many it wrote to the other."""
        if worker is None and timeout is None and not retries:
            return self._native.execute(input, output, _NO_OPTIONS)
        return self._native.execute(input, output, _call_options(worker, timeout, retries))

    @cached_property
    def _types(self) -> "Signature":
        from ._typed import Signature

        if not self.signature:
            raise TypeError(f"function {self.name} takes bytes: call it with execute(input, output)")
        return Signature(self.signature)

    def __call__(
        self, *arguments: Any, worker: int | None = None, timeout: float | None = None, retries: int = 0
    ) -> Any:
        """Calls a typed function with Python's values, and returns its result."""
        types = self._types
        options = _NO_OPTIONS
        if worker is not None or timeout is not None or retries:
            options = _call_options(worker, timeout, retries)
        try:
            encoded = types.encode(arguments)
        except TypeError as error:
            raise TypeError(f"function {self.name} is {self.signature}: {error}") from None
        data = self._native.call_typed(encoded, types.result.size, options)
        try:
            return types.decode(data)
        except ValueError as error:
            reason = f"function {self.name} returned a result that cannot be decoded: {error}"
            raise make_error(ErrorCode.FunctionFailed, reason) from None

    def __repr__(self) -> str:
        return f"<rfaas.Function {self.name}{self.signature}>"


class Lease:
    """Cores with a library loaded. It lasts until it is released, or neither it nor its functions are referred to."""

    def __init__(self, native: _native.Lease) -> None:
        self._native = native

    def function(self, name: str) -> Function:
        return Function(self._native.function(name))

    def function_names(self) -> list[str]:
        return self._native.function_names()

    def cores(self) -> int:
        return self._native.cores()

    def workers(self) -> int:
        return self._native.workers()

    def transport(self, worker: int = 0) -> str:
        return self._native.transport(worker)

    def node(self, worker: int = 0) -> str:
        return self._native.node(worker)

    def resize(self, cores: int) -> None:
        """Adds workers after the last, or gives the last ones back once their calls have ended."""
        self._native.resize(cores)

    def release(self) -> Usage:
        """Ends pending calls, and gives the cores back. Calling it again returns the same figures."""
        return Usage(*self._native.release())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.release()


class Client:
    """Where leases come from. Make one with `local`, `connect`, `from_database` or `from_environment`."""

    def __init__(self, native: _native.Client) -> None:
        self._native = native

    @classmethod
    def local(cls, **options: Unpack[_ClientOptions]) -> Self:
        """This machine, through a private executor manager."""
        return cls(_native.Client("local", "", options))

    @classmethod
    def connect(cls, address: str, **options: Unpack[_ClientOptions]) -> Self:
        """The cluster of the resource manager at "host:port"."""
        return cls(_native.Client("connect", address, options))

    @classmethod
    def from_database(cls, file: _Path, **options: Unpack[_ClientOptions]) -> Self:
        """The nodes of an executors database, tried in turn."""
        return cls(_native.Client("from_database", file, options))

    @classmethod
    def from_environment(cls, **options: Unpack[_ClientOptions]) -> Self:
        """The cluster that $RFAAS_RESOURCE_MANAGER names, and else this machine."""
        return cls(_native.Client("from_environment", "", options))

    def lease(self, library: _Path, **options: Unpack[_LeaseOptions]) -> Lease:
        """Returns when every worker has loaded the library. Times are in seconds."""
        return Lease(self._native.lease({"library": library, "name": program_name(), **options}))


def empty(shape: int | Sequence[int], dtype: "DTypeLike" = float) -> "NDArray[Any]":
    """Like `numpy.empty`, but in pool memory, which a native call sends with no copy."""
    import numpy

    kind = numpy.dtype(dtype)
    sizes = tuple(map(operator.index, shape if isinstance(shape, Sequence) else [shape]))
    if kind.hasobject or kind.itemsize == 0:
        raise TypeError(f"an array of {kind} cannot lie in pool memory")
    if any(size < 0 for size in sizes):
        raise ValueError("negative dimensions are not allowed")
    size = math.prod(sizes) * kind.itemsize
    if size > sys.maxsize:
        raise MemoryError(f"an array of shape {sizes} is larger than any memory")
    return numpy.ndarray(sizes, kind, _native.allocate(size))
