"""What can be typed at the console, and in which process each line runs."""

import ast
from collections.abc import Callable, Coroutine
from contextlib import suppress
from itertools import count
from typing import Any

from twisted.internet.defer import Deferred

from crawld.config.document import listed
from crawld.config.placeholders import as_text
from crawld.daemon.commands import ACTIONS, Commands
from crawld.daemon.job import ManagedJob
from crawld.daemon.job_states import Event
from crawld.daemon.queue_text import queue_text
from crawld.daemon.run_handle import RunHandle
from crawld.daemon.table import job_table
from crawld.exceptions import CrawldError
from crawld.stats import Stats
from crawld.worker.repl import PARTS, Help, Missing, Repl, Text, outline

HELP = """\
jobs()                          the jobs, and how they are doing
est(job)                        engine status, with what each busy host waits for
use(job)                        select a job; a `job` that is left out is the selected one
use(daemon)                     run Python in the supervisor, and not in a job's worker
start(job, args=, fresh=)       begin a run, or continue a stopped one; args={"city": "wuhan"}
pause(job), resume(job)         start no more transfers; go on
stop(job)                       close the run and keep its queue
cancel(job)                     end the run and drop its queue
tune(job, delay=, per_host=, concurrency=)
add(job, url)                   queue a URL
block(job, regex)               drop the URLs that match, until the run ends
unblock(job, regex)             take that back
wake(job, host)                 end the rest of a host, or of all the job's hosts
queue(job, limit=), logs(job, lines=)
                                what is queued; the end of crawl.log
reload(), shutdown()            read the config directory again; stop the daemon
engine, crawler, spider, stats, settings, extensions
                                the selected job's, as in stats.get_stats()
p(value), prefs()               pretty-print; count live requests and responses
help(value), exit()             describe a Python value; leave (or Ctrl-D)

A job is a name in quotes, or a glob such as "news-*". Anything else is Python."""

_VERBS = (
    *("jobs", "est", "use", "queue", "logs", "start"),
    *("tune", "add", "block", "unblock", "wake", "reload", "shutdown"),
)
_numbers = count(1)


class Shell:
    """One session's prompt.

    Python runs in the selected job's worker, where `engine` and `spider` are. A line that is one
    verb with plain arguments runs here, so it works while that worker is stuck.
    """

    def __init__(self, commands: Commands, daemon: object, write: Callable[[str], object]) -> None:
        self.number = next(_numbers)
        self._commands = commands
        self._daemon = daemon
        self._write = write
        self._repl = Repl(write)
        self._selected: object = None  # a job's name, the daemon, or None for the only open run
        self._run: RunHandle | None = None  # where the statement that is being typed runs
        self._is_unfinished = False

    async def enter(self, line: str) -> bool:
        """Runs a line and waits for its results. True if the statement needs more lines."""
        is_continued, self._is_unfinished = self._is_unfinished, False
        try:
            if not is_continued:
                self._run = None if self._runs_here(line) else await self._selected_run()
            if self._run is None:
                self._is_unfinished = await self._repl.enter(line, self._names())
            else:
                if silence := self._run.silence:
                    self._write(f"Waiting for its worker: {silence}. Ctrl-C ends the wait.\n")
                self._is_unfinished = await self._run.enter(self, line)
        except CrawldError as error:
            self._write(f"{error}\n")
        return self._is_unfinished

    def reset(self) -> None:
        """Drops a statement that is half typed."""
        self._is_unfinished = False
        self._repl.reset()
        if self._run:
            self._run.reset_console(self.number, forget=False)

    def close(self) -> None:
        for job in self._commands.targets.registry.listed():
            if job.runner.handle:
                job.runner.handle.reset_console(self.number, forget=True)

    # For the run that executes its Python

    def write(self, text: str) -> None:
        self._write(text)

    def daemon(self) -> object:
        return self._daemon

    def verbs(self) -> dict[str, Callable[..., Any]]:
        actions = {str(action): self._action(action) for action in ACTIONS}
        return {"help": Help(HELP), **actions, **{name: getattr(self, name) for name in _VERBS}}

    # The verbs

    def jobs(self, job: str = "*") -> Text:
        """A table of the jobs."""
        return Text(job_table(self._commands.status(None if job == "*" else job)))

    def est(self, job: str | None = None) -> Deferred[Text]:
        """Engine status, with what each busy host waits for."""
        described = Deferred.fromCoroutine(self._commands.reports.est(self._pattern(job)))
        return described.addCallback(outline)

    def use(self, job: object = None) -> Text:
        """Selects a job or the daemon, or goes back to the only job that has an open run."""
        if job is self._daemon:
            self._selected = job
            return Text("using the daemon")
        self._selected = None if job is None else self._commands.targets.one(job).name
        return Text(f"using {self._current().name}")

    def queue(self, job: str | None = None, limit: int = 20) -> Deferred[Text]:
        """What is queued: the largest hosts, and the oldest requests."""
        queue = Deferred.fromCoroutine(self._commands.reports.queue(self._pattern(job), limit))
        return queue.addCallback(lambda summary: Text(queue_text(summary)))

    def logs(self, job: str | None = None, lines: int = 20) -> Deferred[Text]:
        """The last lines of crawl.log."""
        return _lines(self._commands.reports.logs(self._pattern(job), lines))

    def start(
        self, job: str | None = None, args: dict[str, Any] | None = None, fresh: bool = False
    ) -> Deferred[Text]:
        """As `crawld start JOB`. `args` overrides arguments, as -a does."""
        args = {} if args is None else args
        if not isinstance(args, dict) or any(value in ([], None) for value in args.values()):
            raise CrawldError(f'args gives values, as in {{"city": "wuhan"}}, not {args!r}')
        pairs = [f"{name}={as_text(one)}" for name, value in args.items() for one in listed(value)]
        return _lines(self._commands.actions.start(self._pattern(job), pairs, fresh))

    def tune(self, job: str | None = None, **limits: Any) -> Deferred[Text]:
        """Sets delay, per_host or concurrency, until the run ends."""
        return _lines(self._commands.steering.tune(self._pattern(job), **limits))

    def add(
        self, job: str | None = None, url: str | None = None, kind: str | None = None
    ) -> Deferred[Text]:
        """Queues a URL. It gets the job's first page kind, unless another is named."""
        if url is None:
            job, url = None, job
        return _lines(self._commands.steering.add(self._pattern(job), url, kind))

    def block(self, job: str | None = None, regex: str | None = None) -> Deferred[Text]:
        """Drops the URLs that match, until the run ends."""
        if regex is None:
            job, regex = None, job
        return _lines(self._commands.steering.block(self._pattern(job), regex))

    def unblock(self, job: str | None = None, regex: str | None = None) -> Deferred[Text]:
        """Takes back a `block` of the same regex."""
        if regex is None:
            job, regex = None, job
        return _lines(self._commands.steering.unblock(self._pattern(job), regex))

    def wake(self, job: str | None = None, host: str | None = None) -> Deferred[Text]:
        """Ends the rest of a host, or of all the job's hosts."""
        return _lines(self._commands.steering.wake(self._pattern(job), host))

    def reload(self) -> Deferred[Text]:
        """Reads crawld.toml and every job file again."""
        return _lines(self._commands.reload())

    def shutdown(self) -> Text:
        """Stops the daemon. Running jobs continue when it next starts."""
        return Text("\n".join(self._commands.shutdown()))

    def _action(self, action: Event) -> Callable[..., Deferred[Text]]:
        def act(job: str | None = None) -> Deferred[Text]:
            return _lines(self._commands.actions.act(action, self._pattern(job)))

        act.__name__ = act.__qualname__ = action
        act.__doc__ = f"As `crawld {action} JOB`."
        return act

    def _pattern(self, job: str | None) -> str:
        return self._current().name if job is None else job

    def _current(self) -> ManagedJob:
        if isinstance(self._selected, str):
            return self._commands.targets.one(self._selected)
        jobs = self._commands.targets.registry.listed()
        candidates = [job for job in jobs if job.has_open_run] or jobs
        if len(candidates) == 1 and self._selected is None:
            return candidates[0]
        if not candidates:
            raise CrawldError("there are no jobs")
        raise CrawldError(f"which job? Select one, as in use({candidates[0].name!r})")

    async def _selected_run(self) -> RunHandle | None:
        with suppress(CrawldError):
            return await self._current().runner.reach()
        return None

    def _runs_here(self, line: str) -> bool:
        """Whether the line is blank, `help`, or one verb with plain arguments."""
        verbs = {*self.verbs(), "exit", "quit"}
        if line.strip() in ("", "help"):
            return True
        try:
            call = ast.parse(line, mode="eval").body
            if not isinstance(call, ast.Call) or ast.unparse(call.func) not in verbs:
                return False
            for argument in [*call.args, *(keyword.value for keyword in call.keywords)]:
                if ast.unparse(argument) not in {*verbs, "daemon"}:
                    ast.literal_eval(argument)
        except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
            return False
        return True

    def _names(self) -> dict[str, Any]:
        """For Python that runs in the supervisor."""
        names: dict[str, Any] = {"daemon": self._daemon, **self.verbs()}
        try:
            job = self._current()
        except CrawldError as error:
            return names | dict.fromkeys(("crawler", *PARTS), Missing(str(error)))
        names |= dict.fromkeys(("crawler", *PARTS), Missing(f"{job.name} has no open run"))
        if job.definition:
            names["settings"] = job.definition
        if job.run:
            names["stats"] = Stats()
            names["stats"].get_stats().update(job.run.stats)
        return names


def _lines(command: Coroutine[Any, Any, list[str]]) -> Deferred[Text]:
    return Deferred.fromCoroutine(command).addCallback(lambda lines: Text("\n".join(lines)))
