"""The zone after a time: an offset, or a name from the time zone database."""

import re
from datetime import datetime, timedelta, timezone
from functools import lru_cache
from zoneinfo import ZoneInfo

from crawld.extract.locales import territory

# Names that pages use, and that the database lacks.
_PLACES = {
    "America/New_York": "ET|Eastern Time|Eastern",
    "America/Chicago": "CT|Central Time",
    "America/Denver": "MT|Mountain Time",
    "America/Los_Angeles": "PT|Pacific Time",
    "America/Sao_Paulo": "BRT",
    "Asia/Bangkok": "ICT",
    "Asia/Kuala_Lumpur": "MYT",
    "Asia/Manila": "PHT",
    "Asia/Shanghai": "北京时间|北京時間",
    "Asia/Singapore": "SGT",
    "Asia/Tokyo": "日本時間",
    "Europe/Moscow": "МСК|мск|Мск",
}
_ZONES = {name: zone for zone, names in _PLACES.items() for name in names.split("|")}
_SYNONYMS = {"MEZ": "CET", "MESZ": "CEST"}
# Meanings that the database lacks, as it writes these zones as "+03" and the like.
_OTHER_MEANINGS = {
    "AST": [("SA", timedelta(hours=3))],
    "BST": [("BD", timedelta(hours=6))],
    "SST": [("SG", timedelta(hours=8))],
}
# Their PST, CDT and BST are seldom what a page means, so they count only under their own locales.
_ONLY_AT_HOME = ("PH", "CU", "BD")

ZONE = re.compile(
    rf""",?\ ?[(\[]?
    (?: (?P<utc>(?i:UTC|GMT)|UT|Z|z$|غرينتش) \b (?!\ ?[-–−]\d|\ ?\+)
      | (?: (?i:UTC|GMT)\ ?(?=[-–−]\d|\+) | (?=[-+−](?:\d\d:?\d\d|\d\d$)) )
        (?P<sign>[-+−–]) \ ? (?P<hours>\d\d?) (?:[:.]?(?P<minutes>\d\d))? (?![\d:]|\.\d)
      | (?P<place>(?:Africa|America|Asia|Atlantic|Australia|Europe|Indian|Pacific)/[\w/-]+)
      | (?P<name>{"|".join(map(re.escape, _ZONES))}|[A-Z]{{2,4}}T|MSK|WIB|WITA|MEZ|MESZ
          |[ecmp][sd]t$)
        (?![A-Za-z])
    ) [)\]]?""",
    re.VERBOSE,
)


def in_zone(moment: datetime, text: str, locale: str | None) -> datetime:
    """With the zone that `text` begins with; with none if that has several meanings."""
    found = ZONE.match(text)
    offset = _offset(found, moment, locale) if found else None
    return moment if offset is None else moment.replace(tzinfo=timezone(offset))


def _offset(found: re.Match[str], moment: datetime, locale: str | None) -> timedelta | None:
    if found["utc"]:
        return timedelta()
    if found["sign"]:
        hours, minutes = int(found["hours"]), int(found["minutes"] or 0)
        if minutes not in (0, 30, 45) or hours > (14 if found["sign"] == "+" else 12):
            return None
        return timedelta(hours=hours, minutes=minutes) * (1 if found["sign"] == "+" else -1)
    if place := found["place"] or _ZONES.get(found["name"]):
        try:
            zone = ZoneInfo(place)
        except (KeyError, ValueError, OSError):
            return None
        # As the clocks change, a time may come twice, or not at all.
        earlier, later = (zone.utcoffset(moment.replace(fold=fold)) for fold in (0, 1))
        return earlier if earlier == later else None
    name = _SYNONYMS.get(found["name"], found["name"].upper())
    meanings = _abbreviations(moment.year).get(name, []) + _OTHER_MEANINGS.get(name, [])
    home = territory(locale) if locale else None
    offsets = {offset for country, offset in meanings if country == home} or {
        offset for country, offset in meanings if country not in _ONLY_AT_HOME
    }
    return offsets.pop() if len(offsets) == 1 else None


@lru_cache(maxsize=128)
def _abbreviations(year: int) -> dict[str, list[tuple[str, timedelta]]]:
    """The countries that used each abbreviation in a year, with its offset there."""
    meanings: dict[str, set[tuple[str, timedelta]]] = {}
    for country, zone in _zones():
        for month in (1, 7):
            moment = datetime(year, month, 15, tzinfo=zone)
            if (name := moment.tzname() or "").isalpha():
                meanings.setdefault(name, set()).add((country, moment.utcoffset() or timedelta()))
    return {name: list(uses) for name, uses in meanings.items()}


@lru_cache(maxsize=1)
def _zones() -> list[tuple[str, ZoneInfo]]:
    from importlib.resources import files

    table = files("tzdata").joinpath("zoneinfo/zone.tab").read_text(encoding="utf-8")
    rows = [line.split("\t") for line in table.splitlines() if not line.startswith("#")]
    return [(row[0], ZoneInfo(row[2])) for row in rows]
