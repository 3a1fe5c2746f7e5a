"""The commands that look into a job and change nothing: est, queue and logs."""

from contextlib import suppress
from functools import partial
from typing import Any

from crawld.daemon.commands.targets import Targets, for_each
from crawld.daemon.crawl_log import Piece, find_tail, read_on
from crawld.daemon.memory import megabytes
from crawld.daemon.runner import NO_ANSWER
from crawld.daemon.table import speed_in_words
from crawld.exceptions import ConfigError, CrawldError
from crawld.masking import mask_known
from crawld.store.queue_summary import summarize_queue

MAX_LISTED = 10_000  # of the requests in a queue, or the lines of a log at the console
# The keys of a status that `est` puts into words.
_RAW = ("name", "pages_per_minute", "latency", "seconds_left", "limited_by")


class Reports:
    """Answers with plain data, which the console or the shell then prints."""

    def __init__(self, targets: Targets) -> None:
        self._targets = targets

    async def est(self, pattern: str) -> dict[str, Any]:
        jobs = self._targets.matching(pattern)
        engines = {}
        with suppress(CrawldError):  # a run has closed meanwhile
            running = [job for job in jobs if job.runner.status]
            engines = await for_each(lambda job: job.runner.call("describe"), running)
        described = {}
        for job, status in zip(jobs, self._targets.registry.describe(jobs), strict=True):
            facts = {key: value for key, value in status.items() if value and key not in _RAW}
            if speed := speed_in_words(status):
                facts["speed"] = speed
            if status["limited_by"]:
                facts["limited_by"] = status["limited_by"]["message"]
            if status["pid"]:
                facts |= {"memory": megabytes(status["memory"]), "restarts": status["restarts"]}
            if nodes := status.get("nodes"):
                facts["nodes"] = {node["name"]: node["state"] for node in nodes}
            if job in engines:
                facts["engine"] = "no answer" if engines[job] is NO_ANSWER else engines[job]
            described[job.name] = facts
        return described

    async def queue(self, pattern: str, limit: object = 20) -> dict[str, Any]:
        job, most = self._targets.one(pattern), _count(limit, "requests")
        answer = None
        with suppress(CrawldError):  # it has no open run
            answer = await job.runner.call("commit")
        queue = await job.storage.use_store(lambda store: summarize_queue(store.tables(), most))
        notes = answer if isinstance(answer, dict) else job.run.notes if job.run else {}
        blocked = notes.get("blocked", []) if job.unfinished else []
        return dict(mask_known({"job": job.name, **queue, "blocked": blocked}))

    async def logs(self, pattern: str, lines: object = 20) -> list[str]:
        """The last lines of the job's crawl.log."""
        piece = await self.find_tail(pattern, _count(lines, "lines"))
        found: list[str] = []
        while len(found) < MAX_LISTED and (piece := await self.read_log(pattern, *piece[1:])).text:
            found += piece.text.splitlines()
        return found

    async def find_tail(self, pattern: str, lines: int, run: int | None = None) -> Piece:
        return await self._targets.context.reader.call(
            find_tail, self._targets.one(pattern).directory, lines, run
        )

    async def read_log(
        self, pattern: str, run: int, offset: int, across_runs: bool = False
    ) -> Piece:
        read = partial(
            read_on, self._targets.one(pattern).directory, run, offset, across_runs=across_runs
        )
        return await self._targets.context.reader.call(read)


def _count(value: object, what: str) -> int:
    if type(value) is not int or not 0 <= value <= MAX_LISTED:
        raise ConfigError(f"expected a number of {what} from 0 to {MAX_LISTED:,}, not {value!r}")
    return value
