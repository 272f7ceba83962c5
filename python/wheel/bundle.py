"""bundle.py PATCHELF PACKAGE: copies the libraries that the package's binaries need into its lib/.

Each copy gets a name of its own. Python may load another build of the same library, such as OpenSSL, and the loader
would take either for both.
"""

import hashlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

# glibc, the unwinder and the cards' drivers are the machine's.
OF_THE_MACHINE = re.compile(
    r"(ld-linux.*|lib(anl|c|dl|gcc_s|m|mvec|pthread|resolv|rt|util|fabric|ibverbs|rdmacm))\.so.*"
)


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def is_elf(file: Path) -> bool:
    with file.open("rb") as content:
        return content.read(4) == b"\x7fELF"


def is_system_runtime(name: str, file: Path) -> bool:
    """A machine with this glibc has this C++ runtime too, but not that of another compiler."""
    return name.startswith("libstdc++.") and any(map(file.is_relative_to, ["/lib", "/lib64", "/usr/lib", "/usr/lib64"]))


class Bundle:
    def __init__(self, patchelf: str, package: Path) -> None:
        self._patchelf = patchelf
        self._folder = package / "lib"
        self._own = {file.name for file in self._folder.iterdir()}
        self._copies: dict[Path, str] = {}

    def _copy(self, file: Path, name: str, found: dict[str, str]) -> str:
        if file not in self._copies:
            tag = hashlib.sha256(file.read_bytes()).hexdigest()[:8]
            self._copies[file] = name.replace(".so", f"-{tag}.so", 1)
            copy = shutil.copyfile(file, self._folder / self._copies[file])
            output_of(self._patchelf, "--set-soname", copy.name, copy)
            self.relink(copy, found)
        return self._copies[file]

    def relink(self, binary: Path, found: dict[str, str]) -> None:
        """`found` says where the loader finds each library."""
        needed = output_of(self._patchelf, "--print-needed", binary).split()
        for name in needed:
            if name in self._own or OF_THE_MACHINE.fullmatch(name):
                continue
            if name not in found:
                sys.exit(f"cannot find {name}, which {binary.name} needs")
            file = Path(found[name]).resolve()
            if not is_system_runtime(name, file):
                output_of(self._patchelf, "--replace-needed", name, self._copy(file, name, found), binary)
        folders = ["$ORIGIN/" + os.path.relpath(self._folder, binary.parent)]
        folders += [os.path.dirname(found[name]) for name in needed if name.startswith("libfabric.") and name in found]
        output_of(self._patchelf, "--set-rpath", ":".join(folders), binary)


def main(patchelf: str, package: str) -> None:
    binaries = [file for file in Path(package).rglob("*") if file.is_file() and is_elf(file)]
    bundle = Bundle(patchelf, Path(package))
    listings = {binary: output_of("ldd", binary) for binary in binaries}
    for binary, listing in listings.items():
        bundle.relink(binary, dict(re.findall(r"(\S+) => (/.*) \(0x", listing)))


if __name__ == "__main__":
    main(*sys.argv[1:])
