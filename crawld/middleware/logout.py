"""Keeps a job that has a session from following the link that would end it."""

import re
from collections import defaultdict
from typing import Any

from cachetools import LRUCache
from selectolax.lexbor import LexborNode

from crawld.engine.component import Crawler
from crawld.exceptions import IgnoreRequest, NotConfigured
from crawld.extract.links import web_links
from crawld.http.request import Request
from crawld.http.response import Response
from crawld.middleware.base import Middleware, count_dropped
from crawld.selector.html import HtmlDocument

_CAUSE = "it would log the job out"
_HEADINGS = ("h1", "h2", "h3", "h4")
_LOGOUT_CLASS = re.compile(r"(?<![a-z])(log|sign)[-_]?(out|off)(?![a-z])", re.IGNORECASE)


class Logout(Middleware):
    """Judges a link by its URL and its text, and a redirect by its URL."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        job = crawler.settings
        if not (job.login or isinstance(job.http.cookies, dict)):
            raise NotConfigured
        from crawld.middleware import logout_words  # slow to import, and few jobs need it

        self._words = logout_words
        # URLs known from their label. The next page may show only an icon, or redirect there.
        self._labelled: LRUCache[str, bool] = LRUCache(1000)

    def process_spider_output(self, response: Response, result: list[Any]) -> list[Any]:
        if not any(isinstance(output, Request) for output in result):
            return result
        anchors = _anchors_by_url(response)
        kept = []
        for output in result:
            is_link = isinstance(output, Request) and not output.meta.get("dont_login")
            if is_link and self._is_logout(output.url, anchors.get(output.url, [])):
                count_dropped(self.crawler, "logout/filtered", output.url, _CAUSE)
            else:
                kept.append(output)
        return kept

    def process_request(self, request: Request) -> None:
        """Checks redirects, lists of URLs and queued links, whose link text is not known."""
        meta, url, words = request.meta, request.url, self._words
        hops = meta.get("redirect_urls")
        was_named = not (hops or "referrer" in meta or request.revisit is not None)
        if was_named or meta.get("dont_login"):
            return
        verdict = words.judge_url(url)
        if hops and verdict is words.Verdict.LIKELY:
            # An article at /blog/logout may move to /blog/logout/.
            is_logout = words.judge_url(hops[-1]) is not verdict
        else:
            is_logout = verdict is words.Verdict.LOGOUT
        if is_logout or url in self._labelled:
            count_dropped(self.crawler, "logout/filtered", url, _CAUSE)
            raise IgnoreRequest(_CAUSE)

    def _is_logout(self, url: str, anchors: list[LexborNode]) -> bool:
        words = self._words
        verdict = words.judge_url(url)
        if verdict is words.Verdict.LOGOUT or url in self._labelled:
            return True
        if verdict is words.Verdict.ARTICLE:
            return False
        labels = [(anchor, label) for anchor in anchors for label in _labels(anchor)]
        if any(words.says_logout(label) and not _is_headline(one) for one, label in labels) or any(
            map(_is_styled_as_logout, anchors)
        ):
            self._labelled[url] = True
            return True
        return verdict is words.Verdict.LIKELY and not labels


def _anchors_by_url(response: Response) -> dict[str, list[LexborNode]]:
    anchors = defaultdict(list)
    try:
        document = response.document if response.is_html else None
    except ValueError:
        document = None
    if isinstance(document, HtmlDocument):
        for anchor in (*document.elements("a"), *document.elements("area")):
            href = anchor.attributes.get("href") or "#"
            # A "#" link works by script. Its label does not describe the page that it is on.
            for url in () if href.startswith("#") else web_links(response, [href]):
                anchors[url].append(anchor)
    return anchors


def _labels(anchor: LexborNode) -> list[str]:
    """What a reader, or a screen reader, is told of a link."""
    labels = [anchor.text()]
    for node in (anchor, *anchor.css("img, i, svg, span")):
        labels += [node.attributes.get(name) or "" for name in ("title", "aria-label", "alt")]
    # An icon font may spell its picture: <i class="material-icons">exit_to_app</i> Log out.
    labels.append(anchor.text(deep=False) if anchor.css_first("i, svg, [class*=icon]") else "")
    return [" ".join(label.split()) for label in labels if any(map(str.isalnum, label))]


def _is_headline(anchor: LexborNode) -> bool:
    in_heading = anchor.parent is not None and anchor.parent.tag in _HEADINGS
    return in_heading or anchor.css_first(", ".join(_HEADINGS)) is not None


def _is_styled_as_logout(anchor: LexborNode) -> bool:
    """By its own class or id, or by that of an icon that is all it shows."""
    nodes = [anchor] if anchor.text(strip=True) else [anchor, *anchor.css("[class]")]
    names = (node.attributes.get(name) or "" for node in nodes for name in ("class", "id"))
    # A blog gives its links such classes as "tag-logout".
    return any(
        _LOGOUT_CLASS.search(word) and not word.startswith(("tag-", "category-"))
        for name in names
        for word in name.split()
    )
