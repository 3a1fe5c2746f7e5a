"""The commands that change a run while it goes on: tune, add, block, unblock and wake."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from crawld.config import job_from_dict
from crawld.daemon.commands.targets import Targets, for_each
from crawld.daemon.runner import NO_ANSWER
from crawld.exceptions import ConfigError, CrawldError
from crawld.http.request import Request
from crawld.http.urls import host_of

_HOSTS_NAMED = 10


class Steering:
    """Checks what the operator has typed, and passes it to the runs."""

    def __init__(self, targets: Targets) -> None:
        self._targets = targets

    async def tune(self, pattern: str, **limits: Any) -> list[str]:
        values = _checked_limits(limits)
        changes = ", ".join(f"{name} = {value:g}" for name, value in values.items())
        return await self._change(pattern, "tune", f"{changes}, until this run ends", **values)

    async def add(self, pattern: str, url: object, kind: str | None = None) -> list[str]:
        if not isinstance(url, str) or not url.lower().startswith(("http://", "https://")):
            raise ConfigError(f"expected an http or https URL, not {url!r}")
        details = {"url": url} if kind is None else {"url": url, "kind": str(kind)}
        return await self._change(pattern, "add", f"added {url}", **details)

    async def block(self, pattern: str, regex: object) -> list[str]:
        if not isinstance(regex, str) or not regex:
            raise CrawldError(f"expected a regular expression in quotes, not {regex!r}")
        try:
            re.compile(regex)
        except (re.error, OverflowError, RecursionError) as error:
            raise ConfigError(f"{regex!r} is not a regular expression: {error}") from None
        done = f"blocked {regex}, until this run ends"
        return await self._change(pattern, "block", done, regex=regex)

    async def unblock(self, pattern: str, regex: object) -> list[str]:
        if not isinstance(regex, str):
            raise CrawldError(f"expected a regular expression in quotes, not {regex!r}")
        return await self._change(pattern, "unblock", f"unblocked {regex}", regex=regex)

    async def wake(self, pattern: str, host: object = None) -> list[str]:
        self._targets.require_service()
        name, rests, lines = _host_in(host), self._targets.registry.rests, []
        # All are found first, since the jobs of a glob may share a host.
        resting = await for_each(lambda job: rests.of(job, name), self._targets.matching(pattern))
        for job, hosts in resting.items():
            if not hosts:
                lines.append(f"{job.name}: {f'{name} is not' if name else 'no host is'} resting")
                continue
            named = ", ".join(hosts[:_HOSTS_NAMED])
            named += f" and {len(hosts) - _HOSTS_NAMED:,} more" if hosts[_HOSTS_NAMED:] else ""
            self._targets.log(job, "wake", hosts=named)
            await rests.end(hosts, job)
            job.storage.share_wake(hosts)
            await job.save()
            hint = "" if job.has_work else "; its pages come with the job's next run"
            lines.append(f"{job.name}: woke {named}{hint}")
        return lines

    async def _change(self, pattern: str, command: str, done: str, **details: Any) -> list[str]:
        """Has each matching open run carry out a command, which may answer with reservations."""
        jobs = [
            job
            for job in self._targets.matching(pattern)
            if job.has_open_run and await job.runner.reach()
        ]
        if not jobs:
            raise CrawldError(f"{pattern} has no open run")
        lines = []
        answers = await for_each(lambda job: job.runner.call(command, **details), jobs)
        for job, answer in answers.items():
            self._targets.log(job, command, **details)
            buts = ["it has not answered yet"] if answer is NO_ANSWER else answer or []
            lines.append("; but ".join([f"{job.name}: {done}", *buts]))
        return lines


def _host_in(given: object) -> str | None:
    """The name of a host, which may have been given with a port or as a URL."""
    if given is None:
        return None
    with suppress(ValueError):
        url = given if "://" in str(given) else f"http://{given}/"
        if isinstance(given, str) and (name := host_of(Request(str(url)).url)):
            return name
    raise ConfigError(f"expected a host, such as shop.example, not {given!r}")


def _checked_limits(limits: dict[str, Any]) -> dict[str, Any]:
    """The limits, read as a job file's [http] table would be."""
    if not limits or limits.keys() - {"delay", "per_host", "concurrency"}:
        raise CrawldError("tune takes delay=, per_host= or concurrency=")
    table = {"start": "http://localhost/", "http": limits}
    http = job_from_dict(table, "tune", Path()).http
    return {name: getattr(http, name) for name in limits}
