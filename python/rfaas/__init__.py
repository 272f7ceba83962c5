"""Runs Python tasks and native functions on this machine's cores, or on a cluster's.

`Executor` is a `concurrent.futures.Executor`. `Client`, `Lease` and `Function` call a shared library's functions.
"""

# ruff: noqa: E402
# The package is laid out like an install, so that the extension finds the programs from lib/.
__path__.append(__path__[0] + "/lib")

from ._client import Client, Function, Lease, Usage, empty
from ._errors import Error, ErrorCode
from ._executor import Executor
from ._native import __version__ as __version__
from ._refs import Ref

__all__ = ["Client", "Error", "ErrorCode", "Executor", "Function", "Lease", "Ref", "Usage", "empty"]
