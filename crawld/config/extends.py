"""A job file merged over the files that it `extends`, and over `[defaults]`."""

import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from crawld.config.document import Document, Problem, listed, suggest
from crawld.config.fields_checks import OF_WHOLE_FIELD, SOURCES
from crawld.config.paths import absolute
from crawld.config.secret import is_reference
from crawld.exceptions import ConfigError

COMPONENT_LISTS = ("middlewares", "pipelines", "extensions")
MAX_BASES = 16

# The user chooses the names in these, so `{ file = "..." }` there is no secret.
_OWN_NAMES = ("args", "pages", "fields", "carry", "post_form", "post_json")

_PATHS = (("http", "ca_file"), ("http", "browser"), ("", "start_file"), ("start_file", "path"))


@dataclass(frozen=True)
class JobFile:
    """A job's own document, then that of each base in turn, with the path of each."""

    documents: list[Document]
    paths: list[Path]

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.of(Document.read(path), absolute(path))

    @classmethod
    def of(cls, document: Document, path: Path) -> Self:
        """Reads the bases. Raises ConfigError if one is missing, or if they form a circle."""
        documents, paths = [document], [path]
        while "extends" in documents[-1].data:
            written = documents[-1].data["extends"]
            try:
                paths.append(_base(written, paths))
            except ValueError as error:
                problem = Problem(("extends",), str(error))
                raise ConfigError(documents[-1].place(problem)[1]) from None
            documents.append(Document.read(absolute(written, paths[-2].parent)))
        return cls(documents, paths)

    @cached_property
    def data(self) -> dict[str, Any]:
        data = self.documents[0].data
        for document, path in zip(self.documents[1:], self.paths[1:], strict=True):
            data = merged(anchored(document.data, path.parent), data)
        return {name: value for name, value in data.items() if name != "extends"}

    def holder(self, problem: Problem) -> Document:
        """The file that holds the longest part of a problem's key path."""
        # Take the first file that sets the key, since its value overrides those of its bases.
        for document in self.documents:
            found, missing = document.written(problem.path)
            if not missing or any(isinstance(step, int) for step in found):
                return document
        return max(self.documents, key=lambda document: len(document.written(problem.path)[0]))

    def place(self, problem: Problem) -> tuple[int, str]:
        """As `Document.place`."""
        own, holder = self.documents[0], self.holder(problem)
        line, message = holder.place(problem)
        return (line, message) if holder is own else (0, f"{message} (as a base of {own.label})")


def _base(written: object, paths: list[Path]) -> Path:
    if not isinstance(written, str) or not written.strip() or "\0" in written:
        raise ValueError('must be the path of one file, as in "common/shop.toml"')
    path = absolute(written, paths[-1].parent)
    if not os.path.isfile(path):  # noqa: PTH113 (never raises)
        advice = suggest(path.name, (one.name for one in path.parent.glob("*.toml")))
        raise ValueError(f"there is no file {path}{advice * advice.endswith('?')}")
    real = [os.path.realpath(one) for one in paths]
    if os.path.realpath(path) in real:
        circle = [*paths[real.index(os.path.realpath(path)) :], path]
        raise ValueError(f"goes round in a circle: {' -> '.join(one.name for one in circle)}")
    if len(paths) > MAX_BASES:
        raise ValueError(f"leads through more files than the limit of {MAX_BASES}")
    return path


def anchored(value: Any, base_dir: Path, name: str = "", parent: str = "") -> Any:
    """A file's data with its paths made absolute, since the job file may be somewhere else."""
    if is_reference(value) and "file" in value and name not in _OWN_NAMES:
        return {"file": str(absolute(value["file"], base_dir))}
    if isinstance(value, dict):
        return {key: anchored(member, base_dir, key, name) for key, member in value.items()}
    if isinstance(value, list):
        return [anchored(member, base_dir) for member in value]
    if isinstance(value, str) and (parent, name) in _PATHS and (name != "browser" or "/" in value):
        return str(absolute(value, base_dir))
    return value


def merged(default: Any, own: Any, name: str = "", parent: str = "") -> Any:
    """Tables merge key by key. Lists, secrets and credentials are replaced whole."""
    if parent in ("fields", "carry") and isinstance(default, str | list) and _only_adds(own):
        return _with_keys(default, own)
    if not (isinstance(default, dict) and isinstance(own, dict)):
        return own
    if parent not in _OWN_NAMES and name in ("auth", "outputs", *COMPONENT_LISTS):
        return own
    if name not in _OWN_NAMES and (is_reference(default) or is_reference(own)):
        return own
    if name == "headers" and parent not in _OWN_NAMES:
        overridden = {str(header).lower() for header in own}
        return {k: v for k, v in default.items() if k.lower() not in overridden} | own
    return default | {key: merged(default.get(key), one, key, name) for key, one in own.items()}


def _only_adds(field: Any) -> bool:
    """Whether a field has steps or options, but nothing of its own to apply them to."""
    if not isinstance(field, dict) or is_reference(field):
        return False
    if field.keys() & {*SOURCES, "json", "each", "fields"} or field.get("from") == "url":
        return False
    if "template" in field:
        return "{}" in str(field["template"]) or "re" in field
    return "re" in field or bool(re.search(r"\bvalue\b", str(field.get("expr", "value"))))


def _with_keys(field: str | list[Any], keys: dict[str, Any]) -> Any:
    """Adds to a field that is written as selectors or as alternatives, as if it were a table."""
    if not any(isinstance(one, dict) for one in listed(field)):
        return {"css": field} | keys
    *earlier, last = (one if isinstance(one, dict) else {"css": one} for one in field)
    steps = {name: value for name, value in keys.items() if name not in OF_WHOLE_FIELD}
    return [*(one | steps for one in earlier), last | keys]
