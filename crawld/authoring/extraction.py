"""Runs crawld's own extraction on a rule as a job file would hold it.

Nothing is proposed until it has given the known values here, so a crawl gives what was shown.
"""

import logging
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from pydantic import ValidationError

from crawld.authoring.samples import ARGUMENTS_AS_READ
from crawld.config import Job
from crawld.config.arguments import constants
from crawld.config.pages import Page as PageRule
from crawld.config.secret import PLACEHOLDER
from crawld.extract.convert import WantedFile
from crawld.extract.fields import Fields, Tally
from crawld.extract.rows import Page, Row
from crawld.extract.values import RowFinder
from crawld.http.request import Request
from crawld.http.response import Response
from crawld.masking import MASK
from crawld.spider.arguments import META_KEY
from crawld.spider.follow import Follower, Lead
from crawld.spider.kinds import Kind, Reading
from crawld.stats import Stats

Rule: TypeAlias = dict[str, Any]

# Most candidates fail, and a warning for each would be noise.
_SILENT = logging.Logger("crawld.authoring", logging.CRITICAL)


@dataclass
class Outcome:
    """What a page gives a crawl."""

    items: list[dict[str, Any]]
    links: list[str]
    error: str | None = None


class Extraction:
    """Reads pages as a job does, by its own rules or by others."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self._tally = Tally(Stats(), _SILENT)

    def page_rule(self, rule: Rule) -> PageRule:
        return PageRule.model_validate(rule, context=self.job.base_dir)

    def given(self, response: Response) -> dict[str, Any]:
        """What a page's rules may name besides its fields."""
        return self._arguments(response) | dict(response.cb_kwargs.get("carried", {}))

    def _arguments(self, response: Response) -> dict[str, Any]:
        """As the run had them, except where the job file fixes them."""
        own = response.meta.get(META_KEY, {})
        return {**response.meta.get(ARGUMENTS_AS_READ, {}), **constants(self.job.args), **own}

    def field(self, rule: Any) -> "Reader | None":
        """None if a job file could not hold the rule."""
        try:
            fields = self.page_rule({"fields": {"_": rule}}).fields
        except ValidationError:
            return None
        return Reader(Fields("", fields, self.job.load, self._tally))

    def rows(
        self, each: Rule | None, within: Row, headings: Collection[str] | None = ()
    ) -> list[Row]:
        """`headings` are the columns that the fields name, which a table may not mark as such.

        With None, its first row is taken for them if it has no number.
        """
        if not each:
            return [within]
        try:
            rule = self.page_rule({"each": each}).each
            return RowFinder(rule, headings).rows(within) if rule else []
        except ValueError:
            return []

    def links(self, follow: Rule, page: Page, known: Mapping[str, Any]) -> list[str]:
        try:
            rule = self.page_rule({"follow": [follow]}).follow[0]
            leads = Follower(self.job, "", rule, self._tally).leads(page, known)
            return list(dict.fromkeys(link for lead in leads for link in self._links_of(lead)))
        except ValueError:
            return []

    def outcome(
        self, kind: str, rule: PageRule, response: Response, rows: list[Row] | None = None
    ) -> Outcome:
        """With `rows`, only those of the list are read."""
        compiled = Kind(self.job, kind, rule, self._tally)
        if rows is not None:
            compiled._rows = _GivenRows(rows)
        carried, hidden = (
            response.cb_kwargs.get("carried", {}),
            response.cb_kwargs.get("hidden", []),
        )
        reading = Reading(response, carried, hidden, self._arguments(response))
        try:
            for _ in compiled.read(reading):
                pass
        except Exception as error:  # it would fail this page alone, as it does in a crawl
            return Outcome([], [], str(error) or type(error).__name__)
        whole = (item for item in reading.items if not compiled.fields.missing(item))
        items = [_plain(compiled.kept(item, reading)) for item in whole]
        links = []
        for lead in reading.leads:
            if not lead.rule.carry.missing(lead.carried):
                carried = f" with {_plain(lead.carried)}" * bool(lead.carried)
                links += [f"{lead.rule.kind} {link}{carried}" for link in self._links_of(lead)]
        if reading.next_page:
            links.append(f"{kind} {self._shown(reading.next_page)}")
        return Outcome(items, list(dict.fromkeys(links)), reading.error)

    def _links_of(self, lead: Lead) -> list[str]:
        return [*lead.urls, *map(self._shown, lead.requests)]

    def _shown(self, request: Request) -> str:
        if request.method == "GET":
            return request.url
        body = PLACEHOLDER.sub(MASK.encode(), self.job.secrets.mask_bytes(request.body))
        return f"{request.method} {request.url} {body.decode(errors='replace')}".strip()


class _GivenRows(RowFinder):
    """Stands in for an `each` whose rows have been found already."""

    def __init__(self, rows: list[Row]) -> None:
        self._given = rows

    def rows(self, row: Row) -> list[Row]:
        return self._given


class Reader:
    """One field, compiled."""

    def __init__(self, fields: Fields) -> None:
        self._fields = fields

    def read(self, row: Row, known: Mapping[str, Any] | None = None) -> Any:
        try:
            return _plain(self._fields.read(row, known or {}).get("_"))
        except Exception:  # a `call` may raise on a value that it was not written for
            return None


def _plain(value: Any) -> Any:
    """A file is not downloaded here, so its URL stands for it."""
    if isinstance(value, dict):
        return {name: _plain(member) for name, member in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    return str(value) if isinstance(value, WantedFile) else value
