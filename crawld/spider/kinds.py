"""A kind of page, compiled: what it takes from a response."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import orjson

from crawld.config.pages import FieldRule
from crawld.config.pages import Page as PageRule
from crawld.extract.fields import Fields, Tally
from crawld.extract.rows import Page
from crawld.extract.values import RowFinder
from crawld.http.request import Request
from crawld.http.response import Response
from crawld.spider.base import PageKind
from crawld.spider.empty_lists import is_empty_list
from crawld.spider.follow import Follower, Lead
from crawld.spider.paginate import SeriesPage, is_past_the_end
from crawld.spider.requests import kind_meta
from crawld.store.content import (
    BLANK,
    EMPTY_LIST,
    ITEMS,
    LINKS,
    MORE,
    NO_VALUE,
    ROWS,
    Content,
    summarize,
)

if TYPE_CHECKING:
    from crawld.config import Job

_ROWS_AT_A_TIME = 20
# Nearly every page is one item with all its values, or a repeat that gives nothing.
_ORDINARY = {links: Content(ITEMS | links) for links in (0, LINKS, MORE, LINKS | MORE)}
_NOTHING = Content(0)


@dataclass(slots=True)
class Reading:
    """What one page holds."""

    response: Response
    carried: Mapping[str, Any]  # from the page that led here
    items: list[dict[str, Any]] = field(default_factory=list)
    leads: list[Lead] = field(default_factory=list)
    next_page: Request | None = None
    content: Content | None = None


class Kind:
    def __init__(self, job: Job, name: str, rule: PageRule, tally: Tally) -> None:
        self.fields = Fields(name, rule.fields, job.load, tally)
        self._name = name
        self._rule = rule
        self._meta = kind_meta(job, name)
        self._tracking = job.emit == "changes"
        # The fields that are read from the page's body, and what they hold if it has nothing.
        self._no_values = [
            (name, (*NO_VALUE, one.default))
            for name, one in rule.fields.items()
            if one.css or one.xpath or one.each or not _is_from_elsewhere(one)
        ]
        self._rows = RowFinder(rule.each) if rule.each else None
        self._followers = [Follower(job, name, follow, tally) for follow in rule.follow]
        self._posts_back = any("__EVENTTARGET" in (one.post_form or ()) for one in rule.follow)
        every = [self.fields, *(follower.carry for follower in self._followers)]
        self.wants_files = any(fields.wants_files for fields in every)
        self.date_locales = {locale for fields in every for locale in fields.date_locales}
        self.page_kind = PageKind(
            revisit=rule.revisit,
            leads=bool(rule.follow or rule.paginate),
            has_items=bool(rule.fields),
            fields_hash=_fields_hash(rule),
            follow_hash=f"{job.crawl_hash}{job.http.robots:d}",
            key=tuple(rule.key),
        )

    def read(self, reading: Reading) -> Iterator[None]:
        """Fills in the reading, with pauses in which a long list lets other pages have a turn."""
        rule, response, carried = self._rule, reading.response, reading.carried
        reading.content = _NOTHING
        if is_past_the_end(response):
            return
        page = Page(response)
        rows = self._rows.rows(page) if self._rows else [page]
        items: list[dict[str, Any]] = []
        for row in rows if rule.fields else ():
            items.append(self.fields.read(row, carried))
            if len(items) % _ROWS_AT_A_TIME == 0:
                yield
        known = {**carried, **items[0]} if items and not self._rows else carried
        leads: list[Lead] = []
        for follower in self._followers:
            for lead in follower.leads(page, known):
                leads.append(lead)
                if len(leads) % _ROWS_AT_A_TIME == 0:
                    yield
        if self._posts_back:
            from crawld.spider.postback import turn_pagers

            contents = self._row_contents(rows, items) if self._rows else []
            if not turn_pagers(response, self._name, leads, contents, items):
                reading.leads = leads  # a repeat, which is no more blank than a series' last page
                self._hand_on(carried, [], leads)
                return
        if rule.paginate:
            contents = self._row_contents(rows, items)
            turn = SeriesPage(rule.paginate, response, contents, _targets(leads), known)
            if turn.is_repeat:
                return
            reading.next_page = turn.next_request(self._meta)
        reading.content = self._content(page, items, leads)
        if carried:
            self._hand_on(carried, items, leads)
        reading.items, reading.leads = items, leads

    def _content(self, page: Page, items: list[dict[str, Any]], leads: list[Lead]) -> Content:
        gave = ROWS if self._rows and items else 0
        for lead in leads:
            gave |= MORE if lead.rule.kind == self._name else LINKS
        own, found = self._no_values, []
        if items and not (self._rows or self._tracking):
            for name, no in own:
                if items[0][name] in no:
                    break
            else:
                return _ORDINARY[gave]
        for item in items if own else ():
            found.append({name: None if item[name] in no else item[name] for name, no in own})
        if items and not own:
            gave |= ITEMS
        elif not gave and (self._rows or self._followers) and is_empty_list(self._rule, page):
            return Content(EMPTY_LIST)
        elif not (gave or items) and (self._rows or self._followers):
            gave = BLANK
        links = None
        if self._tracking:
            onward = [lead for lead in leads if lead.rule.kind != self._name]
            links = _targets(onward or ([] if items else leads))
        return summarize(found, gave, links, page.response.body)

    def _row_contents(self, rows: list[Any], items: list[dict[str, Any]]) -> list[Any]:
        """What tells one page of a series from the next."""
        if self._rows and not items:
            return [getattr(row, "text", None) or row.whole for row in rows]
        if not self._rows and self._followers:
            return []
        # A field from the URL or from around the row may differ even when the rows do not.
        own = [
            name
            for name, rule in self._rule.fields.items()
            if not (rule.from_ or rule.header or rule.template) and rule.value is None
        ]
        contents = [[item[name] for name in own or item] for item in items]
        return contents if self._rows else [one for one in contents if any(one)]

    def _hand_on(
        self, carried: Mapping[str, Any], items: list[dict[str, Any]], leads: list[Lead]
    ) -> None:
        for item in items:
            item.update({name: one for name, one in carried.items() if item.get(name) is None})
        # They go on until they reach an item, and along the pages of a list.
        for lead in leads:
            if not self._rule.fields or (self._rows and lead.rule.kind == self._name):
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


def _is_from_elsewhere(rule: FieldRule) -> bool:
    if rule.from_ == "url" or rule.header or rule.value is not None:
        return True
    return bool(rule.template and not (rule.json_ or rule.re))


def _targets(leads: list[Lead]) -> list[str]:
    links = [url for lead in leads for url in lead.urls]
    return links + [request.fingerprint for lead in leads for request in lead.requests]


def _fields_hash(rule: PageRule) -> str:
    # Without defaults, so that a release with a new key does not fetch every page again.
    written = rule.model_dump(include={"each", "fields"}, exclude_defaults=True)
    text = orjson.dumps(written, option=orjson.OPT_SORT_KEYS)
    return hashlib.blake2b(text, digest_size=8).hexdigest()
