"""When a job is due: cron expressions and fixed intervals."""

from dataclasses import dataclass
from datetime import UTC, datetime
from math import inf
from zoneinfo import ZoneInfo

from crawld.config.units import parse_duration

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
    text: str
    interval: float | None = None  # seconds, for "every ..."

    def next_after(self, timestamp: float, timezone: str | None = None) -> float:
        """The first tick later than a time. With no time zone, cron follows the machine's."""
        if self.interval is not None:
            return timestamp + self.interval
        from cronsim import CronSim
        from tzlocal import get_localzone

        zone = ZoneInfo(timezone) if timezone else get_localzone()
        start = datetime.fromtimestamp(timestamp, zone)
        # In the hour that autumn repeats, cronsim may first offer a tick of the hour's first pass.
        ticks = (tick.timestamp() for tick in CronSim(_NICKNAMES.get(self.text, self.text), start))
        return next((tick for tick in ticks if tick > timestamp), inf)

    def __str__(self) -> str:
        return self.text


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
