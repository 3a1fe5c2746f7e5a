"""Imports users' Python from beside their job files.

Each folder is a package of its own and is never put on sys.path, so two folders may both have a
`helpers.py`, and a user's `queue.py` does not replace the standard one for the whole process.
"""

import builtins
import hashlib
import importlib
import importlib.util
import os
import re
import sys
import traceback
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from crawld.config.document import suggest
from crawld.exceptions import ConfigError, describe

_folders: dict[Path, "_Folder"] = {}


def load_object(reference: str, directories: Sequence[Path]) -> Any:
    """What "module:name" refers to, as its file is now."""
    module_name, _, attributes = reference.partition(":")
    if not attributes or not all(module_name.split(".")):
        raise ConfigError(f'{reference!r} must be "module:name"')
    found: Any = _import(module_name, directories)
    for name in attributes.split("."):
        if not hasattr(found, name):
            public = [each for each in dir(found) if each[0] != "_"]
            raise ConfigError(f"{module_name} has no {name!r}{suggest(name, public)}")
        found = getattr(found, name)
    return found


def _import(name: str, directories: Sequence[Path]) -> ModuleType:
    importlib.invalidate_caches()
    full_name = name
    for directory in directories:
        folder = _folders.get(directory) or _folders.setdefault(directory, _Folder(directory))
        if folder.has(name):
            folder.forget_if_edited()
            full_name = f"{folder.package}.{name}"
            break
    try:
        return importlib.import_module(full_name)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{full_name}.".startswith(f"{error.name}."):
            file = directories[0] / f"{name.replace('.', '/')}.py"
            raise ConfigError(f"there is no {file}, and no installed module {name!r}") from None
        cause = re.sub(r"_crawld_\w{12}\.", "", _blame(error, directories))
        raise ConfigError(f"cannot import {name}: {cause}") from error


def _blame(error: BaseException, directories: Sequence[Path]) -> str:
    """The error, at the last of the user's own lines that led to it."""
    if isinstance(error, SyntaxError) and error.filename:
        return f"{error.filename}:{error.lineno}: {type(error).__name__}: {error.msg}"
    frames = traceback.extract_tb(error.__traceback__)
    loaded = {path for each in directories if each in _folders for path in _folders[each].sources}
    frame = ([each for each in frames if Path(each.filename) in loaded] or frames)[-1]
    return f"{frame.filename}:{frame.lineno}: {describe(error)}"


class _Folder:
    """The package that stands for a directory, and the finder of its modules."""

    def __init__(self, directory: Path) -> None:
        self.package = f"_crawld_{hashlib.sha256(bytes(directory)).hexdigest()[:12]}"
        self.sources: dict[Path, bytes] = {}
        self.builtins = vars(builtins) | {"__import__": self._import}
        self._directory = directory
        spec = ModuleSpec(self.package, None, is_package=True)
        spec.submodule_search_locations = [str(directory)]
        sys.modules[self.package] = importlib.util.module_from_spec(spec)
        sys.meta_path.insert(0, self)

    def has(self, name: str) -> bool:
        top = name.partition(".")[0]
        path = self._directory / top
        if os.path.isfile(f"{path}.py") or os.path.isfile(path / "__init__.py"):  # noqa: PTH113
            return True
        # As in Python itself, a plain directory gives way to an installed package.
        return os.path.isdir(path) and importlib.util.find_spec(top) is None  # noqa: PTH112

    def forget_if_edited(self) -> None:
        """All modules are reloaded together, since one may hold names from another."""
        try:
            if all(path.read_bytes() == source for path, source in self.sources.items()):
                return
        except OSError:
            pass
        self.sources.clear()
        for name in [name for name in sys.modules if name.startswith(f"{self.package}.")]:
            del sys.modules[name]
            vars(sys.modules[self.package]).pop(name.partition(".")[2], None)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not name.startswith(f"{self.package}."):
            return None
        spec = PathFinder.find_spec(name, path)
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path, self)
        return spec

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> ModuleType:
        """Makes `import helpers` in the folder's modules find the file beside them."""
        if level or name in sys.stdlib_module_names or not self.has(name):
            return builtins.__import__(name, globals, locals, fromlist, level)
        module = builtins.__import__(f"{self.package}.{name}", globals, locals, fromlist)
        return module if fromlist else sys.modules[f"{self.package}.{name.partition('.')[0]}"]


class _Loader(SourceFileLoader):
    """Always compiles the source: a .pyc file misses an edit made within the same second."""

    def __init__(self, name: str, path: str, folder: _Folder) -> None:
        super().__init__(name, path)
        self._folder = folder

    def exec_module(self, module: ModuleType) -> None:
        path = Path(self.path)
        source = self._folder.sources[path] = path.read_bytes()
        vars(module)["__builtins__"] = self._folder.builtins
        exec(self.source_to_code(source, self.path), vars(module))
