"""Turns values into pickles whose arrays lie apart, in protocol 5's out-of-band buffers. Both ends use it."""

import enum
import functools
import importlib
import io
import marshal
import operator
import pickle
import sys
import types
import typing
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


def reduce_code(code: types.CodeType) -> tuple[Any, ...]:
    """cloudpickle would drop its file's name, which tracebacks need."""
    return marshal.loads, (marshal.dumps(code),)


def _reduce_cached_function(function: Any) -> tuple[Any, ...]:
    options = function.cache_parameters()
    decorator = Deferred(functools.lru_cache, options["maxsize"], options["typed"])
    state = {name: value for name, value in vars(function).items() if name != "cache_parameters"}
    return operator.call, (decorator, function.__wrapped__), state


# What cloudpickle gets wrong or refuses. The dictionary is that of a `functools.singledispatch` function.
_REDUCERS: _Reducers = {
    types.CodeType: reduce_code,
    functools.cached_property: lambda one: (type(one), (one.func,), {"attrname": one.attrname}),
    weakref.WeakKeyDictionary: lambda one: (type(one), (), None, None, iter(list(one.items()))),
}

# cloudpickle sends these by name, even if a worker cannot import them.
_REDUCERS_OF_NAMED: dict[type, Callable[[Any], tuple[Any, ...]]] = {
    type(functools.cache(abs)): _reduce_cached_function,
    typing.NewType: lambda one: (type(one), (one.__qualname__, one.__supertype__), vars(one)),
    typing.ParamSpec: lambda one: (type(one), (one.__name__,)),
    typing.TypeVarTuple: lambda one: (type(one), (one.__name__,)),
}
if sys.version_info >= (3, 12):
    _REDUCERS_OF_NAMED[typing.TypeAliasType] = lambda one: (
        functools.partial(type(one), type_params=one.__type_params__),
        (one.__name__, one.__value__),
    )


def _can_be_imported(value: Any) -> bool:
    module = getattr(value, "__module__", None) or "__main__"
    by_value = ["__main__", *cloudpickle.list_registry_pickle_by_value()]
    if any(f"{module}.".startswith(f"{one}.") for one in by_value):
        return False
    found: object = sys.modules.get(module)
    for part in (getattr(value, "__qualname__", None) or getattr(value, "__name__", "")).split("."):
        found = getattr(found, part, None)
    return found is value


def _with_attributes_of_members(kind: enum.EnumType, reduced: tuple[Any, ...]) -> tuple[Any, ...]:
    """cloudpickle makes an enum's members without its `__init__`. They get their attributes with the class's state."""
    members: Mapping[str, object] = kind.__members__
    assignments = [
        Deferred(setattr, member, name, value)
        for member in members.values()
        for name, value in vars(member).items()
        if not (name.startswith("_") and name.endswith("_"))
    ]
    return *reduced[:2], Deferred(operator.getitem, (reduced[2], assignments), 0), *reduced[3:]


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    reducers = _REDUCERS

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
        kind = type(value)
        if kind is self._ndarray and value.nbytes != 0 and not value.dtype.hasobject:
            return self._reduce_array(value)
        if value is self._ndarray:
            return NotImplemented
        if kind in self.reducers:
            return self.reducers[kind](value)
        if kind in _REDUCERS_OF_NAMED and not _can_be_imported(value):
            return _REDUCERS_OF_NAMED[kind](value)
        reduced = super().reducer_override(value)
        if self._is_caller and reduced is not NotImplemented and isinstance(value, type):
            _own_classes.add(value)
            if isinstance(value, enum.EnumType):
                return _with_attributes_of_members(value, reduced)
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
    if reducers:
        pickler.reducers = {**_REDUCERS, **reducers}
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
