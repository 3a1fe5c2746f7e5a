"""A kind of page, compiled: what it takes from a response."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import orjson

from crawld.config.pages import FieldRule
from crawld.config.pages import Page as PageRule
from crawld.exceptions import CrawldError
from crawld.extract.fields import Fields, Formula, Tally, headings
from crawld.extract.rows import Page, Row
from crawld.extract.values import RowFinder
from crawld.http.request import Request
from crawld.http.response import Response
from crawld.selector.scan import Scanner
from crawld.spider.base import PageKind
from crawld.spider.follow import Follower, Lead
from crawld.spider.items_summary import Summarizer, targets
from crawld.spider.paginate import SeriesPage, is_past_the_end
from crawld.spider.requests import kind_meta
from crawld.store.content import Content

if TYPE_CHECKING:
    from crawld.config import Job

Item = dict[str, Any]

_ROWS_AT_A_TIME = 20
_NO_CONTENT = Content(0)


@dataclass(slots=True)
class Reading:
    """What came with a page, and what was read from it."""

    response: Response
    carried: Mapping[str, Any]  # from the page that led here
    hidden: list[str] = field(default_factory=list)  # those of them that have `keep = false`
    # What expressions and templates may name besides fields, which hide a name that they share.
    arguments: Mapping[str, Any] = field(default_factory=dict)
    items: list[Item] = field(default_factory=list)
    leads: list[Lead] = field(default_factory=list)
    next_page: Request | None = None
    error: str | None = None  # why the page is listed as failed, though its items count
    content: Content | None = None


class Kind:
    """Reads the items and links of one [pages.KIND]."""

    def __init__(self, job: Job, name: str, rule: PageRule, tally: Tally) -> None:
        self.fields = Fields(name, rule.fields, job.load, tally)
        self._name = name
        self._rule = rule
        self._tally = tally
        self._has_items = rule.has_items
        self._meta = kind_meta(job, name)
        self._summarizer = Summarizer(name, rule, self.fields, tracking=job.emit == "changes")
        columns = None if rule.all_fields else headings(rule.fields.values())
        self._rows = RowFinder(rule.each, columns) if rule.each else None
        self._scanner = None if rule.each else Scanner(self.fields.text_queries)
        self._where = Formula(f"{name}.where", rule.where, tally) if rule.where else None
        self._followers = [Follower(job, name, follow, tally) for follow in rule.follow]
        self._posts_back = any("__EVENTTARGET" in (one.post_form or ()) for one in rule.follow)
        every = [self.fields, *(follower.carry for follower in self._followers)]
        self.wants_files = any(fields.wants_files for fields in every)
        self.date_locales = {locale for fields in every for locale in fields.date_locales}
        self.page_kind = PageKind(
            revisit=rule.revisit,
            leads=bool(rule.follow or rule.paginate),
            has_items=rule.has_items,
            fields_hash=_fields_hash(job, name, rule),
            follow_hash=f"{job.crawl_hash}{job.http.robots:d}",
            key=tuple(rule.key),
            uncompared=tuple(_uncompared(_carried_to(name, job) | rule.fields)),
        )

    def read(self, reading: Reading) -> Iterator[None]:
        """Fills in the reading. It yields now and then, so a long list blocks no other page."""
        rule, response, carried = self._rule, reading.response, reading.carried
        reading.content = _NO_CONTENT
        if is_past_the_end(response):
            return
        known = {**reading.arguments, **carried} if reading.arguments else carried
        if self._scanner:
            response.scan_with(self._scanner)
        page = Page(response)
        rows: list[Row] = self._rows.rows(page) if self._rows else [page]
        items: list[Item] = []
        for row in rows if self._has_items else ():
            items.append(
                self._whole(row, known) if rule.all_fields else self.fields.read(row, known)
            )
            if len(items) % _ROWS_AT_A_TIME == 0:
                yield
        if items and not self._rows:
            known = {**known, **items[0]}
        leads: list[Lead] = []
        for follower in self._followers:
            for lead in follower.leads(page, known):
                leads.append(lead)
                if len(leads) % _ROWS_AT_A_TIME == 0:
                    yield
        summarizer = self._summarizer
        if self._posts_back:
            from crawld.spider.postback import follow_pagers

            contents = summarizer.row_contents(rows, items) if self._rows else []
            if not follow_pagers(response, self._name, leads, contents, items):
                reading.leads = leads  # a repeated page: it gives no items, but is not blank
                self._pass_carried(reading, [], leads)
                return
        if rule.paginate:
            contents = summarizer.row_contents(rows, items)
            series = SeriesPage(rule.paginate, response, contents, targets(leads), known)
            if series.is_repeat:
                return
            try:
                reading.next_page = series.next_request(self._meta)
            except CrawldError as error:
                reading.error = str(error)
        reading.content = summarizer.content(page, items, leads)
        if carried:
            self._pass_carried(reading, items, leads)
        reading.items, reading.leads = items, leads
        if summarizer.filters:
            yield from self._filter(reading, page)

    def kept(self, item: Item, reading: Reading) -> Item:
        """Without the fields that have `keep = false`, be they its own or carried."""
        for name in self.fields.hidden:
            del item[name]
        for name in reading.hidden:
            if name not in self._rule.fields:
                item.pop(name, None)
        return item

    def _whole(self, row: Row, known: Mapping[str, Any]) -> Item:
        """For `all_fields`. A declared field replaces the row's own of that name."""
        own = data if isinstance(data := row.data, dict) else {}
        return own | self.fields.read(row, {**known, **own})

    def _filter(self, reading: Reading, page: Page) -> Iterator[None]:
        """Applies `where`, and notes what it dropped, as health is judged on all that was read."""
        kept, dropped = [], []
        is_decided = any(lead.is_decided for lead in reading.leads)
        for number, item in enumerate(reading.items if self._where else (), start=1):
            assert self._where
            names = {**reading.arguments, **item}
            if verdict := self._where.evaluate(page, names):
                kept.append(item)
            else:
                dropped.append(item)
                is_decided |= verdict is not None and self._where.is_decided(names)
            if number % _ROWS_AT_A_TIME == 0:
                yield
        if dropped:
            reading.items = kept
            self._tally.count("filtered", self._name, len(dropped))
        assert reading.content
        reading.content = self._summarizer.with_dropped(
            reading.content, reading.items, dropped, reading.leads, is_decided=is_decided
        )

    def _pass_carried(self, reading: Reading, items: list[Item], leads: list[Lead]) -> None:
        carried = reading.carried
        for item in items:
            item.update({name: one for name, one in carried.items() if item.get(name) is None})
        # They pass through pages with no items, and from one page of a list to the next.
        for lead in leads:
            if not self._has_items or (self._rows and lead.rule.kind == self._name):
                lead.hidden = [*lead.hidden, *(n for n in reading.hidden if n not in lead.carried)]
                lead.carried = {**carried, **lead.carried}


class TitleAndStatus(Kind):
    """The kind of a job with no [pages]: every link is followed."""

    def __init__(self, job: Job, name: str, tally: Tally) -> None:
        rule = {"follow": [{}], "fields": {"title": "title:not(svg *)"}}
        super().__init__(job, name, PageRule.model_validate(rule), tally)

    def read(self, reading: Reading) -> Iterator[None]:
        if reading.response.is_html:
            yield from super().read(reading)
            reading.items[0]["status"] = reading.response.status


def _carried_to(kind: str, job: Job) -> dict[str, FieldRule]:
    """The fields that may reach a kind from the pages before it."""
    carried: dict[str, FieldRule] = {}
    kinds = [kind]
    for target in kinds:
        for source, page in job.pages.items():
            for rule in page.follow:
                if (rule.kind or source) == target:
                    carried = rule.carry | carried
                    if source not in kinds and not page.has_items:
                        kinds.append(source)
    return carried


def _uncompared(rules: Mapping[str, FieldRule]) -> Iterator[tuple[str, ...]]:
    """The path to each field that has `compare = false`, through the objects that it is in."""
    for name, rule in rules.items():
        if not rule.compare:
            yield (name,)
        pending = rule.alternatives
        for one in pending:
            pending += one.then.alternatives if one.then else []
            yield from ((name, *path) for path in _uncompared(one.fields))


def _fields_hash(job: Job, name: str, rule: PageRule) -> str:
    # Without defaults, so that a release with a new key does not fetch every page again.
    keys = {"each", "fields", "all_fields", "where", "actions"}
    if job.pages.get(name) is rule:  # the job's serializer is built already, and the rule's is not
        written = job.model_dump(include={"pages": {name: keys}}, exclude_defaults=True)
        written = written["pages"][name]
    else:
        written = rule.model_dump(include=keys, exclude_defaults=True)
    text = orjson.dumps(written, option=orjson.OPT_SORT_KEYS)
    return hashlib.blake2b(text, digest_size=8).hexdigest()
