"""Leases Python workers.

Each is an ordinary executor with the interpreter as its wrapper. The lease's library is the extension module that holds
the executor's loop, and the worker's Python code and its setup are among the lease's files.
"""

import marshal
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import Any

from . import _native
from ._client import program_name
from ._errors import Error, ErrorCode, make_error

_PACKAGE = Path(__file__).parent
_LIBRARY = Path(_native.__file__).resolve().with_name("_worker" + EXTENSION_SUFFIXES[0])
_MOST_CORES = 65_536

# An initializer may take as long as it likes.
_LOAD_TIMEOUT = 7 * 24 * 3600.0

# It runs under any version of Python, and leaves no name in `__main__`.
_BOOTSTRAP = """
def start():
    import os, sys
    if sys.version_info[:2] != {version} or getattr(sys, "abiflags", "") != {flags!r}:
        sys.exit("the caller runs Python {name}, but %s on the node is Python %d.%d%s" % (
            sys.executable, sys.version_info[0], sys.version_info[1], getattr(sys, "abiflags", "")))
    del globals()["start"]
    sys.path.insert(0, {folder})
    import _rfaas_worker
    del sys.path[0]
    from _rfaas_worker.main import main
    main()
start()
"""


@dataclass(frozen=True)
class Workers:
    """What a pool's workers are to be."""

    count: int | None
    python: str
    transport: str
    variables: Mapping[str, str]
    initializer: tuple[bytes, list[bytes], set[str]] | None
    shares_main: bool


def _lease(
    client: Callable[[], _native.Client], workers: Workers, folder: Path, setup: dict[str, Any], **options: Any
) -> Any:
    """No variable holds the client, since a traceback would then keep it and its manager's processes."""
    setup |= {
        "library": _LIBRARY.name,
        "argv": list(map(str, sys.argv)),
        "initializer": workers.initializer,
        "shares_main": workers.shares_main,
    }
    (folder / "_rfaas_setup").write_bytes(marshal.dumps(setup))
    major, minor = sys.version_info[:2]
    bootstrap = _BOOTSTRAP.format(
        version=(major, minor),
        flags=sys.abiflags,
        name=f"{major}.{minor}{sys.abiflags}",
        folder=ascii(str(_PACKAGE)) if "streams" in setup else 'os.environ["RFAAS_FILES"]',
    )
    optimize = ["-" + "O" * sys.flags.optimize] if sys.flags.optimize else []
    interpreter = (
        [workers.python, "-P"] if workers.python == sys.executable and "streams" in setup else [workers.python]
    )
    try:
        return client().lease(
            {
                "library": _LIBRARY,
                "name": program_name(),
                "files": list(folder.iterdir()),
                "wrapper": [*interpreter, *optimize, *(f"-W{one}" for one in sys.warnoptions), "-c", bootstrap],
                "transport": workers.transport,
                "process_per_worker": True,
                "load_timeout": _LOAD_TIMEOUT,
                **options,
            }
        )
    except Error as error:
        raise _in_terms_of_python(error) from None


def _in_terms_of_python(error: Error) -> Error:
    advice = f"(name an interpreter of Python {sys.version_info[0]}.{sys.version_info[1]} there with python=)"
    if missing := re.search("cannot run the wrapper (.*)", str(error)):
        return make_error(ErrorCode.LibraryNotLoadable, f"a node cannot run the interpreter {missing[1]} {advice}")
    if other := re.search("the caller runs Python .*", str(error)):
        return make_error(ErrorCode.LibraryNotLoadable, f"{other[0]} {advice}")
    if ended := re.search(r"( on node \S+): the executor ended while it loaded the library(.*)", str(error), re.DOTALL):
        return make_error(error.code, f"a worker{ended[1]} ended while it started or ran the initializer{ended[2]}")
    return error


def lease_here(workers: Workers, streams: str) -> Any:
    """As in the standard pool, the workers are bound neither by the cores nor by a share of the memory."""
    count = workers.count or len(os.sched_getaffinity(0))
    machine_mib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 20
    client = partial(_native.Client, "local", "", {"local_cores": count, "local_memory_mib": 4 * machine_mib * count})
    variables = {name: value for name, value in os.environb.items() if name and b"=" not in name}
    variables |= {os.fsencode(name): os.fsencode(value) for name, value in workers.variables.items()}
    setup = {
        "path": [one for one in sys.path if isinstance(one, str)],
        "variables": list(variables),
        "streams": streams,
    }
    with tempfile.TemporaryDirectory(prefix="rfaas-python-") as folder:
        return _lease(client, workers, Path(folder), setup, cores=count, environment=variables, working_folder=".")


def lease_on(cluster: str, workers: Workers) -> Any:
    """With no count, it takes all the cores that are free."""
    from ._modules import own_modules

    client = partial(_native.Client, "connect", cluster, {})
    files = {Path("_rfaas_modules", place): file for place, file in own_modules().items()}
    files |= {file.relative_to(_PACKAGE): file for file in (_PACKAGE / "_rfaas_worker").glob("*.py")}
    cores = {"cores": workers.count} if workers.count else {"cores": _MOST_CORES, "min_cores": 1}
    setup = {"path": [os.path.abspath(one) for one in sys.path if isinstance(one, str)]}
    with tempfile.TemporaryDirectory(prefix="rfaas-python-") as folder:
        for place, file in files.items():
            (folder / place).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, folder / place)
        return _lease(client, workers, Path(folder), setup, environment=workers.variables, **cores)
