"""What a worker runs. It travels with the lease, so the node's interpreter needs no rFaaS of its own.

A worker imports this folder as a top-level package, and so nothing here may import the rest of `rfaas`. Every import
adds to the time that a pool takes to start.
"""

import builtins
import marshal
from types import CellType, FunctionType

# The values of the Refs in the request that is being unpickled.
inputs: list[object] = []


def make_function(
    code: bytes, namespace: dict[str, object], free: list[object], attributes: dict[str, object]
) -> FunctionType:
    """Makes a simple function without cloudpickle, whose import takes longer than the rest of a worker's start."""
    namespace["__builtins__"] = builtins
    function = FunctionType(marshal.loads(code), namespace, closure=tuple(map(CellType, free)))
    for name, value in attributes.items():
        setattr(function, name, value)
    return function
