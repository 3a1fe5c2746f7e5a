"""Finds how a list goes on: its link to the next page, its pager, or its page number."""

import re
from collections.abc import Iterator
from itertools import islice
from urllib.parse import parse_qsl, urlsplit

from crawld.authoring import css, json_data, names
from crawld.authoring.extraction import Rule
from crawld.authoring.search import PageIndex
from crawld.authoring.tree import Node, Tree

_NEXT_PAGE = re.compile(
    r"(?i)\W*(?:next (?:page|\d+)|older(?: \w+)?|(?:load|show) more|下一?[页頁]|后一?页|後一?頁"
    r"|次のページ\w?|다음 ?페이지|nächste seite|page suivante|página siguiente"
    r"|следующая страница)\W*"
)
_NEXT = re.compile(
    r"(?i)\W*(?:next|more|次へ|次|다음|weiter|nächste|suivante?|siguiente|próxim[ao]|successiv[ao]"
    r"|volgende|następna|sonraki|далее|дальше|впер[её]д|следующая|التالي|הבא|ถัดไป)\W*|[>›→»]"
)
_PAGER = re.compile(r"(?i)pag(?:er|ing|inat|es\b|e[-_]?(?:nav|num|link|list|bar|box))|fenye")
_PAGE_NUMBER = re.compile(r"(?i)(?<![a-z])(?:page|pg|p|pn|index|list|default)[-_/=]?\d+(?![\da-z])")
_PAGE_PARAMS = ("page", "p", "pn", "pageno", "page_no", "pagenum", "page_num", "pageindex")


def find_next(index: PageIndex) -> Rule:
    """The `follow` or the `paginate` of the list's kind; nothing if the page shows no more."""
    scope = index.scope
    rule = _link(index, scope.markup.tree) if scope.markup else None
    if rule := rule or _in_json(index):
        return {"follow": rule}
    query = parse_qsl(urlsplit(index.response.url).query)
    numbered = [name for name, value in query if name.lower() in _PAGE_PARAMS and value.isdecimal()]
    return {"paginate": numbered[0]} if numbered else {}


def has_scripted_next(index: PageIndex) -> bool:
    """Whether a link says "next page", but runs a script in place of leading there."""
    links = index.scope.markup.tree.by_tag.get("a", []) if index.scope.markup else []
    return any(
        (one.attrs.get("href", "").startswith("javascript:") or "onclick" in one.attrs)
        and one.size <= 24
        and _says_next(one) > 2
        for one in links
    )


def _link(index: PageIndex, tree: Tree) -> Rule | None:
    links = [*tree.by_tag.get("a", []), *tree.by_tag.get("link", [])]
    links = [one for one in links if one.size <= 24 and "href" in one.attrs]
    said = [(sureness, one) for one in links if (sureness := _says_next(one))]
    for sureness, node in sorted(said, key=lambda pair: -pair[0]):
        url = _target(index, node)
        # In a manual, "Next" leads to the next chapter, which is no part of the list. Chinese
        # ones call it the next page, but give it a key, as DocBook and Sphinx do.
        is_sure = sureness > 2 and "accesskey" not in node.attrs
        if url and (is_sure or _is_in_pager(node) or _goes_on(index.response.url, url)):
            for _, query in sorted(next_selectors(node)):
                if index.extraction.links({"css": query}, index.page, {}) == [url]:
                    return {"css": query}
    return _pager(index, [one for one in links if one.size < 4 and one.text.isdecimal()])


def _target(index: PageIndex, link: Node) -> str | None:
    url = index.response.urljoin(link.attrs["href"]).partition("#")[0]
    here = index.response.url.partition("#")[0]
    return url if url != here and urlsplit(url).netloc == urlsplit(here).netloc else None


def _says_next(link: Node) -> float:
    attrs = link.attrs
    texts = [link.text, attrs.get("aria-label", ""), attrs.get("title", "")]
    texts += [child.attrs.get("alt", "") for child in link.children]
    if any(map(_NEXT_PAGE.fullmatch, texts)):
        return 3
    around = link.parent.attrs.get("class", "") if link.parent else ""
    if "next" in names.words(f"{attrs.get('rel')} {attrs.get('class')} {attrs.get('id')} {around}"):
        return 2 if link.tag == "a" else 1.8
    return 0 if not any(map(_NEXT.fullmatch, texts)) else 1 if link.text == "»" else 1.5


def _is_in_pager(link: Node) -> bool:
    around = islice(link.lineage(), 4)
    return any(_PAGER.search(f"{one.attrs.get('class')} {one.attrs.get('id')}") for one in around)


def _goes_on(here: str, there: str) -> bool:
    """Whether a URL is that of a further page of the same list."""
    one, other = urlsplit(here), urlsplit(there)
    if one.path == other.path or _PAGE_NUMBER.search(f"{other.path}?{other.query}"):
        return True
    stem = re.sub(r"(?:[-_/]\d+)?(?:\.\w+|/)?$", "", one.path)
    return bool(re.fullmatch(rf"{re.escape(stem)}[-_/]\d+(?:\.\w+|/)?", other.path))


def next_selectors(link: Node) -> Iterator[css.Priced]:
    """Only those that say "next". A position would be another link on the next page."""
    for cost, query in css.selectors(link, None, frozenset({"next"})):
        if "next" in names.words(query) and ":nth" not in query:
            yield cost - 0.4 * query.startswith("a"), query
    for name in ("title", "aria-label"):
        if value := link.attrs.get(name):
            yield 2.2, f"a[{name}={css.quoted(value)}]"
    ends = [f"a:contains({css.quoted(link.text)})"] if link.size else []
    alts = filter(None, (child.attrs.get("alt") for child in link.children))
    for end in [*ends, *(f"a:has([alt={css.quoted(alt)}])" for alt in alts)]:
        yield 3.0, end
        for above in islice(link.lineage(), 1, 4):
            cost, step = css.steps(above)[0]
            yield 2.2 + cost, f"{step} {end}"


def _pager(index: PageIndex, numbers: list[Node]) -> Rule | None:
    """With no link that says "next", all of the numbered ones are followed."""
    for link in numbers:
        url = _target(index, link)
        if link.text != "2" or not url or not _goes_on(index.response.url, url):
            continue
        for _, query in css.kin_selectors(link)[:40]:
            found = link.tree.select(link.tree.root, query)
            if link in found and ":" not in query and all(one.size <= 8 for one in found):
                urls = index.extraction.links({"css": query}, index.page, {})
                if all(_goes_on(index.response.url, one) or one in url for one in urls):
                    return {"css": query}
    return None


def _in_json(index: PageIndex) -> Rule | None:
    for data in index.scope.json if index.json_body is not None else ():
        for path, value in data.leaves:
            keys = " ".join(map(str, path[-2:]))
            is_link = isinstance(value, str) and re.match(r"https?://|/|\?", value)
            if is_link and "next" in names.words(keys) and not any(type(s) is int for s in path):
                return {"json": json_data.expression(path)}
    return None
