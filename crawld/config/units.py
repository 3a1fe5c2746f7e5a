"""Durations and sizes, as people write them."""

import re
from decimal import Decimal

MAX_SECONDS = 36500 * 86400
MAX_BYTES = 1 << 50

_MILLISECONDS = {"w": 604_800_000, "d": 86_400_000, "h": 3_600_000, "m": 60_000, "s": 1000, "ms": 1}
_BYTES = {"TB": 1 << 40, "GB": 1 << 30, "MB": 1 << 20, "KB": 1 << 10, "B": 1}
_NUMBER = r"[0-9]{1,20}(?:\.[0-9]{1,20})?"
_PART = rf"({_NUMBER}) *(ms|[wdhms]) *"

DURATION_PATTERN = rf"^ *(?:{_NUMBER} *|(?:{_PART})+)$"
SIZE_PATTERN = rf"^ *({_NUMBER}) *(?:([KkMmGgTt])[Ii]?)?[Bb]? *$"


def parse_duration(value: object) -> float:
    if isinstance(value, str) and re.fullmatch(DURATION_PATTERN, value):
        parts = re.findall(_PART, value) or [(value.strip(), "s")]
        value = float(sum(Decimal(count) * _MILLISECONDS[unit] for count, unit in parts) / 1000)
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise ValueError(
            f'{value!r} is not a duration; write seconds, or "250ms", "90s", "15m", "1h30m", "7d"'
        )
    if not 0 <= value <= MAX_SECONDS:
        raise ValueError(f"a duration is from 0 to {format_duration(MAX_SECONDS)}")
    return float(value)


def format_duration(seconds: float) -> str | float:
    """The short way to write a duration; the number itself if that would round it."""
    rest = round(seconds * 1000)
    if rest / 1000 != seconds:
        return seconds
    text = ""
    for unit in ("d", "h", "m", "s", "ms"):
        count, rest = divmod(rest, _MILLISECONDS[unit])
        text += f"{count}{unit}" if count else ""
    return text or "0s"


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
