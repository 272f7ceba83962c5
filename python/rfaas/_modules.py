"""Finds the script's own modules, which travel to a cluster's nodes. Installed packages do not."""

import os
import site
import sys
import sysconfig
from collections.abc import Iterator
from importlib.machinery import all_suffixes
from pathlib import Path

import cloudpickle

# A package's other files travel with its code if they are small.
_LARGEST_DATA_FILE = 1 << 20

# Modules that the script has not imported yet travel while they stay below this size together.
_ROOM_FOR_OTHERS = 16 << 20


def _is_code(path: Path) -> bool:
    return path.name.endswith(tuple(all_suffixes()))


def _files_of(module: Path) -> Iterator[Path]:
    if module.is_file():
        yield module
    is_regular_package = (module / "__init__.py").is_file()
    for folder, folders, names in os.walk(module):
        folders[:] = [name for name in folders if name.isidentifier() and name != "__pycache__"]
        for path in (Path(folder, name) for name in names if not name.startswith(".")):
            if not path.is_file() or not os.access(path, os.R_OK):
                continue
            if _is_code(path) or (is_regular_package and path.stat().st_size <= _LARGEST_DATA_FILE):
                yield path


def _imported() -> Iterator[Path]:
    for name, module in list(sys.modules.items()):
        spec = getattr(module, "__dict__", {}).get("__spec__")
        if spec is None or spec.name != name or "." in name or name in ("__main__", "rfaas"):
            continue
        if spec.submodule_search_locations is not None:
            yield from map(Path, spec.submodule_search_locations)
        elif spec.has_location:
            yield Path(spec.origin)


def _importable(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()) if folder.is_dir() and os.access(folder, os.R_OK) else ():
        is_module = os.path.isfile(path / "__init__.py") or (_is_code(path) and path.is_file())
        if is_module and path.name.partition(".")[0].isidentifier() and path.name != "rfaas":
            yield path


def own_modules() -> dict[Path, Path]:
    """The files to send, each under its place in a folder on `sys.path`. cloudpickle is among them."""
    folders = [sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")]
    installed = [Path(one).resolve() for one in [*folders, *site.getsitepackages(), site.getusersitepackages()]]

    def is_own(path: Path) -> bool:
        return not any(map(path.resolve().is_relative_to, installed)) and "site-packages" not in path.parts

    files: dict[Path, Path] = {}
    for module in [Path(cloudpickle.__file__).parent, *filter(is_own, _imported())]:
        for file in _files_of(module):
            files.setdefault(file.relative_to(module.parent), file)

    taken = {place.parts[0] for place in files}
    room = _ROOM_FOR_OTHERS
    for folder in filter(is_own, (Path(entry).absolute() for entry in sys.path)):
        for module in _importable(folder):
            more = [] if module.name in taken else list(_files_of(module))
            taken.add(module.name)
            if (size := sum(file.stat().st_size for file in more)) <= room:
                room -= size
                files.update({file.relative_to(folder): file for file in more})
    return files
