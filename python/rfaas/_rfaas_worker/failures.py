"""Describes what a task raised, so that the caller can raise it again."""

import pickle
import platform
import sys
import traceback
from typing import Any

import cloudpickle

from .pickling import dump_result


class _Rebuilt:
    """An exception that is made again without its constructor, from the parts of it that can travel."""

    def __init__(self, error: BaseException) -> None:
        self._error = error

    def __reduce__(self) -> tuple[Any, ...]:
        kind = type(self._error)
        builtin = next(base for base in kind.__mro__ if base.__module__ == "builtins")
        arguments = tuple(one if _travels(one) else repr(one) for one in self._error.args)
        state = {name: value for name, value in vars(self._error).items() if _travels(value)}
        return builtin.__new__, (kind, *arguments), {"args": arguments, **state}


def _travels(value: object) -> bool:
    try:
        pickle.loads(cloudpickle.dumps(value))
    except BaseException:
        return False
    return True


def _arrives_unchanged(error: BaseException) -> bool:
    """A constructor that formats its message would do so a second time."""
    try:
        copy = pickle.loads(cloudpickle.dumps(error))
        return type(copy) is type(error) and str(copy) == str(error)
    except BaseException:
        return False


def _pickled(error: BaseException) -> bytes:
    value: object = error
    if not _arrives_unchanged(error):
        value = _Rebuilt(error)
        if not _travels(value):
            value = error if _travels(error) else RuntimeError(f"{type(error).__qualname__}, which cannot be pickled")
    data: bytes = cloudpickle.dumps(value)
    return data


def describe(error: BaseException, results: list[object]) -> tuple[list[object], bytes, str]:
    """Returns the results of a map's chunk that came before the failure, the pickled exception and its traceback."""
    for place, result in enumerate(results):
        try:
            dump_result(result)
        except BaseException as earlier:
            error, results = earlier, results[:place]
            break
    if isinstance(error, ModuleNotFoundError):
        error.add_note(f"The worker runs {sys.executable} on {platform.node()}.")
    return results, _pickled(error), "".join(traceback.format_exception(error))
