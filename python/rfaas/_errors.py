"""The failures of rFaaS itself, and how those of tasks are raised in the caller."""

import enum
import functools
import threading
from typing import Any

from ._rfaas_worker.pickling import load_result


class ErrorCode(enum.StrEnum):
    """Why something failed. The names are those of the C++ `rfaas::ErrorCode`, and each equals its name as a string."""

    InvalidArgument = "InvalidArgument"
    InvalidSettings = "InvalidSettings"
    LibraryNotFound = "LibraryNotFound"
    LibraryNotLoadable = "LibraryNotLoadable"
    FunctionNotFound = "FunctionNotFound"
    OutputTooSmall = "OutputTooSmall"
    FunctionFailed = "FunctionFailed"
    FunctionCrashed = "FunctionCrashed"
    ExecutorLost = "ExecutorLost"
    Timeout = "Timeout"
    Cancelled = "Cancelled"
    LeaseEnded = "LeaseEnded"
    AccessDenied = "AccessDenied"
    NoCapacity = "NoCapacity"
    Unreachable = "Unreachable"
    TransportUnavailable = "TransportUnavailable"
    OutOfMemory = "OutOfMemory"
    ProtocolError = "ProtocolError"
    SystemError = "SystemError"
    StateLost = "StateLost"
    DataLost = "DataLost"


class Error(Exception):
    """A failure of rFaaS, as opposed to an exception that a Python task raised."""

    __module__ = "rfaas"

    code: ErrorCode
    size_needed: int
    """For `OutputTooSmall`, the bytes that the result needs. Otherwise 0."""

    def __init__(self, code: str, message: str, size_needed: int = 0) -> None:
        super().__init__(message)
        self.code = ErrorCode(code)
        self.size_needed = size_needed

    def __reduce__(self) -> tuple[Any, ...]:
        return make_error, (str(self.code), str(self), self.size_needed)


@functools.cache
def _error_type(code: str) -> type[Error]:
    """Handlers that were written for the standard pool catch these too."""
    base: type[Exception]
    if code == ErrorCode.Timeout:
        base = TimeoutError
    elif code in (ErrorCode.FunctionCrashed, ErrorCode.ExecutorLost):
        from concurrent.futures.process import BrokenProcessPool

        base = BrokenProcessPool
    else:
        return Error
    return type("Error", (Error, base), {"__module__": "rfaas"})


def make_error(code: str, message: str, size_needed: int = 0) -> Error:
    return _error_type(code)(code, message, size_needed)


def may_be_signal(error: BaseException) -> bool:
    """Whether Ctrl-C or another signal's handler may have raised it, so that this thread must pass it on."""
    return not isinstance(error, Exception) and threading.current_thread() is threading.main_thread()


def remote_exception(data: bytes, traceback: str) -> BaseException:
    """What a task raised, with the worker's traceback as its cause, as the standard pool has it."""
    from concurrent.futures.process import _RemoteTraceback

    error: BaseException
    try:
        error = load_result(data)
    except Exception as failure:
        error = make_error(ErrorCode.FunctionFailed, f"the task's exception cannot be unpickled here: {failure!r}")
    error.__cause__ = _RemoteTraceback(f'\n"""\n{traceback}"""')  # type: ignore[arg-type]
    return error
