"""Which cookies to keep when there are too many.

Jars overflow because a site keeps setting cookies under new names. Dropping the oldest would drop
the login first, so the cookies that look like many others go instead.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate

from crawld.download.cookie import Cookie

_PINNED_ALIKE = 4  # enough for a session in chunks; more are left over from earlier logins
_SESSION_NAME = re.compile(r"sess|sid|auth|log(?:in|ged)|token|jwt|[cx]srf|user|remember", re.I)


def keep_within(cookies: Sequence[Cookie], max_size: int, max_count: int) -> list[Cookie]:
    """The most valuable of the cookies that fit. They are given, and returned, oldest first."""
    if len(cookies) <= max_count and sum(cookie.size for cookie in cookies) <= max_size:
        return list(cookies)
    kept: list[int] = []
    for index in _by_value(cookies):
        if cookies[index].size <= max_size and len(kept) < max_count:
            max_size -= cookies[index].size
            kept.append(index)
    return [cookies[index] for index in sorted(kept)]


def _by_value(cookies: Sequence[Cookie]) -> list[int]:
    """Indexes, best first: one cookie from each group of look-alikes, then another, and so on."""
    signs = [bool(one.http_only) + bool(_SESSION_NAME.search(one.name)) for one in cookies]
    groups: dict[object, list[int]] = defaultdict(list)
    for index, one in enumerate(cookies):
        shape = len(one.name), len(one.value).bit_length(), one.expires is None
        groups[shape, one.domain, one.path, one.is_pinned, signs[index]].append(index)
    offsets = [0, *accumulate(one.size for one in cookies)]
    ranks = []
    for *older, newest in groups.values():
        # The oldest comes second, in case it is a session that resembles the rest by chance.
        for place, index in enumerate([newest, *older[:1], *reversed(older[1:])]):
            is_ordinary = not (cookies[index].is_pinned and place < _PINNED_ALIKE)
            # Where none look alike, both ends are kept: a session is among the first to be set,
            # and the site may still want the latest.
            from_an_end = min(offsets[index], offsets[-1] - offsets[index + 1])
            ranks.append((is_ordinary, place, -signs[index], from_an_end, index))
    return [rank[-1] for rank in sorted(ranks)]
