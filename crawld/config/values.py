"""The kinds of value that keys take: numbers, paths, selectors, regexes and so on."""

import math
import os
import re
import shutil
from collections.abc import Iterator
from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias
from zoneinfo import ZoneInfo, available_timezones

from pydantic import Field

from crawld.config.document import suggest
from crawld.config.paths import absolute
from crawld.config.schedule import (
    DURATION_PATTERN,
    Schedule,
    format_duration,
    parse_duration,
    parse_schedule,
)
from crawld.config.secret import Placeholder, Secret, is_reference, read_placeholder, read_secret
from crawld.config.table import Parsed

MAX_BYTES = 1 << 50
SIZE_PATTERN = r"^ *([0-9]{1,20}(?:\.[0-9]{1,20})?) *(?:([KkMmGgTt])[Ii]?)?[Bb]? *$"
_BYTES = {"TB": 1 << 40, "GB": 1 << 30, "MB": 1 << 20, "KB": 1 << 10, "B": 1}

TEXT = {"type": "string"}
SCALAR = {"type": ["string", "number", "boolean"]}
SECRET = {
    "type": ["string", "integer", "object"],
    "properties": {"env": TEXT, "file": TEXT},
    "additionalProperties": False,
    "minProperties": 1,
    "maxProperties": 1,
}
_DURATION = {"type": ["number", "string"], "minimum": 0, "pattern": DURATION_PATTERN}
_SIZE = {"type": ["integer", "string"], "minimum": 1, "pattern": SIZE_PATTERN}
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


def parse_size(value: object) -> int:
    if isinstance(value, str) and (match := re.fullmatch(SIZE_PATTERN, value)):
        value = int(Decimal(match[1]) * _BYTES[f"{match[2] or ''}B".upper()])
    if isinstance(value, bool) or not isinstance(value, int):
        raise ValueError(f'{value!r} is not a size; write bytes, or "500KB", "32MB", "1.5GB"')
    if not 1 <= value <= MAX_BYTES:
        raise ValueError(f"a size is from 1 byte to {format_size(MAX_BYTES)}")
    return value


def format_size(size: int) -> str:
    return next(f"{size // each}{unit}" for unit, each in _BYTES.items() if size % each == 0)


def _period(value: object) -> float:
    if seconds := parse_duration(value):
        return seconds
    raise ValueError("must be longer than 0")


def _revisit(value: Any) -> Any:
    if value in _REVISITS:
        return value
    try:
        return parse_duration(value)
    except ValueError:
        raise ValueError('must be "auto", "always", "never" or a duration such as "7d"') from None


def _write_revisit(value: str | float) -> str | float:
    return value if isinstance(value, str) else format_duration(value)


def _timezone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        advice = suggest(name, sorted(available_timezones()))
        if not advice.endswith("?"):
            advice = '; write a name such as "Asia/Shanghai" or "UTC"'
        raise ValueError(f"unknown time zone {name!r}{advice}") from None


def readable_file(text: str, base_dir: Path) -> Path:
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


def as_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(name): as_json(member) for name, member in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(member) for member in value]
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
    return list(map(member, value)) if isinstance(value, list | tuple) else as_json(value)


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
Duration: TypeAlias = Annotated[float, Parsed(parse_duration, _DURATION, format_duration)]
Period: TypeAlias = Annotated[float, Parsed(_period, _DURATION, format_duration)]
Size: TypeAlias = Annotated[int, Parsed(parse_size, _SIZE, format_size)]
Revisit: TypeAlias = Annotated[
    Literal["auto", "always", "never"] | float,
    Parsed(_revisit, {"anyOf": [{"enum": _REVISITS}, _DURATION]}, _write_revisit),
]
Timetable: TypeAlias = Annotated[Schedule, Parsed(parse_schedule, TEXT, str)]
Timezone: TypeAlias = Annotated[str, Parsed(_timezone, TEXT)]
AnyPath: TypeAlias = Annotated[
    Path, Parsed(lambda text, base: absolute(_line(text), base), TEXT, str, with_base_dir=True)
]
ReadableFile: TypeAlias = Annotated[Path, Parsed(readable_file, TEXT, str, with_base_dir=True)]
Program: TypeAlias = Annotated[str, Parsed(_program, TEXT, with_base_dir=True)]
Reference: TypeAlias = Annotated[str, Parsed(_reference, TEXT)]
Json: TypeAlias = Annotated[Any, Parsed(as_json, {})]
JsonBody: TypeAlias = Annotated[Any, Parsed(_json_body, {}, shown, with_base_dir=True)]
SecretText: TypeAlias = Annotated[Secret, Parsed(read_secret, SECRET, shown, with_base_dir=True)]
Option: TypeAlias = Annotated[Any, Parsed(_option, {}, shown, with_base_dir=True)]


_PLACEHOLDER = re.compile(r"\{\{|\}\}|\{([^{}]*)\}")


def _css(text: str) -> str:
    from crawld.selector import check_css

    try:
        check_css(text)
    except ValueError as error:
        looks_like_xpath = text.startswith(("/", "./", "(/"))
        raise ValueError(f"{error}{'; for XPath, write xpath = ...' * looks_like_xpath}") from None
    return text


def _xpath(text: str) -> str:
    from crawld.selector import check_xpath

    check_xpath(text)
    return text


def _date_format(text: str) -> str:
    try:
        datetime.strptime("", text)
    except (ValueError, re.error) as error:
        if "%" not in text or "does not match" not in str(error):
            raise ValueError(f'{text!r} is not a strptime format such as "%d.%m.%Y"') from None
    return text


def _locale(text: str) -> str:
    import babel

    try:
        babel.Locale.parse(re.split("[-_]", text)[0])
    except (babel.UnknownLocaleError, ValueError):
        raise ValueError(f'unknown locale {text!r}; write one such as "zh" or "en-GB"') from None
    return text


def _regex(text: str) -> re.Pattern[str]:
    if "\b" in text:
        raise ValueError(r"in double quotes, \b is a backspace; put the regex in single quotes")
    try:
        return re.compile(text)
    except (re.error, RecursionError, OverflowError) as error:
        raise ValueError(f"{text!r} is not a valid regex: {error}") from None


def _jmespath(text: str) -> str:
    import jmespath
    from jmespath.functions import Functions

    try:
        calls = list(_calls(jmespath.compile(text).parsed))
    except (ValueError, RecursionError) as error:
        cause = str(error).splitlines()[0].removesuffix(":").removesuffix(", for expression")
        advice = "; leave out the leading '$.'" if text.startswith("$") else ""
        if not advice and re.search(r"[^\x00-\x7f]|[@-]\w", text):
            advice = """; a name with other than a-z, 0-9 and _ needs quotes, as in '"@type"'"""
        raise ValueError(f"{text!r} is not valid JMESPath: {cause}{advice}") from None
    # JMESPath itself finds these only when a page reaches the call.
    known = Functions.FUNCTION_TABLE
    for name in calls:
        if name not in known:
            raise ValueError(f"JMESPath has no function {name!r}{suggest(name, known)}")
    return text


def _calls(node: Any) -> Iterator[str]:
    if isinstance(node, dict):
        if node["type"] == "function_expression":
            yield node["value"]
        for child in node["children"]:
            yield from _calls(child)


def template_names(text: str) -> list[str]:
    """The fields that a template inserts; "" is the value itself."""
    return [match[1] for match in _PLACEHOLDER.finditer(text) if match[1] is not None]


def _template(text: str) -> str:
    if re.search("[{}]", _PLACEHOLDER.sub("", text)):
        raise ValueError(f"{text!r} has an unpaired brace; write {{{{ and }}}} for plain braces")
    return text


def _replacement(value: object) -> tuple[str, str]:
    match value:
        case [str(old), str(new)] if old:
            return old, new
    raise ValueError('must be two texts, ["old", "new"], of which the first is not empty')


Css: TypeAlias = Annotated[str, Parsed(_css, TEXT)]
XPath: TypeAlias = Annotated[str, Parsed(_xpath, TEXT)]
Regex: TypeAlias = Annotated[re.Pattern[str], Parsed(_regex, TEXT, lambda regex: regex.pattern)]
JmesPath: TypeAlias = Annotated[str, Parsed(_jmespath, TEXT)]
Template: TypeAlias = Annotated[str, Parsed(_template, TEXT)]
Replacement: TypeAlias = Annotated[
    tuple[str, str],
    Parsed(_replacement, {"type": "array", "items": TEXT, "minItems": 2, "maxItems": 2}, list),
]
DateFormat: TypeAlias = Annotated[str, Parsed(_date_format, TEXT)]
Locale: TypeAlias = Annotated[str, Parsed(_locale, TEXT)]
