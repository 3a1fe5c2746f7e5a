"""What can be typed at the console."""

from __future__ import annotations

import builtins
import gc
import pprint
import pydoc
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

from twisted.internet.defer import Deferred

from crawld import signals
from crawld.crawler import Crawler
from crawld.daemon.commands import ACTIONS, Commands
from crawld.daemon.table import job_table
from crawld.exceptions import CrawldError
from crawld.http.request import Request
from crawld.http.response import Response
from crawld.spider.base import Spider
from crawld.stats import Stats

if TYPE_CHECKING:
    from crawld.daemon.job import ManagedJob
    from crawld.daemon.job_states import Event
    from crawld.daemon.supervisor import Daemon

HELP = """\
jobs()                          the jobs, and how they are doing
est(job)                        engine status, with what each busy host waits for
use(job)                        select a job; a `job` that is left out is the selected one
start(job)                      begin a run, or continue a stopped one
pause(job), resume(job)         start no more transfers; go on
stop(job)                       close the run and keep its queue
cancel(job)                     end the run and drop its queue
tune(job, delay=, per_host=, concurrency=)
add(job, url)                   queue a URL
block(job, regex)               drop the URLs that match, until the run ends
reload(), shutdown()            read the config directory again; stop the daemon
engine, crawler, spider, stats, settings, extensions
                                the selected job's, as in stats.get_stats()
p(value), prefs()               pretty-print; count live requests and responses
help(value), exit()             describe a Python value; leave (or Ctrl-D)

A job is a name in quotes, or a glob such as "news-*". Anything else is Python."""

_PARTS = ("engine", "spider", "stats", "settings", "extensions")


class Text(str):
    """A result that the prompt shows as it reads, without quotes."""

    def __repr__(self) -> str:
        return str(self)


class _Help:
    def __repr__(self) -> str:
        return HELP

    def __call__(self, *subject: Any) -> Text:
        # The built-in help() starts a pager or a prompt of its own, on the daemon's terminal.
        return Text(pydoc.plain(pydoc.render_doc(*subject)) if subject else HELP)


class _Missing:
    """Stands where `engine` and its kin would be, to say why they are not."""

    def __init__(self, why: str) -> None:
        self._why = why

    def __repr__(self) -> str:
        return self._why

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(name) if name.startswith("__") else CrawldError(self._why)


class Names:
    """One session's names. They are built-ins to it, so its own variables are never replaced."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._commands = Commands(daemon, source="console")
        self._selected: str | None = None
        self._builtins: dict[str, Any] = {}
        self.namespace: dict[str, Any] = {"__builtins__": self._builtins, "__name__": "__console__"}

    def refresh(self) -> None:
        names: dict[str, Any] = {
            "daemon": self._daemon,
            "help": _Help(),
            "p": pprint.pprint,
            "prefs": prefs,
            **{action: self._action(action) for action in ACTIONS},
            **{
                name: getattr(self, name)
                for name in ("jobs", "est", "use", "tune", "add", "block", "reload", "shutdown")
            },
        }
        self._daemon.signals.send(signals.update_telnet_vars, telnet_vars=names)
        try:
            self._add_parts(self._current(), names)
        except CrawldError as error:
            names |= dict.fromkeys(("crawler", *_PARTS), _Missing(str(error)))
        self._builtins.clear()
        self._builtins.update(vars(builtins) | names)

    def jobs(self, job: str = "*") -> Text:
        """A table of the jobs."""
        return Text(job_table(self._commands.status(None if job == "*" else job)))

    def est(self, job: str | None = None) -> Text:
        """Engine status, with what each busy host waits for."""
        described = self._commands.describe(self._pattern(job))
        return Text("\n".join(_outline(described)))

    def use(self, job: str | None = None) -> Text:
        """Selects a job, or goes back to the only one that has an open run."""
        self._selected = None if job is None else self._commands.one(job).name
        self.refresh()
        return Text(f"using {self._current().name}")

    def tune(self, job: str | None = None, **limits: Any) -> Text:
        """Sets delay, per_host or concurrency, until the run ends."""
        return _lines(self._commands.tune(self._pattern(job), **limits))

    def add(self, job: str | None = None, url: str | None = None, kind: str | None = None) -> Text:
        """Queues a URL. It gets the job's first page kind, unless another is named."""
        if url is None:
            job, url = None, job
        return _lines(self._commands.add(self._pattern(job), url, kind))

    def block(self, job: str | None = None, regex: str | None = None) -> Text:
        """Drops the URLs that match, until the run ends."""
        if regex is None:
            job, regex = None, job
        return _lines(self._commands.block(self._pattern(job), regex))

    def reload(self) -> Deferred[Text]:
        """Reads crawld.toml and every job file again."""
        return Deferred.fromCoroutine(self._commands.reload()).addCallback(_lines)

    def shutdown(self) -> Text:
        """Stops the daemon. Running jobs continue when it next starts."""
        return _lines(self._commands.shutdown())

    def _action(self, action: Event) -> Callable[..., Deferred[Text]]:
        def act(job: str | None = None) -> Deferred[Text]:
            acting = self._commands.act(action, self._pattern(job))
            return Deferred.fromCoroutine(acting).addCallback(_lines)

        act.__name__ = act.__qualname__ = action
        act.__doc__ = f"As `crawld {action} JOB`."
        return act

    def _pattern(self, job: str | None) -> str:
        return self._current().name if job is None else job

    def _current(self) -> ManagedJob:
        if self._selected is not None:
            return self._commands.one(self._selected)
        jobs = self._daemon.registry.listed()
        candidates = [job for job in jobs if job.crawler] or jobs
        if len(candidates) == 1:
            return candidates[0]
        if not candidates:
            raise CrawldError("there are no jobs")
        raise CrawldError(f"which job? Select one, as in use({candidates[0].name!r})")

    def _add_parts(self, job: ManagedJob, names: dict[str, Any]) -> None:
        if crawler := job.crawler:
            names |= {"crawler": crawler} | {part: getattr(crawler, part) for part in _PARTS}
            crawler.signals.send(signals.update_telnet_vars, telnet_vars=names)
            return
        names |= dict.fromkeys(("crawler", *_PARTS), _Missing(f"{job.name} has no open run"))
        if job.definition:
            names["settings"] = job.definition
        if job.run:
            names["stats"] = Stats()
            names["stats"].get_stats().update(job.run.stats)


def prefs() -> Text:
    """How many crawlers, spiders, requests and responses are in memory."""
    live = Counter(map(type, gc.get_objects()))
    tracked = (Crawler, Spider, Request, Response)
    counts = {kind.__name__: count for kind, count in live.items() if issubclass(kind, tracked)}
    return Text("\n".join(_outline({"Live references": counts})))


def _lines(lines: list[str]) -> Text:
    return Text("\n".join(lines))


def _outline(facts: dict[str, Any], indent: str = "") -> list[str]:
    width = max(map(len, facts), default=0)
    lines = []
    for key, value in facts.items():
        if isinstance(value, dict):
            lines += [f"{indent}{key}", *_outline(value, indent + "  ")]
        else:
            lines.append(f"{indent}{key:{width}}  {value}")
    return lines
