"""A follow rule: from a page to the requests that it leads to."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from crawld.config.pages import FollowRule
from crawld.extract.fields import Fields, Formula, Steps, Tally, headings
from crawld.extract.links import every_link, link_encoding, web_links
from crawld.extract.rows import Element, Page, Row, Value, select
from crawld.extract.templates import Unfilled, as_text, fill_data, uses_value
from crawld.extract.values import RowFinder
from crawld.http.form import FormRequest
from crawld.http.request import Request
from crawld.http.url_patterns import found_in
from crawld.http.urls import form_encoding
from crawld.selector import Selector
from crawld.spider.requests import build_request, kind_meta

if TYPE_CHECKING:
    from crawld.config import Job

Sieve = Callable[[list[str]], list[str]]


@dataclass(slots=True)
class Lead:
    """Where one row leads, and the fields that go along."""

    rule: Follower
    urls: list[str]  # plain links; their requests are made late, as most have been seen
    requests: list[Request]
    carried: dict[str, Any]
    hidden: list[str]  # the carried fields that have `keep = false`
    left_out: list[str] = field(default_factory=list)  # by `where` or `limit`
    filtered: int = 0  # how many of those by `where`
    is_decided: bool = False  # see `Formula.is_decided`

    def new_requests(self, unseen: Sieve) -> Iterator[Request]:
        rule = self.rule
        plain = (rule.request(url) for url in unseen(self.urls))
        for requests in (plain, self.requests):
            for request in requests:
                if self.carried:
                    request.cb_kwargs["carried"] = self.carried
                if self.hidden:
                    request.cb_kwargs["hidden"] = self.hidden
                yield request


class Follower:
    """Applies one follow rule to the pages of a kind."""

    def __init__(self, job: Job, own_kind: str, rule: FollowRule, tally: Tally) -> None:
        self.kind = rule.kind or own_kind
        self.carry = Fields(own_kind, rule.carry, job.load, tally)
        self._rule = rule
        self._tally = tally
        # Item tracking keeps a checksum of a page's links, in their order.
        self._order_matters = bool(rule.limit) or job.emit == "changes"
        self._label = label = f"{own_kind}.follow"
        self._where = Formula(f"{label}.where", rule.where, tally) if rule.where else None
        columns = [rule.column] if isinstance(rule.column, str) else []
        columns += headings(rule.carry.values())
        self._rows = RowFinder(rule.each, columns) if rule.each else None
        self._arguments: dict[str, Any] = {
            "kind": self.kind,
            "meta": kind_meta(job, self.kind),
            "priority": rule.priority,
        }
        sent = [rule.post_form, rule.post_json, rule.headers]
        self._sends_value = uses_value(sent)
        self._is_plain = not rule.headers and rule.method in (None, "GET")
        self._is_plain &= rule.post_form is None and rule.post_json is None

        if rule.type == "url" and not rule.expr:  # links are resolved in any case, and more quickly
            rule = rule.model_copy(update={"type": None})
        if _reworks_every_link(rule):
            rule = rule.model_copy(update={"css": ["a[href], area[href]"]})
        self._takes_every_link = not (_names_source(rule) or _has_late_steps(rule))
        self._targets = Steps(label, rule, job.load, tally, many=True, follows=True)
        # With {} in a body or header, the value is needed as it was before the template.
        bare = rule.model_copy(update={"template": None, "call": None})
        self._values = Steps(label, bare, job.load, tally, many=True)

    def leads(self, page: Page, known: Mapping[str, Any]) -> Iterator[Lead]:
        """Templates and expressions may name the rule's own carried fields, and what is `known`."""
        rule = self._rule
        taken: set[str] = set()
        for row in self._rows.rows(page) if self._rows else [page]:
            carried = self.carry.read(row, known)
            names = {**known, **carried}
            lead = Lead(self, [], [], carried, self.carry.hidden)
            if self._is_plain and not rule.submit:
                lead.urls = self._urls(row, names)
                if self._where or rule.limit:
                    lead.urls = [u for u in lead.urls if self._takes(lead, u, u, row, names, taken)]
            else:
                made = (
                    self._forms(rule.submit, row, names)
                    if rule.submit
                    else self._requests(row, names)
                )
                for request, sent in made:
                    value = request.url if sent is None else sent
                    if self._takes(lead, request.fingerprint, value, row, names, taken):
                        lead.requests.append(request)
            if lead.urls or lead.requests or lead.left_out:
                yield lead

    def _takes(
        self,
        lead: Lead,
        target: str,
        value: Any,
        row: Row,
        names: Mapping[str, Any],
        taken: set[str],
    ) -> bool:
        """Applies `where` and `limit`. `taken` holds the page's links so far."""
        limit = self._rule.limit
        if self._where and not self._where.evaluate(row, names := {**names, "value": value}):
            lead.is_decided |= self._where.is_decided(names)
            self._tally.count("filtered", self._label)
            lead.filtered += 1
        elif not limit or len(taken) < limit or target in taken:
            taken.add(target)
            return True
        lead.left_out.append(target)
        return False

    def request(self, url: str) -> Request:
        return Request(url, **self._arguments)

    def _urls(self, row: Row, names: Mapping[str, Any]) -> list[str]:
        response = row.page.response
        if not self._takes_every_link or isinstance(row, Value):
            urls = web_links(response, map(as_text, self._targets.read(row, names)))
        elif isinstance(row, Page):
            urls = every_link(response, in_tree_order=self._order_matters)
        else:
            urls = web_links(response, select(row, "css", "a::attr(href), area::attr(href)"))
        return self._allowed(urls)

    def _allowed(self, urls: list[str]) -> list[str]:
        allow, deny = self._rule.allow, self._rule.deny
        if allow:
            urls = [url for url in urls if any(found_in(pattern, url) for pattern in allow)]
        if deny:
            urls = [url for url in urls if not any(found_in(pattern, url) for pattern in deny)]
        return urls

    def _requests(self, row: Row, names: Mapping[str, Any]) -> Iterator[tuple[Request, Any]]:
        rule, response = self._rule, row.page.response
        targets: list[tuple[str, Any]]
        if not self._sends_value:
            targets = [(url, None) for url in self._urls(row, names)]
        else:
            values = self._values.read(row, names)
            targets = [(url, value) for value in values for url in self._url_for(value, row, names)]
        encoding = form_encoding(link_encoding(response))
        for url, value in targets:
            if filled := self._filled(value, names):
                form, json, headers = filled
                arguments = self._arguments | {"headers": headers, "encoding": encoding}
                yield build_request(url, rule, form, json, **arguments), value

    def _url_for(self, value: Any, row: Row, names: Mapping[str, Any]) -> list[str]:
        """A value that is sent, such as a cursor, goes to the template's URL or to this page's."""
        response = row.page.response
        links = [response.url]
        if self._rule.template:
            links = self._targets.reader.finish([value], row, names)
        return self._allowed(web_links(response, map(as_text, links)))

    def _forms(
        self, query: str, row: Row, names: Mapping[str, Any]
    ) -> Iterator[tuple[Request, Any]]:
        from crawld.selector.form import Form

        rule = self._rule
        forms = [
            Form(row.page.response, Selector.of(match.node, match.document))
            for match in select(row, "css", query)
            if isinstance(match, Element)
        ]
        # A source says whether to send it, and with what: "Next" is there, and names a page.
        values = [None] if self._takes_every_link else self._values.read(row, names)
        for form in (one for one in forms if not one.closes_dialog):
            for value in values:
                if not (filled := self._filled(value, names)):
                    continue
                fields, _, headers = filled
                arguments = self._arguments | {"headers": headers}
                if rule.method:
                    arguments["method"] = rule.method
                request = FormRequest(**form.request_arguments(fields or {}, **arguments))
                if self._allowed([request.url]):
                    yield request, value

    def _filled(self, value: Any, names: Mapping[str, Any]) -> tuple[Any, Any, Any] | None:
        rule = self._rule
        try:
            form, json, headers = fill_data(
                [rule.post_form, rule.post_json, rule.headers], value, names
            )
        except Unfilled:
            return None
        form = form and {name: _form_value(value) for name, value in form.items()}
        # Scraped text must not start a header of its own.
        return form, json, {name: " ".join(as_text(text).split()) for name, text in headers.items()}


def _form_value(value: Any) -> str | list[str]:
    """A list repeats its name, as a group of checkboxes does."""
    return list(map(as_text, value)) if isinstance(value, list) else as_text(value)


def _names_source(rule: FollowRule) -> bool:
    is_computed = rule.expr and "value" not in _names_in(rule.expr)
    return bool(rule.has_source or rule.json_ or rule.re or rule.then or is_computed)


def _names_in(expression: str) -> list[str]:
    from crawld.selector.expression import Expression

    return Expression(expression).names


def _has_late_steps(rule: FollowRule) -> bool:
    return bool(rule.replace or rule.template or rule.call or rule.expr)


def _reworks_every_link(rule: FollowRule) -> bool:
    """Whether it has steps that need a value, and nothing else to take one from."""
    needs_value = _has_late_steps(rule) and "{}" in (rule.template or "{}")
    return needs_value and not (_names_source(rule) or rule.each)
