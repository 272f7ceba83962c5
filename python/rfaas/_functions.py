"""Decides whether a function's pickle may be used again, and pickles simple functions.

Pickling a function of the script takes several times as long as a whole call. Its pickle stays right for as long as
everything that it refers to is immutable and still in its place, and the extension checks that at each submission.
"""

import dis
import functools
import importlib
import marshal
import operator
import pickle
import sys
import types
from collections.abc import Iterable, Iterator
from typing import Any

import cloudpickle

from ._rfaas_worker.pickling import Deferred, dump_request, on_worker, reduce_code

# (holder, key, value). A dict must have that very value under the key, or no such key if the value is the dict itself,
# or that many items if the key is None. Anything else must have the value as that attribute.
Guard = tuple[object, str | None, object]

_ATOMS = frozenset({type(None), bool, int, float, complex, range, type(...)})
_LONGEST = 1024


def name_of(function: object) -> str:
    """Names the function in errors and traces, and tells it apart from others whose running time may differ."""
    while isinstance(function, functools.partial):
        function = function.func
    name = getattr(function, "__qualname__", None) or getattr(function, "__name__", None)
    if name is None or not isinstance(name, str):
        return type(function).__qualname__
    if isinstance(function, types.FunctionType) and name.endswith("<lambda>"):
        return f"{name} of line {function.__code__.co_firstlineno}"
    return name


def _module_is_imported_there(name: object) -> bool:
    if not isinstance(name, str) or name == "__main__" or name not in sys.modules:
        return False
    return not any(f"{name}.".startswith(f"{one}.") for one in cloudpickle.list_registry_pickle_by_value())


def travels_by_name(value: Any) -> bool:
    if isinstance(value, types.ModuleType):
        return _module_is_imported_there(value.__name__)
    is_ufunc = type(value) is getattr(sys.modules.get("numpy"), "ufunc", None)
    module = getattr(value, "__module__", None)
    name = getattr(value, "__qualname__", None)
    if is_ufunc:
        return True
    if not isinstance(name, str) or not _module_is_imported_there(module):
        return False
    found: object = sys.modules[str(module)]
    for part in name.split("."):
        found = getattr(found, part, None)
    if found is not value:
        return False
    return isinstance(value, type | types.FunctionType) or isinstance(value.__reduce_ex__(5), str)


@functools.lru_cache(maxsize=1024)
def _globals_read_by(code: types.CodeType, free: frozenset[str]) -> frozenset[str] | None:
    """None if it assigns to a global or to one of the `free` variables, which would outlast the call."""
    names: set[str] = set()
    for step in dis.get_instructions(code):
        if step.opname in ("STORE_GLOBAL", "DELETE_GLOBAL"):
            return None
        if step.opname in ("STORE_DEREF", "DELETE_DEREF") and step.argval in free:
            return None
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            names.add(step.argval)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            inner = _globals_read_by(constant, free)
            if inner is None:
                return None
            names |= inner
    return frozenset(names)


class _Inspection:
    def __init__(self) -> None:
        self.guards: list[Guard] = []
        self._seen: set[int] = set()

    def is_constant(self, value: Any) -> bool:
        kind = type(value)
        if kind in _ATOMS:
            return True
        if kind in (str, bytes):
            return len(value) <= _LONGEST
        if kind in (tuple, frozenset):
            return len(value) <= _LONGEST and all(map(self.is_constant, value))
        if not callable(value) and kind is not types.ModuleType:
            return False
        return travels_by_name(value) or (kind is types.FunctionType and self._is_constant_function(value))

    def _is_constant_function(self, function: types.FunctionType) -> bool:
        if id(function) in self._seen:
            return True
        self._seen.add(id(function))
        code = function.__code__
        names = _globals_read_by(code, frozenset(code.co_freevars))
        if names is None or function.__dict__:
            return False
        namespace, keywords = function.__globals__, function.__kwdefaults__
        guards: list[Guard] = [(function, "__defaults__", function.__defaults__)]
        guards += [(cell, "cell_contents", cell.cell_contents) for cell in function.__closure__ or ()]
        guards += [(namespace, name, namespace[name]) for name in names if name in namespace]
        guards += [(keywords, name, value) for name, value in (keywords or {}).items()]
        self.guards += guards
        self.guards += [(namespace, name, namespace) for name in names if name not in namespace]
        self.guards += [(function, "__code__", code), (function, "__kwdefaults__", keywords)]
        self.guards.append((function.__dict__, None, 0))
        return all(self.is_constant(value) for _, _, value in guards)


def guards_of(function: object) -> list[Guard] | None:
    """None if the function must be pickled for each call."""
    inspection = _Inspection()
    try:
        return inspection.guards if inspection.is_constant(function) else None
    except Exception:  # Such as an empty cell. If it is worse, pickling will say so.
        return None


def _as_simple(value: object) -> object:
    """Raises TypeError unless the standard pickle has it right. A package may need its submodules imported."""
    if isinstance(value, types.ModuleType) and not hasattr(value, "__path__"):
        return Deferred(importlib.import_module, value.__name__)
    if type(value) in (*_ATOMS, str, bytes) or (callable(value) and travels_by_name(value)):
        return value
    raise TypeError("it is not simple")


def dump_simple(function: Any) -> bytes | None:
    """For a function that has guards. None unless it travels by value, and refers to nothing else that does."""
    if type(function) is not types.FunctionType or travels_by_name(function):
        return None
    code = function.__code__
    names = {"__name__", "__package__", "__file__", *(_globals_read_by(code, frozenset(code.co_freevars)) or ())}
    attributes = {name: getattr(function, name) for name in ("__name__", "__qualname__", "__module__", "__doc__")}
    try:
        namespace = {name: _as_simple(function.__globals__[name]) for name in names & function.__globals__.keys()}
        free = [_as_simple(cell.cell_contents) for cell in function.__closure__ or ()]
        attributes["__defaults__"] = function.__defaults__ and tuple(map(_as_simple, function.__defaults__))
        for name in "__kwdefaults__", "__annotations__":
            values = getattr(function, name)
            attributes[name] = values and {key: _as_simple(value) for key, value in values.items()}
        arguments = marshal.dumps(code), namespace, free, attributes
        return pickle.dumps(Deferred(operator.call, on_worker("make_function"), *arguments), 5)
    except Exception:
        return None


def _globals_assigned_by(code: types.CodeType) -> Iterator[str]:
    yield from (step.argval for step in dis.get_instructions(code) if step.opname == "STORE_GLOBAL")
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _globals_assigned_by(constant)


def dump_initializer(
    initializer: object, arguments: Iterable[object], *, shares_main: bool
) -> tuple[bytes, list[bytes], set[str]]:
    """Returns the pickle, its buffers, and the globals that its code assigns to.

    The worker cannot see an assignment of the value that a global has already.
    """
    assigned: set[str] = set()

    def note_code(code: types.CodeType) -> tuple[Any, ...]:
        assigned.update(_globals_assigned_by(code))
        return reduce_code(code)

    reducers: dict[type, Any] = {types.CodeType: note_code} if shares_main else {}
    data, buffers = dump_request((initializer, tuple(arguments)), shares_main=shares_main, reducers=reducers)
    return data, [bytes(one) for one in buffers], assigned
