"""Keeps a cursor true to a destination that records how far it has been fed.

A cursor knows its output only by name. The database behind that name may be a new one, one that was
restored from a dump, or one that another cursor has been feeding. Its receipt then decides.
"""

import zlib
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import NamedTuple

from crawld.outputs.cursor import Cursor
from crawld.outputs.runs import RunHistory


class Receipt(NamedTuple):
    """A destination's record of the last batch that it has had of a job."""

    key: str
    output: str  # the name of the cursor that sent it
    place: dict[str, int]  # as `place_of` gave it
    has_ours: bool  # the last batch of the cursor that asks has arrived there too


async def place_of(cursor: Cursor, lines: bytes, runs: RunHistory) -> dict[str, int]:
    """Where a batch leaves the cursor, which has just read these lines for it."""
    proof = await _proof(cursor.run, lines, runs)
    return {"run": cursor.run, "end": cursor.offset, "size": len(lines), "proof": proof}


async def follow(
    receipt: Receipt | None,
    cursor: Cursor,
    name: str,
    runs: RunHistory,
    read: Callable[[int, int, int], Awaitable[bytes]],
) -> tuple[Cursor, str | None]:
    """The cursor from which to go on, and what to say of it if the two did not agree."""
    if receipt is None:
        if cursor.last is None:
            return cursor, None
        return Cursor(), "has none of the earlier items, so it gets those of all runs that are kept"
    pending = cursor.batch or cursor.stub
    if receipt.key in (cursor.last, pending and pending.key):
        return cursor, None
    unmoved = replace(cursor, last=receipt.key)
    if cursor.last is None and receipt.output == name:  # it was deleted, to have all sent again
        return unmoved, None

    run, end, size = (receipt.place[part] for part in ("run", "end", "size"))
    if await runs.is_kept(run):
        lines = await read(run, end - size, size) if size else b""
        if await _proof(run, lines, runs) == receipt.place["proof"]:
            # An empty batch shows only that its run has been begun.
            moved = Cursor(run, end if size else 0, served=run, last=receipt.key)
            moved.head = zlib.crc32(await read(run, 0, 1))
            return moved, f"was last fed in run {run}, and goes on from there"
    elif run < runs.latest.number and not receipt.has_ours:
        message = f"was last fed in run {run}, which has been removed; it gets the runs still kept"
        return Cursor(run + 1, last=receipt.key), message
    return unmoved, (
        f"has items, up to run {run}, that are not in the job's state, as after `crawld restore`; "
        "it gets them again as their pages are crawled"
    )


async def _proof(run: int, lines: bytes, runs: RunHistory) -> int:
    """Tells these lines from others in their place: a job that is restored writes them anew."""
    return zlib.crc32(lines) if lines else int((await runs.state(run)).started)
