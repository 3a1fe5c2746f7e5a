"""Durations, and when a job is due: cron expressions and fixed intervals."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from math import inf
from zoneinfo import ZoneInfo

MAX_SECONDS = 36500 * 86400

_MILLISECONDS = {"w": 604_800_000, "d": 86_400_000, "h": 3_600_000, "m": 60_000, "s": 1000, "ms": 1}
_NUMBER = r"[0-9]{1,20}(?:\.[0-9]{1,20})?"
_PART = rf"({_NUMBER}) *(ms|[wdhms]) *"

DURATION_PATTERN = rf"^ *(?:{_NUMBER} *|(?:{_PART})+)$"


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


_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


@dataclass(frozen=True)
class Schedule:
    """A cron expression or a fixed interval."""

    text: str
    interval: float | None = None  # seconds, for "every ..."

    def next_after(self, timestamp: float, timezone: str | None = None) -> float:
        """The first tick later than a time. With no time zone, cron follows the machine's."""
        if self.interval is not None:
            return timestamp + self.interval
        from cronsim import CronSim

        # With no zone, datetime asks the C library, which is where `date` gets its time too.
        zone = ZoneInfo(timezone) if timezone else None
        cron = _NICKNAMES.get(self.text, self.text)
        is_fixed_time = not any(field.startswith("*") for field in cron.split()[:2])
        now = datetime.fromtimestamp(timestamp, zone).replace(tzinfo=None)
        # In an hour that is repeated, the times that the clock has just shown will come again.
        first, second = _readings(now, zone)
        found = inf
        for tick in CronSim(cron, now - timedelta(seconds=second - first)):
            first, second = _readings(tick, zone)
            if first > second:
                first = second = _end_of_gap(tick, zone)
            if first > timestamp:
                return min(found, first)
            if second > timestamp and not is_fixed_time:
                found = min(found, second)
        return found

    def __str__(self) -> str:
        return self.text


def _readings(shown: datetime, zone: ZoneInfo | None) -> tuple[float, float]:
    """When clocks show a time, by the offsets from before and from after a change of the clocks.

    They are in this order for a time that is repeated, and reversed for one that is skipped.
    """
    first, second = (shown.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1))
    return first, second


def _end_of_gap(skipped: datetime, zone: ZoneInfo | None) -> float:
    while (readings := _readings(skipped, zone))[0] > readings[1]:
        skipped += timedelta(minutes=1)
    return readings[0]


def parse_schedule(text: str) -> Schedule:
    text = " ".join(text.split())
    if text.startswith("every "):
        interval = parse_duration(text.removeprefix("every "))
        if interval < 1:
            raise ValueError("the shortest interval is 1s")
        return Schedule(text, interval)
    if text not in _NICKNAMES:
        _check_cron(text)
    return Schedule(text)


def _check_cron(text: str) -> None:
    from cronsim import CronSim, CronSimError

    if len(text.split()) != 5:
        raise ValueError(
            f"{text!r} is not a schedule; write five cron fields (minute hour day month weekday), "
            f'"every 15m", or one of {", ".join(_NICKNAMES)}'
        )
    try:
        first = next(CronSim(text, datetime.now(UTC)), None)
    except (CronSimError, ValueError) as error:
        raise ValueError(f"{text!r} is not valid cron: {str(error).lower()}") from None
    if first is None:
        raise ValueError(f"{text!r} names a day that never comes")
