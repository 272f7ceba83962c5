"""Runs the programs that come with the package. `python -m rfaas` is the `rfaas` command."""

import os
import signal
import sys
from typing import NoReturn


def _run(name: str) -> NoReturn:
    program = os.path.join(os.path.dirname(__file__), "bin", name)
    for ignored_by_python in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(program, [program, *sys.argv[1:]])


def rfaas() -> NoReturn:
    _run("rfaas")


def executor_manager() -> NoReturn:
    _run("executor_manager")


def resource_manager() -> NoReturn:
    _run("resource_manager")


if __name__ == "__main__":
    rfaas()
