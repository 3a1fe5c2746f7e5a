"""The source `article`: a page's main text, and its title, author and date."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from crawld.extract.dates import to_date
from crawld.extract.main_text import find_main
from crawld.extract.readable import plain_html
from crawld.extract.rows import Element, Row, select
from crawld.extract.structured_data import objects_in
from crawld.selector import parse_document
from crawld.selector.text import BLOCKS, as_read, is_shown, visible_text

_META = {
    "title": ("articletitle", "og:title", "twitter:title", "dc.title", "citation_title"),
    "author": ("author", "article:author", "og:article:author", "dc.creator", "citation_author"),
    "date": (
        *("article:published_time", "og:article:published_time", "og:release_date", "pubdate"),
        *("publishdate", "publish_date", "datepublished", "citation_publication_date"),
        *("dc.date.issued", "dcterms.issued", "dc.date", "date"),
    ),
}
_HEADINGS = 'h1, h2, h3, [class*="tit" i], [id*="tit" i]'
_BYLINES = '[rel~="author"], [itemprop~="author"], .byline, .author, .author-name, .post-author'
_AFTER_TITLE = re.compile(r"\s+[-|–—·»:]+\s+|\s*[|｜]\s*|(?<=[^\x00-\x7f])[-_]+")
_AUTHOR_LABEL = re.compile(
    r"(?:作者|记者|記者|撰文|著者)\s*[:：]\s*([^\s|｜/:：)）\]】]{2,20})(?![^\s|｜/)）\]】])"
)
_BY = re.compile(r"(?i)^(?:(?:written |posted )?by|von|par|por|作者|文)(?:\s+|\s*[:：/]\s*)")
_DAY = r"(?:19|20)\d\d ?[-/.年] ?\d\d? ?[-/.月] ?\d\d?(?!\d) ?日?"
_DATE = re.compile(
    rf"""{_DAY}(?:\ ?T?\d\d?:\d\d(?::\d\d)?)?
    | \d\d?\.?\ [^\W\d]{{3,10}}\.?,?\ (?:19|20)\d\d
    | [^\W\d]{{3,10}}\.?\ \d\d?(?:st|nd|rd|th)?,?\ (?:19|20)\d\d
    | \d\d?\.\d\d?\.(?:19|20)\d\d""".replace(_DAY, _DAY.replace(" ", r"\ ")),
    re.VERBOSE,
)
_DATE_LABEL = re.compile(
    rf"(?:发布|發布|發佈|发表)(?:时间|時間|日期) ?[:：] ?({_DAY}(?: ?\d\d?:\d\d)?)"
)
_LINES_OF_BYLINE = 12
_LONGEST_BYLINE = 120


def part_of(row: Row, part: str, locale: str | None) -> Any:
    """The body as an Element, and the others as text. None if the page does not show it."""
    answers = row.page.answers
    if (row, part) not in answers:
        is_data = row is row.page and not row.page.response.is_html
        if is_data or row.place[0].type != "html":
            return None
        found = _body(row) if part == "body" else _title(row) if part == "title" else None
        if part == "author":
            found = next(filter(None, map(_as_name, _authors(row))), None)
        elif part == "date":
            found = next((text for text in _dates(row) if _is_date(text, locale)), None)
        answers[row, part] = found
    return answers[row, part]


def _body(row: Row) -> Element | None:
    document, node = row.place
    top = document.css_first(node, "body")
    if not (main := find_main(node if top is None else top)):
        return None
    html = plain_html(Element(row.page, document, main[0]), main[1])
    copy = parse_document(b"<!DOCTYPE html>" + html.encode())
    return Element(row.page, copy, copy.css_first(copy.root, "div"))


def _declared(row: Row, part: str, key: str) -> list[Any]:
    """What the page says of itself in its structured data and its <meta> tags."""
    values = [one.get(key) for group in objects_in(row, ["Article"], many=False) for one in group]
    metas: dict[str, str] = {}
    for meta in select(row, "css", "meta[content]"):
        attributes = meta.document.attributes(meta.node)
        name = attributes.get("property") or attributes.get("name") or attributes.get("itemprop")
        if content := as_read(attributes["content"]):
            metas.setdefault((name or "").lower(), content)
    return [value for value in (*values, *map(metas.get, _META[part])) if value]


def _title(row: Row) -> str | None:
    declared, heading = _titles(row)
    if heading:
        return heading.text
    return max(_AFTER_TITLE.split(declared[0]), key=len) if declared else None


def _titles(row: Row) -> tuple[list[str], Element | None]:
    """The titles that the page declares, and the heading that shows one without the site's name."""
    declared = [as_read(one) for one in _declared(row, "title", "headline") if isinstance(one, str)]
    declared += filter(None, (one.text for one in select(row, "css", "title:not(svg *)")))
    headings = [one for one in select(row, "css", _HEADINGS)[:200] if is_shown(one.node)]

    def fit(heading: Element) -> tuple[bool, int, bool]:
        letters = _letters(heading.text)
        begins = any(_letters(title).startswith(letters) for title in declared)
        fills = any(2 * len(letters) > len(t) and letters in t for t in map(_letters, declared))
        is_heading = heading.tag in ("h1", "h2", "h3")
        return bool(letters) and (begins or fills), len(letters), is_heading

    if (best := max(headings, key=fit, default=None)) and fit(best)[0]:
        return declared, best
    # The only <h1> is the title unless it is the site's logo, which is a link.
    firsts = [one for one in headings if one.tag == "h1" and one.text and not one.link]
    return declared, firsts[0] if len(firsts) == 1 else None


def _letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", text[:300]).casefold()


def _byline(row: Row) -> Iterator[Element]:
    """The short lines that follow the title, up to the first paragraph."""
    heading = _titles(row)[1]
    node, lines = heading.node if heading else None, 0
    pending: list[Any] = []
    while heading and node is not None and lines < _LINES_OF_BYLINE:
        if not pending:
            pending, node = ([node.next], node.next) if node.next is not None else ([], node.parent)
            continue
        line = pending.pop()
        if not (line.is_element_node and is_shown(line)):
            continue
        if line.tag == "pre":  # the text has begun, and a date in its code is an example
            return
        if any(child.tag in BLOCKS and child.tag != "br" for child in line.iter()):
            pending += reversed(list(line.iter()))
            text = line.text(deep=False).strip() and visible_text(line)
        else:
            text = visible_text(line)
            if line.tag == "p" and re.search(r"[^\W\d]{2}[.。!！:：]$", text) and len(text) > 30:
                return
        if 0 < len(text) <= _LONGEST_BYLINE:
            lines += 1
            yield Element(row.page, heading.document, line)


def _authors(row: Row) -> Iterator[Any]:
    """Many Chinese sites declare their own name as the author, so a label goes before that."""
    lines = list(_byline(row))
    yield from (found[1] for line in lines if (found := _AUTHOR_LABEL.search(line.text)))
    site = select(row, "css", '[property="og:site_name"]::attr(content)')
    site += [name for title in _titles(row)[0] for name in _AFTER_TITLE.split(title)[1:]]
    for name in map(_as_name, _declared(row, "author", "author")):
        if name and not any(one.startswith(name) for one in site if not one.isascii()):
            yield name
    for line in lines:
        yield from (one.text for one in select(line, "css", _BYLINES)[-1:])
        if _BY.match(line.text):
            yield line.text
    for scope in select(row, "css", "article")[:1]:
        yield from (one.text for one in select(scope, "css", '[rel~="author"]')[:1])


def _as_name(author: Any) -> str | None:
    if isinstance(author, list):
        return ", ".join(filter(None, map(_as_name, author)))
    if isinstance(author, dict):
        author = author.get("name")
    if not isinstance(author, str) or re.search(r"https?:|www\.|\w@\w|^\d+$", author):
        return None
    name = re.split(rf"\s[|·•–—-]\s|,? on |{_DAY}", _BY.sub("", as_read(author)))[0]
    name = _DATE.split(name)[0].strip(" ,，|")
    return name if len(name) <= _LONGEST_BYLINE else None


def _dates(row: Row) -> Iterator[str]:
    """A date from anywhere else, such as the day in the page's header, would be a guess."""
    declared = [
        value for value in _declared(row, "date", "datePublished") if isinstance(value, str)
    ]
    yield from (value for value in declared if ":" in value)
    shown = []
    for line in _byline(row):
        shown += select(line, "css", "time::attr(datetime)")[:1]
        shown += _DATE.findall(" ".join(line.node.text(separator=" ").split()))[:1]
    if not declared:
        yield from shown
    # The byline may add the time to a day that is declared.
    yield from (text for text in shown for day in declared if text.startswith(day))
    yield from declared
    query = '[itemprop~="datePublished"], time[pubdate], time.published, article time[datetime]'
    for element in select(row, "css", query)[:1]:
        attributes = element.document.attributes(element.node)
        yield attributes.get("datetime") or attributes.get("content") or element.text
    labelled = _DATE_LABEL.findall(row.place[0].text(row.place[1]))
    if len(set(labelled)) == 1:  # several are those of a list
        yield labelled[0]


def _is_date(text: str, locale: str | None) -> bool:
    try:
        return bool(to_date(text, locale=locale))
    except ValueError:
        return False
