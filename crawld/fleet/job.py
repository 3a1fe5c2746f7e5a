"""A job whose memo and runs are the fleet's: what any daemon is told, all of them do."""

from __future__ import annotations

import hashlib
import logging
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from typing import TYPE_CHECKING

from twisted.internet.defer import Deferred, TimeoutError

from crawld.crawler import Crawler, source_hash
from crawld.daemon import job_states
from crawld.daemon.job import ManagedJob
from crawld.daemon.memo import SavedJobState
from crawld.daemon.timetable import Timetable
from crawld.engine.runtime import Runtime
from crawld.exceptions import ConfigError, StoreError
from crawld.fleet.amendments import amended
from crawld.fleet.crawler import fleet_crawler
from crawld.fleet.node import Node, NodeIdentity
from crawld.fleet.outputs import FleetArchive
from crawld.fleet.postgres.orders import Attendee, SharedJobState, Standing
from crawld.fleet.run import FleetRun
from crawld.outputs.delivery import PROBLEMS, catch_up

if TYPE_CHECKING:
    from crawld.config import Job
    from crawld.daemon.supervisor import Daemon
    from crawld.daemon.table import Status
    from crawld.fleet.link import Link
    from crawld.store.records import Run

log = logging.getLogger("crawld.daemon")

# How long the database may take to say what the fleet's orders are, before it counts as away.
ANSWER_SECONDS = 8
NO_ANSWER = "the fleet's database has not answered"


class FleetJob(ManagedJob):
    def __init__(self, name: str, daemon: Daemon, link: Link) -> None:
        super().__init__(name, daemon)
        self.address = link.address
        self._link = link
        self._agreed: SharedJobState | None = (
            None  # as last heard; None until the database has answered
        )
        self._cancelled = 0
        self._digest = ""
        self._nodes: list[Attendee] = []
        self._dissenters: list[str] = []
        self._mark: str | None = None  # of the last roll call that it acted on
        self._said: tuple[str, str] | None = None  # its digest and state, as the fleet has them

    @property
    def shown_state(self) -> str:
        shown = super().shown_state
        is_cut_off = self._agreed is None or self.trouble is not None
        may_act = shown not in ("invalid", "disabled") and self.state not in job_states.HELD
        return "waiting" if is_cut_off and may_act else shown

    def build_crawler(self, definition: Job) -> Crawler:
        runtime = Runtime(self._daemon.reactor, is_shared=True)
        identity = NodeIdentity(self._link.address, self._link.name)
        crawler = fleet_crawler(definition, runtime, self.directory, identity)
        assert runtime.leases
        join = partial(self._daemon.broker.accept_local, runtime.leases, self._link.host_leases)
        crawler.signals.connect(lambda: join(), "engine_started")
        crawler.signals.connect(runtime.leases.close, "engine_stopped")
        return crawler

    async def recall(self) -> None:
        """Nothing: the daemon starts without waiting for the database."""

    async def recall_run(self) -> None:
        self.run = self.run and replace(self.run, ended=None)  # until the fleet says that it has

    async def refresh(self) -> None:
        saved: Deferred[None] = Deferred()
        Deferred.fromCoroutine(self.save()).addBoth(saved.callback)
        try:
            await saved.addTimeout(ANSWER_SECONDS, self._daemon.reactor)
        except TimeoutError:
            raise StoreError(NO_ANSWER) from None
        if self.unsaved:
            raise StoreError(self.unsaved)

    def define(self, definition: Job | ConfigError) -> None:
        super().define(definition)
        if self.definition is definition:
            self._digest = _digest_of(definition)
        self.look_at_disk()

    def remove(self) -> None:
        super().remove()
        self.look_at_disk()

    def look_at_disk(self) -> None:
        if self._link.silence > ANSWER_SECONDS:
            self.unsaved = self.unsaved or NO_ANSWER
        is_busy = self.crawler or self._has_work or self._is_leaving
        if not is_busy and self._agreed in (None, self._orders):
            self._link.roll.include(self)
        elif not self._saving.locked:
            Deferred.fromCoroutine(self.save())
        self.announce()

    def roll_called(self, mark: str | None) -> None:
        is_current = self._said == (self._digest, self.shown_state) and not self.unsaved
        if not (mark and mark == self._mark and is_current) and not self._saving.locked:
            self._mark = mark or self._mark
            Deferred.fromCoroutine(self.save())

    def roll_missed(self, error: StoreError) -> None:
        self.unsaved = str(error)
        self.announce()

    def command(self, action: job_states.Event, reason: str = "") -> None:
        if action == "cancel" and self.unfinished:
            self._cancelled = self._run_number
        super().command(action, reason and f"{reason}, on node {self._link.name}")

    def run_opened(self, run: Run, *, may_be_new: bool) -> None:
        self.run = run  # its number shows every daemon which run is no longer owed

    async def save(self) -> None:
        """Tells the fleet what has changed here, and takes in what has changed elsewhere."""
        async with self._saving:
            try:
                if self._is_leaving and self._agreed in (None, self._orders):
                    with suppress(StoreError):
                        await self._link.leave(self.name)
                    return
                await self._consult()
                while self._orders != self._agreed:
                    await self._consult()
            except StoreError as error:
                self.unsaved = str(error)
            finally:
                self._stored = replace(self.memo)
        self.announce()

    async def deliver_late(self, definition: Job) -> dict[str, str]:
        try:
            node = Node(self._daemon.reactor, NodeIdentity(self._link.address, self._link.name), "")
            await node.join()
        except StoreError:
            return self.late_outputs.problems
        try:
            archive = FleetArchive(
                self.directory, self._link.address, node.lessee.id, self._run_number
            )
            return await catch_up(definition, self._daemon.reactor, self.directory, archive)
        finally:
            await node.leave()

    def status(self) -> Status:
        status = super().status()
        fleet = self.crawler and self.crawler.coordinator
        if isinstance(fleet, FleetRun) and not fleet.is_leader:
            status["outputs"] = fleet.fleet_record.stats.get(PROBLEMS, {})
        status["nodes"] = [
            {
                "name": node.name,
                "state": status["state"] if node.name == self._link.name else node.state,
                "hosts": node.hosts,
                "self": node.name == self._link.name,
                "agrees": node.name == self._link.name or node.definition == self._digest,
            }
            for node in ([] if self.unsaved else self._nodes)
        ]
        return status

    @property
    def _is_leaving(self) -> bool:
        return self.removed or self._daemon.stopping or self.definition is None

    @property
    def _orders(self) -> SharedJobState:
        memo = self.memo
        return SharedJobState(
            memo.held, memo.reason, memo.owed_after, self._cancelled, memo.schedule, memo.last_tick
        )

    def _reason(self) -> str | None:
        if self._agreed is None and not self.trouble:
            return NO_ANSWER
        return super()._reason()

    def _plan(self, definition: Job) -> None:
        if self._agreed is None or not definition.enabled:
            self._timetable = None  # and the others' schedule is left alone
            return
        if self.run is None or self.run.crawl_hash == definition.crawl_hash:
            self.memo.crawl_hash = ""  # so that an edit gets one run, not one for each daemon
        super()._plan(definition)

    async def _consult(self) -> None:
        before, told = self._agreed or SharedJobState(), self._orders
        amend = partial(amended, before=before, after=told) if told != before else None
        known, was_open = self.run, self.runner.is_open
        self._said = self._digest, self.shown_state
        standing = await self._link.consult(self.name, *self._said, amend)
        is_first, self._agreed, self.unsaved = self._agreed is None, standing.orders, None
        self._note_nodes(standing)
        # An answer may be older than what this node's crawler has found out meanwhile.
        if self.run is known and not (was_open or self.runner.is_open):
            self._adopt_run(standing.run)
        # The operator may have said more while the answer was on its way.
        self._adopt_orders(amended(standing.orders, told, self._orders))
        if is_first and self.definition is not None:
            self._plan(self.definition)
        self._keep_step()

    def _note_nodes(self, standing: Standing) -> None:
        self._nodes = standing.nodes
        others = (node for node in standing.nodes if node.name != self._link.name)
        dissenters = [node.name for node in others if node.definition != self._digest]
        if dissenters and dissenters != self._dissenters:
            log.warning("%s is defined differently on %s", self.name, ", ".join(dissenters))
        self._dissenters = dissenters

    def _adopt_run(self, run: Run | None) -> None:
        if run and self.run and run.number > self.run.number and self._is_broken:
            self.runner.expect("resume")  # a new run is worth a new try
        self.run = run

    def _adopt_orders(self, orders: SharedJobState) -> None:
        if orders.cancelled == self._run_number and self.unfinished:
            self.runner.expect("cancel")
            self.fire("cancel")
        held, last_tick, fields = self.memo.held, self.memo.last_tick, asdict(orders)
        self._cancelled = fields.pop("cancelled")
        self.memo = SavedJobState(crawl_hash=self.memo.crawl_hash, **fields)
        if orders.last_tick != last_tick and self._timetable:
            self._timetable = Timetable(self._timetable.next_after, orders.last_tick)
        if orders.held == held:
            return
        if orders.held is None:
            self.runner.expect("resume")
        elif orders.held == "stopped" and self.crawler:
            self.runner.expect("stop")
        self.state, self.since = self.memo.held or "idle", self._daemon.reactor.seconds()

    def _keep_step(self) -> None:
        """Takes the state that the fleet's orders and its latest run call for."""
        has_failed = self.run is not None and self.run.status == "failed"
        if self.runner.error and not (self.crawler or self._has_work or self._is_broken):
            self.runner.expect("resume")  # others have ended the run that this node fell out of
        if self.state in ("idle", "failed", "waiting") and not self.crawler and not self._has_work:
            self.state = "failed" if has_failed or self._is_broken else "idle"
        if self._has_work and self.runnable and not self._is_broken:
            self.fire("due")
        else:
            self.follow_up()

    @property
    def _is_broken(self) -> bool:
        """Something on this node keeps it from crawling, until a command, an edit or a new run."""
        return self.state == "failed" and self.runner.error is not None


def _digest_of(definition: Job) -> str:
    """Of all that should be the same on every node. Secrets and the job's folder need not be."""
    text = definition.model_copy(update={"enabled": True}).to_toml()
    text = text.replace(str(definition.base_dir), "")
    if definition.spider and definition.enabled:
        text += source_hash(definition.load(definition.spider))
    return hashlib.blake2b(text.encode(), digest_size=8).hexdigest()
