"""Gives a worker its surroundings, runs the initializer, and hands the thread to the executor's loop."""

import _pickle
import marshal
import os
import sys
from importlib.machinery import ExtensionFileLoader, ModuleSpec

from . import inputs

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# How long the threads and exit handlers that tasks have left may delay a worker's exit, and with it the pool's.
_EXIT_SECONDS = 10.0


def _load_loop(name: str) -> "Any":
    """The lease's library is the extension module with the loop."""
    libraries = os.path.join(os.path.dirname(os.environ["RFAAS_FILES"]), "lib")
    path = next(os.path.join(folder, name) for folder, _, names in os.walk(libraries) if name in names)
    loader = ExtensionFileLoader("_worker", path)
    module = loader.create_module(ModuleSpec("_worker", loader, origin=path))
    loader.exec_module(module)
    return module


def _take_streams(address: str) -> None:
    """Prints to the caller's own stdout and stderr from now on."""
    import _socket

    connection = _socket.socket(_socket.AF_UNIX)
    try:
        connection.connect(address)
        numbers, extras, _, _ = connection.recvmsg(2, _socket.CMSG_SPACE(8))
    except OSError:
        return  # What it prints goes through the manager instead.
    finally:
        connection.close()
    for number, descriptor in zip(numbers, memoryview(extras[0][2] if extras else b"").cast("i"), strict=False):
        os.dup2(descriptor, number)
        os.close(descriptor)


def _enter_local(setup: "dict[str, Any]") -> None:
    for name in set(os.environb) - {*setup["variables"], b"RFAAS_FILES"}:
        del os.environb[name]
    sys.path[:] = setup["path"]
    _take_streams(setup["streams"])


def _enter_remote(setup: "dict[str, Any]") -> None:
    import signal

    # A scheduler signals the whole job. The manager then drains, and ends the worker itself.
    for number in signal.SIGTERM, signal.SIGINT, signal.SIGHUP:
        signal.signal(number, lambda *_: None)
    files = os.environ["RFAAS_FILES"]
    own = [folder for folder in sys.path if folder]
    sys.path[:] = [os.path.join(files, "_rfaas_modules"), *own, *(one for one in setup["path"] if one not in own)]


def _fingerprint(value: object) -> object:
    try:
        return id(value), _pickle.dumps(value)
    except Exception:
        return id(value)


class Hooks:
    """What the loop leaves to Python."""

    def __init__(self) -> None:
        self.broken: object = None  # The description of the initializer's failure.
        self.keeps_functions = True
        self._own_globals: list[str] = []

    def initialize(self, data: bytes, buffers: list[bytes], assigned: set[str], *, shares_main: bool) -> None:
        """The script's globals that the initializer assigns or changes are the worker's own from then on."""
        namespace = vars(sys.modules["__main__"]) if shares_main else {}
        self.keeps_functions = not shares_main
        try:
            initializer, arguments = _pickle.loads(data, buffers=[bytearray(one) for one in buffers])
            earlier = dict(namespace)
            fingerprints = {name: _fingerprint(value) for name, value in earlier.items()}
            initializer(*arguments)
            self._own_globals = [
                name
                for name, value in namespace.items()
                if name in assigned or fingerprints.get(name) != _fingerprint(value)
            ]
        except BaseException as error:
            self.broken = self.describe(error, [])

    def loads(self, data: bytes, buffers: "list[Any]") -> object:
        if not self._own_globals:
            return _pickle.loads(data, buffers=buffers)
        namespace = vars(sys.modules["__main__"])
        own = {name: namespace[name] for name in self._own_globals if name in namespace}
        try:
            return _pickle.loads(data, buffers=buffers)
        finally:
            namespace.update(own)

    def loads_with(self, values: list[object]) -> object:
        """Returns a `loads` for a request with Refs."""

        def loads(data: bytes, buffers: "list[Any]") -> object:
            inputs[:] = values
            try:
                return self.loads(data, buffers)
            finally:
                inputs.clear()

        return loads

    def dumps(self, value: object) -> "tuple[bytes, list[Any]]":
        from .pickling import dump_result

        return dump_result(value)

    def describe(self, error: BaseException, results: list[object]) -> object:
        from .failures import describe

        return describe(error, results)


def main() -> None:
    with open(os.path.join(os.environ["RFAAS_FILES"], "_rfaas_setup"), "rb") as file:
        setup = marshal.load(file)
    loop = _load_loop(setup["library"])
    loop.resume()
    sys.argv[:] = setup["argv"]
    (_enter_local if "streams" in setup else _enter_remote)(setup)
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]

    import faulthandler

    faulthandler.enable()
    hooks = Hooks()
    if setup["initializer"] is not None:
        hooks.initialize(*setup["initializer"], shares_main=setup["shares_main"])
    status = loop.serve(hooks)
    faulthandler.dump_traceback_later(_EXIT_SECONDS, exit=True, file=2)
    sys.exit(status)
