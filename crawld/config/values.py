"""The general kinds of value that keys take."""

import math
import os
import re
import shutil
from datetime import date, time
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias
from zoneinfo import ZoneInfo, available_timezones

from pydantic import Field

from crawld.config import units
from crawld.config.paths import absolute
from crawld.config.schedule import Schedule, parse_schedule
from crawld.config.secret import Placeholder, Secret, is_reference, read_placeholder, read_secret
from crawld.config.suggest import suggest
from crawld.config.table import Parsed

TEXT = {"type": "string"}
SCALAR = {"type": ["string", "number", "boolean"]}
SECRET = {
    "type": ["string", "integer", "object"],
    "properties": {"env": TEXT, "file": TEXT},
    "additionalProperties": False,
    "minProperties": 1,
    "maxProperties": 1,
}
_DURATION = {"type": ["number", "string"], "minimum": 0, "pattern": units.DURATION_PATTERN}
_SIZE = {"type": ["integer", "string"], "minimum": 1, "pattern": units.SIZE_PATTERN}
_REVISITS = ["auto", "always", "never"]


def shown(value: Any) -> Any:
    """A value for a dump, with every Secret in it replaced by what may be shown of it."""
    if isinstance(value, dict):
        return {name: shown(member) for name, member in value.items()}
    if isinstance(value, list):
        return [shown(member) for member in value]
    if isinstance(value, Placeholder):
        return value.secret.shown
    return value.shown if isinstance(value, Secret) else value


def _period(value: object) -> float:
    if seconds := units.parse_duration(value):
        return seconds
    raise ValueError("must be longer than 0")


def _revisit(value: Any) -> Any:
    if value in _REVISITS:
        return value
    try:
        return units.parse_duration(value)
    except ValueError:
        raise ValueError('must be "auto", "always", "never" or a duration such as "7d"') from None


def _write_revisit(value: str | float) -> str | float:
    return value if isinstance(value, str) else units.format_duration(value)


def _timezone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        advice = suggest(name, sorted(available_timezones()))
        if not advice.endswith("?"):
            advice = '; write a name such as "Asia/Shanghai" or "UTC"'
        raise ValueError(f"unknown time zone {name!r}{advice}") from None


def _readable_file(text: str, base_dir: Path) -> Path:
    path = absolute(_line(text), base_dir)
    if not os.path.isfile(path):  # noqa: PTH113 (never raises)
        raise ValueError(f"there is no file {path}")
    if not os.access(path, os.R_OK):
        raise ValueError(f"{path} cannot be read: Permission denied")
    return path


def _program(text: str, base_dir: Path) -> str:
    program = str(absolute(_line(text), base_dir)) if "/" in text else _line(text)
    if not shutil.which(program):
        raise ValueError(f"there is no program {program}")
    return program


def _line(text: str) -> str:
    if control := re.search(r"[\x00-\x1f\x7f]", text):
        raise ValueError(f"cannot hold the control character {control[0]!r}")
    return text


def _reference(text: str) -> str:
    module, _, name = text.partition(":")
    parts = f"{module}.{name}".split(".")
    if module.endswith(".py") or not name or not all(re.fullmatch(r"[\w-]+", p) for p in parts):
        raise ValueError(f'{text!r} must be "module:name", as in "shop:Spider" for shop.py')
    return text


def _json(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(name): _json(member) for name, member in value.items()}
    if isinstance(value, list | tuple):
        return [_json(member) for member in value]
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"JSON cannot hold {value}")
    if isinstance(value, int) and not -(1 << 63) <= value < 1 << 63:
        raise ValueError("a whole number must fit in 64 bits; write this one in quotes")
    if value is not None and not isinstance(value, str | int | float):
        raise ValueError(f"JSON cannot hold a {type(value).__name__}")
    return value


def _json_body(value: Any, base_dir: Path) -> Any:
    """A member may be a secret. The body as a whole is not one, even if its only key is `file`."""

    def member(inner: Any) -> Any:
        if is_reference(inner):
            return read_placeholder(inner, base_dir)
        return _json_body(inner, base_dir)

    if isinstance(value, dict):
        return {str(name): member(inner) for name, inner in value.items()}
    return list(map(member, value)) if isinstance(value, list | tuple) else _json(value)


def _option(value: Any, base_dir: Path) -> Any:
    return read_secret(value, base_dir) if is_reference(value) else value


Flag: TypeAlias = Annotated[bool, Field(strict=True)]
Integer: TypeAlias = Annotated[int, Field(strict=True, ge=-(10**9), le=10**9)]
Count: TypeAlias = Annotated[int, Field(strict=True, ge=0, le=10**15)]
Positive: TypeAlias = Annotated[int, Field(strict=True, ge=1, le=10**15)]
Fraction: TypeAlias = Annotated[float, Field(strict=True, ge=0, le=1)]
Port: TypeAlias = Annotated[int, Field(strict=True, ge=0, le=65535)]
Status: TypeAlias = Annotated[int, Field(strict=True, ge=100, le=999)]
Line: TypeAlias = Annotated[str, Parsed(_line, TEXT)]
Duration: TypeAlias = Annotated[
    float, Parsed(units.parse_duration, _DURATION, units.format_duration)
]
Period: TypeAlias = Annotated[float, Parsed(_period, _DURATION, units.format_duration)]
Size: TypeAlias = Annotated[int, Parsed(units.parse_size, _SIZE, units.format_size)]
Revisit: TypeAlias = Annotated[
    Literal["auto", "always", "never"] | float,
    Parsed(_revisit, {"anyOf": [{"enum": _REVISITS}, _DURATION]}, _write_revisit),
]
Timetable: TypeAlias = Annotated[Schedule, Parsed(parse_schedule, TEXT, str)]
Timezone: TypeAlias = Annotated[str, Parsed(_timezone, TEXT)]
AnyPath: TypeAlias = Annotated[
    Path, Parsed(lambda text, base: absolute(_line(text), base), TEXT, str, with_base_dir=True)
]
ReadableFile: TypeAlias = Annotated[Path, Parsed(_readable_file, TEXT, str, with_base_dir=True)]
Program: TypeAlias = Annotated[str, Parsed(_program, TEXT, with_base_dir=True)]
Reference: TypeAlias = Annotated[str, Parsed(_reference, TEXT)]
Json: TypeAlias = Annotated[Any, Parsed(_json, {})]
JsonBody: TypeAlias = Annotated[Any, Parsed(_json_body, {}, shown, with_base_dir=True)]
SecretText: TypeAlias = Annotated[Secret, Parsed(read_secret, SECRET, shown, with_base_dir=True)]
Option: TypeAlias = Annotated[Any, Parsed(_option, {}, shown, with_base_dir=True)]
