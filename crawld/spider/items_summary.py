"""Summarizes a page's items and links, for the store, health checks and `paginate`."""

import re
from typing import Any

from crawld.config.pages import FieldRule, FollowRule, Rows
from crawld.config.pages import Page as PageRule
from crawld.extract.fields import Fields
from crawld.extract.rows import Page, Row
from crawld.selector import DocumentError
from crawld.spider.follow import Lead
from crawld.store.content import (
    BLANK,
    EMPTY_LIST,
    FILTERED,
    ITEMS,
    LINKS,
    MORE,
    NO_VALUE,
    ROWS,
    Content,
    Unfiltered,
    summarize,
)

Item = dict[str, Any]

# Nearly every page is one item with all its values, which needs no checksums.
_ORDINARY = {links: Content(ITEMS | links) for links in (0, LINKS, MORE, LINKS | MORE)}
_NO_LIST = re.compile("html|error|fault|exception", re.IGNORECASE)


class Summarizer:
    """Sums up the pages of one kind, as they are before any `where` or `limit`."""

    def __init__(self, name: str, rule: PageRule, fields: Fields, *, tracking: bool) -> None:
        self._name = name
        self._rule = rule
        self._fields = fields
        self._tracking = tracking
        self._is_list = bool(rule.each or rule.follow)
        self.filters = bool(rule.where or fields.hidden or any(one.where for one in rule.follow))
        # The fields that are read from the page's body, and what they hold if it has nothing.
        self._no_values = {
            name: (*NO_VALUE, one.default, *(other.value for other in one.alternatives))
            for name, one in rule.fields.items()
            if any(map(_reads_body, one.alternatives))
        }
        # A field from the URL or from around the row may differ even when the rows do not.
        self._volatile = {name for name, one in rule.fields.items() if not _is_of_row(one)}

    def content(self, page: Page, items: list[Item], leads: list[Lead]) -> Content:
        rule, own = self._rule, self._no_values
        gave = ROWS if rule.each and items else 0
        for lead in leads:
            gave |= MORE if lead.rule.kind == self._name else LINKS
        if rule.all_fields:
            names = {name: None for item in items for name in item if name not in rule.fields}
            own = dict.fromkeys(names or [""], NO_VALUE) | own
        elif items and not (rule.each or self._tracking):
            for name, no in own.items():
                if items[0][name] in no:
                    break
            else:
                return _ORDINARY[gave]
        found = [
            {name: None if (value := item.get(name)) in no else value for name, no in own.items()}
            for item in (items if own else ())
        ]
        if items and not own:
            gave |= ITEMS
        elif not gave and self._is_list and self._is_empty_list(page):
            return Content(EMPTY_LIST)
        elif not (gave or items) and self._is_list:
            gave = BLANK
        links = None
        if self._tracking:
            onward = [lead for lead in leads if lead.rule.kind != self._name]
            links = targets(onward or ([] if items else leads))
        return summarize(found, gave, links, page.response.body)

    def with_dropped(
        self,
        content: Content,
        kept: list[Item],
        dropped: list[Item],
        leads: list[Lead],
        *,
        is_decided: bool,
    ) -> Content:
        """`is_decided`: `where` has dropped something for its values, and not for lack of them."""
        items = [item for item in kept if not self._fields.missing(item)]
        items += [] if content.gave & BLANK else dropped
        filled: dict[str, int] = {}
        for item in items:
            for name, value in item.items():
                filled[name] = filled.get(name, 0) + (value not in NO_VALUE)
        unfiltered = Unfiltered(len(items), filled, sum(lead.filtered for lead in leads))
        return content._replace(gave=content.gave | FILTERED * is_decided, unfiltered=unfiltered)

    def row_contents(self, rows: list[Row], items: list[Item]) -> list[Any]:
        """What tells one page of a series from the next."""
        rule = self._rule
        if rule.each and not items:
            return [getattr(row, "text", None) or row.whole for row in rows]
        if not rule.each and rule.follow:
            return []
        contents = [
            [item[name] for name in item if name not in self._volatile] or list(item.values())
            for item in items
        ]
        return contents if rule.each else [one for one in contents if any(one)]

    def _is_empty_list(self, page: Page) -> bool:
        """For a page with no rows and no links: whether it is JSON, CSV or XML that says so.

        HTML cannot say so, since a maintenance page has no rows either.
        """
        import jmespath  # only now, since most jobs never need it

        rule, response = self._rule, page.response
        if not response.body.strip():
            return False
        finders: list[Rows | FollowRule] = [follow.each or follow for follow in rule.follow]
        finders = [rule.each] if rule.each else finders
        if any(isinstance(one, Rows) and one.csv for one in finders):
            return re.search("[,;\t|]", response.text) is not None  # headings, not a message
        queries = [one.json_ for one in finders if not (one.css or one.xpath or one.data)]
        try:
            if any(queries):
                return any(jmespath.search(one, page.data) in ([], {}) for one in queries if one)
            return response.is_xml and not _NO_LIST.search(response.xpath("name(/*)").get() or "")
        except (DocumentError, jmespath.exceptions.JMESPathError):
            return False


def targets(leads: list[Lead]) -> list[str]:
    """Where the page leads, with the links that `where` and `limit` have left out."""
    links = [url for lead in leads for url in lead.urls]
    links += [request.fingerprint for lead in leads for request in lead.requests]
    return links + [target for lead in leads for target in lead.left_out]


def _reads_body(rule: FieldRule) -> bool:
    if rule.each:
        return True
    if rule.from_ == "url" or rule.header or rule.value is not None:
        return False
    if rule.has_source or rule.json_ or rule.re:
        return True
    if rule.fields:
        return any(_reads_body(one) for inner in rule.fields.values() for one in inner.alternatives)
    return not (rule.template or rule.expr)


def _is_of_row(rule: FieldRule) -> bool:
    """Whether the row alone decides its value, whenever and wherever it is read."""
    steady = (one.compare and not (one.from_ or one.header or one.template) for one in rule.walk())
    return all(steady) and any(map(_reads_body, rule.alternatives))
