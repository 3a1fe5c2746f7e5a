"""A job's state when it is the fleet's: what any daemon is told, all of them do."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from twisted.internet.defer import Deferred, DeferredLock, TimeoutError

from crawld.config import Job
from crawld.daemon.context import Context, log
from crawld.daemon.job import ManagedJob
from crawld.daemon.job_states import Event
from crawld.daemon.job_status import NO_ANSWER
from crawld.daemon.saved_state import Answer, SavedJobState, on_own_thread
from crawld.daemon.timetable import Timetable
from crawld.exceptions import StoreError
from crawld.fleet.link import Link
from crawld.fleet.node import NodeIdentity
from crawld.fleet.postgres.maintenance import PostgresMaintenance
from crawld.fleet.postgres.orders import Attendee, SharedJobState, Standing
from crawld.hosts.broker import OuterLeases
from crawld.store.interface import Maintenance
from crawld.store.records import Run
from crawld.worker.protocol import Assignment

# How long the database may take to say how a job stands, before it counts as away.
ANSWER_SECONDS = 8


class FleetStorage:
    """The `JobStorage` of a fleet job. It also brings the job in step with the other nodes."""

    def __init__(
        self,
        job: ManagedJob,
        context: Context,
        link: Link,
        end_rests: Callable[[list[str]], object],
    ) -> None:
        self.name = job.name
        self.address = link.address
        self.outer_leases: OuterLeases | None = link.host_leases
        self.unsaved: str | None = None
        self._job, self._context, self._link = job, context, link
        self._agreed: SharedJobState | None = None  # as last heard from the database
        self._last_saved = SavedJobState()
        self._saving = DeferredLock()
        self._cancelled = 0  # the number of the last run that was cancelled
        self._end_rests = end_rests
        self._wakes = 0
        self._woken: list[str] = []
        self._digest = ""
        self._nodes: list[Attendee] = []
        self._dissenters: list[str] = []
        self._mark: str | None = None  # of the last poll that it acted on
        self._said: tuple[str, str] | None = None  # its digest and state, as the fleet has them

    @property
    def is_known(self) -> bool:
        return self._agreed is not None

    async def load(self) -> tuple[SavedJobState, Run | None]:
        """Nothing yet: the daemon starts without waiting for the database."""
        return self._job.saved, self._job.run

    async def last_run(self, known: Run | None, ended: Assignment | None = None) -> Run | None:
        if ended:  # or its work would wait until its lease had run out
            self._link.dismiss(ended.node)
        return known

    async def save(self, state: SavedJobState) -> None:
        """Tells the fleet what has changed here, and takes in what has changed elsewhere."""
        async with self._saving:
            try:
                if self._is_leaving and self._agreed in (None, self._own):
                    with suppress(StoreError):
                        await self._link.leave(self.name)
                    return
                await self._consult()
                while self._own != self._agreed:
                    await self._consult()
            except StoreError as error:
                self.unsaved = str(error)
            finally:
                self._last_saved = replace(self._job.saved)
        self._job.announce()

    def needs_saving(self, state: SavedJobState) -> bool:
        return state != self._last_saved and not self._saving.locked

    def look(self) -> None:
        job = self._job
        if self._link.silence > ANSWER_SECONDS:
            self.unsaved = self.unsaved or NO_ANSWER
        is_busy = job.runner.is_active or job.has_work or self._is_leaving
        if not is_busy and self._agreed in (None, self._own):
            self._link.poller.include(self)
        elif not self._saving.locked:
            Deferred.fromCoroutine(job.save())
        job.announce()

    def polled(self, mark: str | None) -> None:
        is_current = self._said == (self._digest, self._job.shown_state) and not self.unsaved
        if not (mark and mark == self._mark and is_current) and not self._saving.locked:
            self._mark = mark or self._mark
            Deferred.fromCoroutine(self._job.save())

    def poll_failed(self, error: StoreError) -> None:
        self.unsaved = str(error)
        self._job.announce()

    async def refresh(self) -> None:
        saved: Deferred[None] = Deferred()  # so that the timeout does not cancel the saving
        Deferred.fromCoroutine(self._job.save()).addBoth(saved.callback)
        try:
            await saved.addTimeout(ANSWER_SECONDS, self._context.reactor)
        except TimeoutError:
            raise StoreError(NO_ANSWER) from None
        if self.unsaved:
            raise StoreError(self.unsaved)

    def defined(self, definition: Job, spider_hash: str) -> None:
        # Of all that should be the same on every node. Secrets and the job's folder need not be.
        text = definition.model_copy(update={"enabled": True}).to_toml()
        text = text.replace(str(definition.base_dir), "") + spider_hash
        self._digest = hashlib.blake2b(text.encode(), digest_size=8).hexdigest()

    def commanded(self, action: Event, reason: str) -> str:
        if action == "cancel" and self._job.unfinished:
            self._cancelled = self._job.run_number
        return reason and f"{reason}, on node {self._link.name}"

    def share_wake(self, hosts: list[str]) -> None:
        self._wakes, self._woken = self._wakes + 1, hosts

    async def use_store(self, work: Callable[[Maintenance], Answer]) -> Answer:
        await self.refresh()  # which soon says so if the database is away
        store = PostgresMaintenance(self.address, self._job.directory)
        return await on_own_thread(self._context.reactor, store, work)

    def new_node(self) -> NodeIdentity:
        return NodeIdentity(self.address, self._link.name)

    def nodes(self, own_state: str) -> list[dict[str, Any]]:
        return [
            {
                "name": node.name,
                "state": own_state if node.name == self._link.name else node.state,
                "hosts": node.hosts,
                "self": node.name == self._link.name,
                "agrees": node.name == self._link.name or node.definition == self._digest,
            }
            for node in ([] if self.unsaved else self._nodes)
        ]

    @property
    def _is_leaving(self) -> bool:
        return self._job.removed or self._context.stopping or self._job.definition is None

    @property
    def _is_broken(self) -> bool:
        """Something on this node keeps it from crawling, until a command, an edit or a new run."""
        return self._job.state == "failed" and self._job.runner.error is not None

    @property
    def _own(self) -> SharedJobState:
        saved = self._job.saved
        return SharedJobState(
            saved.held,
            saved.reason,
            saved.owed_after,
            self._cancelled,
            saved.schedule,
            saved.last_tick,
            saved.ordered_run,
            saved.overrides,
            saved.fresh,
            saved.followed,
            self._wakes,
            self._woken,
        )

    async def _consult(self) -> None:
        job, before, told = self._job, self._agreed or SharedJobState(), self._own
        amend = partial(_merged, before=before, after=told) if told != before else None
        known, was_open = job.run, job.runner.status is not None
        self._said = self._digest, job.shown_state
        standing = await self._link.consult(self.name, *self._said, amend)
        is_first, self._agreed, self.unsaved = self._agreed is None, standing.orders, None
        self._note_nodes(standing)
        # An answer may be older than what this node's own run has found out meanwhile.
        if job.run is known and not (was_open or job.runner.status):
            if standing.run and known and standing.run.number > known.number and self._is_broken:
                job.expect("resume")  # a new run is worth a new try
            job.run = standing.run
        # The operator may have said more while the answer was on its way.
        shared = _merged(standing.orders, told, self._own)
        if shared.wakes != self._wakes and not is_first:
            self._end_rests(shared.woken)
        self._adopt(shared)
        if is_first and job.definition is not None:
            job.plan()
        self._keep_step()

    def _note_nodes(self, standing: Standing) -> None:
        self._nodes = standing.nodes
        others = (node for node in standing.nodes if node.name != self._link.name)
        dissenters = [node.name for node in others if node.definition != self._digest]
        if dissenters and dissenters != self._dissenters:
            log.warning("%s is defined differently on %s", self.name, ", ".join(dissenters))
        self._dissenters = dissenters

    def _adopt(self, shared: SharedJobState) -> None:
        job = self._job
        if shared.cancelled == job.run_number and job.unfinished:
            job.expect("cancel")
            job.fire("cancel")
        before, fields = job.saved, asdict(shared)
        self._cancelled = fields.pop("cancelled")
        self._wakes, self._woken = fields.pop("wakes"), fields.pop("woken")
        job.saved = replace(before, **fields)
        if shared.last_tick != before.last_tick and job.planner.timetable:
            job.planner.timetable = Timetable(job.planner.timetable.next_after, shared.last_tick)
        if shared.held == before.held:
            return
        if shared.held is None:
            job.expect("resume")
        elif shared.held == "stopped" and job.runner.is_active:
            job.expect("stop")
        job.saved.held_for_memory = False
        job.state, job.since = job.saved.held or "idle", self._context.reactor.seconds()

    def _keep_step(self) -> None:
        """Takes the state that the shared state and the fleet's latest run call for."""
        job = self._job
        is_at_rest = not (job.runner.is_active or job.has_work)
        if (
            is_at_rest
            and (job.runner.error or job.runner.phase == "delayed")
            and not self._is_broken
        ):
            job.expect("resume")  # others have ended the run that this node fell out of
        if is_at_rest and job.state in ("idle", "failed", "waiting", "running"):
            has_failed = job.run is not None and job.run.status == "failed"
            job.state = "failed" if has_failed or self._is_broken else "idle"
        if job.has_work and job.runnable and not self._is_broken:
            job.fire("due")
        else:
            job.follow_up()


def _merged(
    shared: SharedJobState, before: SharedJobState, after: SharedJobState
) -> SharedJobState:
    """`shared`, with the changes that led a daemon from `before` to `after`."""
    if (after.held, after.reason) != (before.held, before.reason):
        shared = replace(shared, held=after.held, reason=after.reason)
    shared = replace(shared, cancelled=max(shared.cancelled, after.cancelled))
    if after.wakes != before.wakes:
        shared = replace(shared, wakes=shared.wakes + 1, woken=after.woken)
    # A node that only forgets an order which is done must not drop a newer one.
    has_newer_order = not after.ordered_run and shared.ordered_run != before.ordered_run
    if _order(after) != _order(before) and not has_newer_order:
        shared = replace(shared, **_order(after))
    if after.followed != before.followed:
        if shared.followed >= after.followed and shared.followed != before.followed:
            return shared  # another daemon has seen that run finish first
        shared = replace(shared, followed=after.followed)
    if (after.schedule, after.last_tick) != (before.schedule, before.last_tick):
        is_first = shared.last_tick == before.last_tick or shared.schedule != after.schedule
        if not is_first:
            return shared  # the tick, and the run that it called for, are another daemon's
        shared = replace(shared, schedule=after.schedule, last_tick=after.last_tick)
    if after.owed_after is None and before.owed_after is not None:
        return replace(shared, owed_after=None)
    if after.owed_after is not None and after.owed_after != before.owed_after:
        return replace(shared, owed_after=max(after.owed_after, shared.owed_after or 0))
    return shared


def _order(state: SharedJobState) -> dict[str, Any]:
    return {"ordered_run": state.ordered_run, "overrides": state.overrides, "fresh": state.fresh}
