"""A run in this process, behind the commands and the status that a supervisor knows it by."""

import logging
import re
from dataclasses import replace
from typing import Any, cast

from crawld import signals
from crawld.crawler import Crawler
from crawld.exceptions import CrawldError, IgnoreRequest, describe
from crawld.http.request import Request
from crawld.http.url_patterns import found_in
from crawld.middleware.scope import Scope
from crawld.stats import as_data
from crawld.store.interface import RETRY_AFTER_SHELF
from crawld.store.records import Notes, Run
from crawld.worker.protocol import ConsoleSession, RunListener, RunStatus
from crawld.worker.repl import Repl, run_names
from crawld.worker.speed import SpeedMeter

log = logging.getLogger("crawld.daemon")


class LocalRun:
    """Drives one Crawler. It is the `RunHandle` of an embedded daemon, and the core of a worker."""

    usage = silence = None  # it has no process of its own

    def __init__(self, crawler: Crawler, listener: RunListener, paused_for: str | None) -> None:
        self.crawler = crawler
        self._engine, self._internals = crawler.engine, crawler.internals
        self._listener = listener
        self._is_open = False
        self._is_paused = False  # as the supervisor has it
        self._repls: dict[int, Repl] = {}
        self._meter = SpeedMeter(crawler)
        crawler.signals.connect(self._opened, signals.engine_started)
        crawler.signals.connect(self._pause_changed, signals.engine_paused)
        crawler.signals.connect(self._pause_changed, signals.engine_resumed)
        self.pause(paused_for)

    async def crawl(self) -> None:
        try:
            run = await self.crawler.crawl()
        except CrawldError as error:
            self._listener.run_broke(error)
        except Exception as error:
            log.exception("%s: its run broke off", self.crawler.settings.name)
            self._listener.run_broke(CrawldError(describe(error)))
        else:
            self._listener.run_closed(_copy(run))

    @property
    def status(self) -> RunStatus | None:
        if not self._is_open:
            return None
        crawler, engine = self.crawler, self._engine
        health = crawler.extensions.get("health")
        return RunStatus(
            stats=as_data(crawler.stats.get_stats()),
            is_crawling=engine.running,
            queued=len(engine.scheduler),
            trouble=self._internals.trouble,
            slowed_by=self._internals.slowed_by(),
            problems=health.live_problems() if health else [],
            outputs=self._outputs_behind(),
            is_endless=bool(health and health.is_endless),
            rests_for=self._internals.rests_for,
            speed=self._meter.speed,
        )

    def pause(self, reason: str | None) -> None:
        """None lets it go on."""
        self._is_paused = reason is not None
        if reason is None:
            self._engine.unpause()
        else:
            self._engine.pause(reason)

    def stop(self, reason: str) -> None:
        self._engine.stop(reason)

    def send_signal(self, signal: str, arguments: dict[str, Any]) -> None:
        if signal == signals.memusage_warning_reached:
            self.crawler.stats.set_value("memusage/warning_reached", 1)
        self.crawler.signals.send(signal, **arguments)

    async def call(self, command: str, **arguments: Any) -> Any:
        """Runs one of the `do_` methods below."""
        return await getattr(self, f"do_{command}")(**arguments)

    async def enter(self, session: ConsoleSession, line: str) -> bool:
        """Runs a line of Python. True if the statement needs more lines."""
        if session.number not in self._repls:
            self._repls[session.number] = Repl(session.write)
        names = {"daemon": session.daemon(), **session.verbs(), **run_names(self.crawler)}
        self.crawler.signals.send(signals.update_telnet_vars, telnet_vars=names)
        return await self._repls[session.number].enter(line, names)

    def reset_console(self, number: int, *, forget: bool) -> None:
        """Drops a statement that is half typed, or all that the session has defined."""
        if forget:
            self._repls.pop(number, None)
        elif number in self._repls:
            self._repls[number].reset()

    async def do_nothing(self) -> None:
        """Its answer shows that every earlier command has been carried out."""

    async def do_describe(self) -> dict[str, Any]:
        return as_data(dict(self._internals.describe()))

    async def do_tune(self, **limits: Any) -> list[str]:
        """Returns the places where a stricter limit overrules these."""
        self._internals.tune(**limits)
        return self._internals.unmet_limits(limits)

    async def do_add(self, url: str, kind: str | None = None) -> list[str]:
        """Returns why the page will not be fetched after all, if so."""
        job = self.crawler.settings
        if kind is not None and kind not in job.pages:
            raise CrawldError(f"{job.name} has no page kind {kind!r}")
        try:
            request = Request(url, kind=kind or next(iter(job.pages), None))
        except ValueError as error:
            raise CrawldError(str(error)) from None
        await self._check_wanted(request)
        queued: list[Request] = []

        def note(request: Request) -> None:
            queued.append(request)

        self.crawler.signals.connect(note, signals.request_scheduled)
        try:
            self._engine.crawl(request)
            await self._internals.commit()
        finally:
            self.crawler.signals.disconnect(note, signals.request_scheduled)
        if any(one is request for one in queued):
            return []
        return ["it is queued already or has been seen, so that changes nothing"]

    async def _check_wanted(self, request: Request) -> None:
        """Refuses now what would be dropped without a word when its turn came."""
        job = self.crawler.settings
        for regex in self.crawler.run.notes.get("blocked", []):
            if found_in(re.compile(regex), request.url):
                raise CrawldError(f"{job.name}: not added, since the run blocks {regex}")
        if job.scrapy or job.middlewares:  # which may replace the scope, or rewrite the URL
            return
        try:
            if checking := Scope(self.crawler).process_request(request):
                await checking
        except IgnoreRequest as refusal:
            raise CrawldError(f"{job.name}: not added: {refusal}") from None

    async def do_block(self, regex: str) -> None:
        self._internals.block(regex)

    async def do_unblock(self, regex: str) -> None:
        self._internals.unblock(regex)

    async def do_commit(self) -> dict[str, Any]:
        """Brings the store up to date, for the supervisor to read. Returns the run's notes."""
        if self._engine.running:
            await self._internals.commit()
        return as_data(dict(self.crawler.run.notes))

    async def do_wake(self, hosts: list[str]) -> None:
        """The supervisor has ended these hosts' rests in the store."""
        for name in hosts:
            self._internals.host(name).wake()
            self.crawler.log.info("%s rests no more: the operator has woken it", name)
            self.crawler.shelf(RETRY_AFTER_SHELF).expire(name)

    def _outputs_behind(self) -> dict[str, str]:
        fleet: Any = self.crawler.coordinator
        if self.crawler.settings.fleet and not fleet.is_leader:  # the leader feeds the outputs
            return dict(fleet.fleet_record.stats.get("outputs/problems", {}))
        return dict(getattr(self.crawler.extensions.get("outputs"), "problems", {}))

    def _opened(self) -> None:
        self._is_open = True
        self._listener.run_opened(_copy(self.crawler.run))

    def _pause_changed(self) -> None:
        """Passes on `engine.pause()` and `engine.unpause()`, from the console or a component."""
        if self._engine.paused != self._is_paused:
            self._is_paused = self._engine.paused
            reason = str(self._internals.pause_reason or "")
            self._listener.run_paused(reason if self._is_paused else None)


def _copy(run: Run) -> Run:
    """As plain data: a job's code may have put anything in its stats."""
    reason = run.reason and f"{run.reason}"
    notes = cast(Notes, as_data(dict(run.notes)))
    return replace(run, reason=reason, stats=as_data(run.stats), notes=notes)
