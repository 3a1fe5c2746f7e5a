"""The Expires attribute, read as in RFC 6265, section 5.1.1: its parts may come in any order."""

import re
from datetime import UTC, datetime

_TOKEN = re.compile(r"[^\t -/;-@\[-`{-~]+")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
# A token gives the first of these that it matches and that is still missing.
_PARTS = {
    "time": re.compile(r"[0-9]{1,2}:[0-9]{1,2}:[0-9]{1,2}(?![0-9])"),
    "day": re.compile(r"[0-9]{1,2}(?![0-9])"),
    "month": re.compile("|".join(_MONTHS)),
    "year": re.compile(r"[0-9]{2,4}(?![0-9])"),
}


def cookie_date(text: str) -> float | None:
    """Seconds since 1970. The time is UTC, whatever zone the text names."""
    found: dict[str, str] = {}
    for token in _TOKEN.findall(text.lower()):
        for name, pattern in _PARTS.items():
            if name not in found and (match := pattern.match(token)):
                found[name] = match[0]
                break
    if len(found) < len(_PARTS):
        return None
    year, month, day = int(found["year"]), _MONTHS.index(found["month"]) + 1, int(found["day"])
    if year < 100:
        year += 1900 if year >= 70 else 2000
    hour, minute, second = map(int, found["time"].split(":"))
    try:
        moment = datetime(year, month, day, hour, minute, second, tzinfo=UTC)
    except ValueError:
        return None
    return moment.timestamp() if year >= 1601 else None
