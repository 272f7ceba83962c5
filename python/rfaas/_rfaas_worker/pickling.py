"""Turns values into pickles whose arrays lie apart, in protocol 5's out-of-band buffers. Both ends use it."""

import importlib
import io
import marshal
import pickle
import sys
import types
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import cloudpickle

_Reducers = Mapping[type, Callable[[Any], tuple[Any, ...]]]

# The classes that were defined in this process and have left it by value.
_own_classes: weakref.WeakSet[type] = weakref.WeakSet()


class Deferred:
    """Is unpickled as the result of a call."""

    def __init__(self, function: Callable[..., Any], *arguments: object) -> None:
        self._call = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._call


def on_worker(name: str) -> Deferred:
    """Arrives as that member of this package, whose own name differs there."""
    return Deferred(getattr, Deferred(importlib.import_module, "_rfaas_worker"), name)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    reducers: _Reducers = {}

    def __init__(self, file: io.BytesIO, buffers: list[Any], *, is_caller: bool) -> None:
        # A read-only buffer would arrive read-only, so a writable token stands in for each array.
        arrays: dict[int, tuple[pickle.PickleBuffer, Any]] = {}

        def set_apart(buffer: pickle.PickleBuffer) -> None:
            buffers.append(arrays[id(buffer)][1] if id(buffer) in arrays else buffer.raw())

        # cloudpickle's own table is a ChainMap, which is slow to find nothing in.
        self.dispatch_table = {}
        for table in reversed(cloudpickle.Pickler.dispatch_table.maps):
            self.dispatch_table.update(table)
        super().__init__(file, protocol=5, buffer_callback=set_apart)
        self._arrays = arrays
        self._ndarray = getattr(sys.modules.get("numpy"), "ndarray", None)
        self._is_caller = is_caller

    def reducer_override(self, value: Any) -> Any:
        if type(value) is self._ndarray and value.nbytes != 0 and not value.dtype.hasobject:
            return self._reduce_array(value)
        if type(value) is types.CodeType:  # cloudpickle would drop its file's name, which tracebacks need.
            return marshal.loads, (marshal.dumps(value),)
        if value is self._ndarray:
            return NotImplemented
        if type(value) in self.reducers:
            return self.reducers[type(value)](value)
        reduced = super().reducer_override(value)
        if self._is_caller and reduced is not NotImplemented and isinstance(value, type):
            _own_classes.add(value)
        return reduced

    def _reduce_array(self, array: Any) -> tuple[Any, ...]:
        """NumPy's own way leaves dates and strided arrays in band."""
        order = "F" if array.flags.fnc else "C"
        token = pickle.PickleBuffer(bytearray(1))
        self._arrays[id(token)] = token, array.ravel(order).view("u1")
        dtype = array.dtype.char if array.dtype.isbuiltin == 1 else array.dtype
        return self._ndarray, (array.shape, dtype, token, 0, None, order)


class _ResultUnpickler(pickle.Unpickler):
    """Leaves the caller's own classes alone. cloudpickle would replace their methods with the worker's copies."""

    def find_class(self, module: str, name: str, /) -> Any:
        found = super().find_class(module, name)
        if name == "_class_setstate" and module.startswith("cloudpickle"):
            return lambda kind, state: kind if kind in _own_classes else found(kind, state)
        return found


def dump_request(value: object, *, shares_main: bool, reducers: _Reducers | None = None) -> tuple[bytes, list[Any]]:
    """With `shares_main`, all functions of the script have the same globals on a worker."""
    file = io.BytesIO()
    buffers: list[Any] = []
    pickler = _Pickler(file, buffers, is_caller=True)
    pickler.reducers = reducers or {}
    if shares_main:
        pickler.globals_ref[id(vars(sys.modules["__main__"]))] = Deferred(
            vars, Deferred(importlib.import_module, "__main__")
        )
    pickler.dump(value)
    return file.getvalue(), buffers


def dump_result(value: object) -> tuple[bytes, list[Any]]:
    file = io.BytesIO()
    buffers: list[Any] = []
    _Pickler(file, buffers, is_caller=False).dump(value)
    return file.getvalue(), buffers


def load_result(data: bytes, buffers: Sequence[Any] = ()) -> Any:
    if _own_classes and b"_class_setstate" in data:
        return _ResultUnpickler(io.BytesIO(data), buffers=buffers).load()
    return pickle.loads(data, buffers=buffers)
