"""What the Python tests share. Workers import it too."""

import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import rfaas

BUILD = Path(rfaas.__path__[0], "lib").resolve().parent
ROOT = Path(__file__).resolve().parents[2]


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.002)
    return True


class Gate:
    """Holds tasks until it is opened."""

    def __init__(self, folder):
        self.folder = Path(folder)

    def hold(self, result=None):
        (self.folder / f"held-{os.getpid()}").touch()
        assert eventually((self.folder / "open").exists)
        return result

    def held(self):
        return [int(file.name.removeprefix("held-")) for file in self.folder.glob("held-*")]

    def wait_for(self, count):
        assert eventually(lambda: len(self.held()) >= count)
        return self.held()

    def open(self):
        (self.folder / "open").touch()


def is_running(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def descendants(process):
    found = []
    for listing in Path(f"/proc/{process}/task").glob("*/children"):
        try:
            children = listing.read_text().split()
        except OSError:
            continue
        for child in map(int, children):
            found += [child, *descendants(child)]
    return found


def is_shared_memory(address):
    with open("/proc/self/maps") as maps:
        for line in maps:
            start, end = (int(part, 16) for part in line.split()[0].split("-"))
            if start <= address < end:
                return "memfd:" in line
    return False


def write_script(folder, text):
    script = Path(folder, "script.py")
    script.write_text(textwrap.dedent(text))
    return [sys.executable, script]


def run_script(folder, text, before=(), **options):
    """Returns what it printed. It must succeed."""
    command = [*before, *write_script(folder, text)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def identity(value):
    return value


def crash(*_unused):
    import ctypes

    ctypes.string_at(8)


def crash_once(marker, result):
    if not os.path.exists(marker):
        Path(marker).touch()
        os._exit(3)
    return result
