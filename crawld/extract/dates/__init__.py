"""Dates as pages write them, turned into ISO 8601.

The forms that programs write are read here. The modules that read the rest are imported when they
are first needed.
"""

import contextlib
import re
from datetime import datetime, timedelta, timezone
from zoneinfo import ZoneInfo

_LONGEST_IN_FORMAT = 100
_LONGEST = 1000
# Stricter than fromisoformat, which takes "15.30" for 15:00:00.3 and "09:00-17:00" for an offset.
# Years that may be Taiwanese, Persian, Hijri or Buddhist are left out.
_ISO = re.compile(
    r"""(?!0|1[34]|2[4-6]) (?:
        \d{4}-\d\d-\d\d (?P<time> [T ]\d\d:\d\d (?::\d\d(?:[.,]\d+)?)?
            (?: Z | (?:\+|(?<!\ \d\d:\d\d)-) (?:0\d|1[0-4]) (?::?\d\d)? )?
        )?
      | (?:1[5-9]|2[01])\d{6} (?P<compact> T\d{4}(?:\d\d)? (?:Z|[-+]\d\d(?::?\d\d)?)? )?
    )""",
    re.VERBOSE | re.ASCII,
)
_DIGITS_ONLY = re.compile(r"((?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d)([0-2]\d(?:[0-5]\d){0,2})")
_TIMESTAMP = re.compile(r"(\d{9,10})(?:\.\d+)?|(\d{9,10})(?:\d{3}|\d{6}|\d{9})(?:\.0)?")
_DOT_NET = re.compile(r"\\?/Date\((-?\d{1,14})(?:([-+])([01]\d)([0-5]\d))?\)\\?/")
# Unlike a page that says "UTC", a Unix time names no zone, so it is shown in the site's.
_UNIX = timezone(timedelta(0), "Unix time")
_EPOCH = datetime(1970, 1, 1, tzinfo=_UNIX)


def load_languages(locale: str | None) -> None:
    """Spends the half second that the first dates in words would take. It is meant for a thread."""
    from crawld.extract.dates.written import read_written

    with contextlib.suppress(ValueError):
        read_written("5 May 2026", locale, datetime.now())
        read_written("1 day ago", locale, datetime.now())


def to_date(
    value: object, format: str | None = None, locale: str | None = None, zone: str | None = None
) -> str:
    """Such as "2026-01-05"; with a time, "2026-01-05T09:30:00", and any offset.

    `zone` is the site's. It is given to a time that names none, and says which day is "today".
    """
    site_zone = ZoneInfo(zone) if zone else None
    text = str(value).strip()
    if len(text) > (_LONGEST_IN_FORMAT if format else _LONGEST):
        raise ValueError("it is too long for a date; choose a part with re")
    if format or not (found := _machine_written(text)):
        from crawld.extract.dates.written import read_in_format, read_written

        if format:
            found = read_in_format(text, format, locale)
        else:
            unlabelled = re.sub(r"^[^\d:：]{1,40}[:：]\s*", "", text)
            now = datetime.now(site_zone).replace(tzinfo=None)
            found = _machine_written(unlabelled) or read_written(text, locale, now)
    moment, has_time = found
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=site_zone)
    elif site_zone and moment.tzinfo is _UNIX:
        moment = moment.astimezone(site_zone)
    return moment.isoformat(timespec="seconds") if has_time else moment.date().isoformat()


def _machine_written(text: str) -> tuple[datetime, bool] | None:
    if iso := _ISO.fullmatch(text):
        with contextlib.suppress(ValueError):
            return datetime.fromisoformat(text), bool(iso["time"] or iso["compact"])
    if digits := _DIGITS_ONLY.fullmatch(text):
        if len(text) == 10:
            raise ValueError("it could be a Unix time or a date with its hour; give format")
        with contextlib.suppress(ValueError):
            return datetime.fromisoformat(f"{digits[1]}T{digits[2]}"), True
    elif (stamp := _TIMESTAMP.fullmatch(text)) and not re.fullmatch(r"20\d{10}", text):
        return _EPOCH + timedelta(seconds=int(stamp[1] or stamp[2])), True
    if net := _DOT_NET.fullmatch(text):
        offset = timedelta(hours=int(net[3] or 0), minutes=int(net[4] or 0))
        with contextlib.suppress(OverflowError):
            moment = _EPOCH + timedelta(milliseconds=int(net[1]))
            zone = timezone(-offset if net[2] == "-" else offset) if net[2] else _UNIX
            return moment.astimezone(zone), True
    return None
