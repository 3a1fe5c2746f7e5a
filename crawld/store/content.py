"""A summary of what a page gave, by which a store tells a real change from a site's bad day."""

import zlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import orjson

# What a reading gave. They are bits of one stored number, so that SQL can test them.
ITEMS = 1  # an item with a value that was read from the page
LINKS = 2  # links to pages of another kind
MORE = 4  # links to pages of its own kind
ROWS = 8  # its items are the rows of a list
ANYTHING = ITEMS | LINKS | MORE | ROWS
EMPTY_LIST = 16  # nothing, and it says so: a well-formed list with no members
BLANK = 32  # nothing of what its kind is for
THIN = 64  # one item, with values in no more than half of its fields
# How it compares with the last reading that was believed. The store sets these.
EMPTIED = 128  # a field has lost its value
REPLACED = 256  # no field has the value that it had
SUSPECT = 512  # it is likelier a maintenance page, a captcha or a redesign than a change
# A reading sets this one too.
FILTERED = 1024  # `where` has dropped items or links, so what it lacks may be meant to be gone

NO_VALUE: tuple[object, ...] = (None, "", [])
UNFILTERED_KEY = "_unfiltered"  # in the `filled` of a page's record
_LINKS_KEY = "_links"
_LEAST_ROWS = 3
_VALUES_AT_ONCE = 32  # all of a large page at once would double the memory that it takes


class Unfiltered(NamedTuple):
    """What a page had before `where` and `keep = false`. Health is judged on this."""

    items: int
    filled: dict[str, int]  # by field, the items that have a value
    links: int  # those that `where` dropped, each of which might have led to an item


class Content(NamedTuple):
    """`digest` is JSON: a checksum for each field. It is 0 for a field that is empty, and negative
    for one that has a value in every row of a list."""

    gave: int
    digest: str | None = None
    body: int | None = None  # a checksum of the response
    unfiltered: Unfiltered | None = None


def summarize(
    items: Sequence[Mapping[str, Any]], gave: int, links: Iterable[str] | None, body: bytes
) -> Content:
    """`items` hold only values that were read from the page, with None for those that were not.

    Checksums cost time, so a page that looks ordinary gets them only if `links` is given.
    """
    if len(items) == 1 and not gave & ROWS:
        values = list(items[0].values())
        filled = len(values) - values.count(None)
        gave |= BLANK if not filled else ITEMS | THIN if 2 * filled <= len(values) else ITEMS
    elif any(value is not None for item in items for value in item.values()):
        gave |= ITEMS | ROWS
    elif items:
        gave = gave & ~ROWS | BLANK
    if links is None and not gave & (THIN | BLANK):
        return Content(gave)
    names = {name: None for item in items for name in item}
    sums = {name: _checksum([item.get(name) for item in items]) for name in names}
    if len(items) >= _LEAST_ROWS:
        sums |= {
            name: -sums[name] for name in names if all(one.get(name) is not None for one in items)
        }
    if gave & BLANK:
        body = body.translate(None, b"0123456789")  # such as its page number, or the time
    if links is not None and not is_one_item(gave):
        sums[_LINKS_KEY] = _checksum(list(links))
    return Content(gave, orjson.dumps(sums).decode(), zlib.crc32(body))


def is_one_item(gave: int) -> bool:
    return gave & (ITEMS | ROWS) == ITEMS


def has_lost_its_point(had: int, gave: int) -> bool:
    """Whether a page that gave items or links now does not, and does not say why."""
    if gave & (ITEMS | EMPTY_LIST):
        return False
    return bool(had & ~gave & (ITEMS | LINKS) or (had and not gave & ANYTHING))


def compare(believed: str, content: Content) -> int:
    """EMPTIED, REPLACED and SUSPECT, as far as the two readings alone can show them."""
    before, now = orjson.loads(believed), orjson.loads(content.digest or "{}")
    pairs = [(old, now[name]) for name, old in before.items() if old and name in now]
    if not is_one_item(content.gave):
        before.pop(_LINKS_KEY, None)
        lost = [old for name, old in before.items() if old and now.get(name) == 0]
        return EMPTIED * bool(lost) | SUSPECT * any(old < 0 for old in lost)
    emptied = any(not new for _, new in pairs)
    replaced = bool(pairs) and all(old != new for old, new in pairs)
    return EMPTIED * emptied | REPLACED * replaced | SUSPECT * (emptied and replaced)


def digest_from_counts(filled: str, content: Content) -> str:
    """For a page whose last reading has no digest: its fields count as unchanged, unless empty."""
    counts, now = orjson.loads(filled), orjson.loads(content.digest or "{}")
    return orjson.dumps({name: now[name] or 1 for name in now if counts.get(name)}).decode()


def _checksum(values: list[Any]) -> int:
    if all(value is None for value in values):
        return 0
    total = 0
    with suppress(TypeError):  # such an item is refused when it is stored, with the reason
        for start in range(0, len(values), _VALUES_AT_ONCE):
            some = values[start : start + _VALUES_AT_ONCE]
            total = zlib.crc32(orjson.dumps(some, str, orjson.OPT_NON_STR_KEYS), total)
    return total or 1
