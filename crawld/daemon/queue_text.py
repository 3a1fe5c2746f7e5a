"""A job's queue as people read it. The command imports this, so it needs no Twisted."""

from typing import Any

from crawld.util.text import counted, printable


def queue_text(queue: dict[str, Any]) -> str:
    """`queue` is what `crawld queue --json` prints."""
    parts = [f"{queue['job']}: {counted(queue['queued'], 'request')} queued"]
    if queue["retrying"]:
        parts.append(f"{queue['retrying']:,} of them waiting for another try")
    if queue["put_off"]:
        parts.append(f"{queue['put_off']:,} left for the next run")
    sections = {
        "Hosts": [f"{count:>9,}  {host}" for host, count in queue["hosts"].items()],
        "Blocked": queue["blocked"],
        "Oldest": list(map(_request_line, queue["oldest"])),
    }
    lines = [", ".join(parts)]
    for heading, members in sections.items():
        lines += [f"{heading}:", *(f"  {member}" for member in members)] if members else []
    return "\n".join(map(printable, lines))


def _request_line(request: dict[str, Any]) -> str:
    method = "" if request["method"] == "GET" else f"{request['method']} "
    notes = [request["kind"], request["priority"] and f"priority {request['priority']}"]
    note = ", ".join(filter(None, notes))
    return f"{method}{request['url']}" + (f"  ({note})" if note else "")
