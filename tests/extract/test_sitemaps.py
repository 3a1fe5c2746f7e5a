import gzip
from datetime import UTC, datetime

import pytest

from crawld.extract import sitemaps
from crawld.extract.sitemaps import Entry, read_sitemap
from crawld.selector import DocumentError

A, B = "http://s.test/a?x=1&y=2", "http://s.test/新"
ESCAPED = A.replace("&", "&amp;")
PLAIN = f"""<?xml version="1.0" encoding="UTF-8"?>
<urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9" xmlns:image="urn:image">
<url><image:image><image:loc>http://s.test/1.png</image:loc></image:image><loc>{ESCAPED}</loc></url>
<url><image:loc>http://s.test/2.png</image:loc><loc>
  {B}
</loc></url><url></url></urlset>"""

SAME_URLS = {
    "plain": PLAIN.encode(),
    "gzipped": gzip.compress(PLAIN.encode()),
    "byte-order mark and blank lines": f"\ufeff\r\n\n{PLAIN}".encode(),
    "another namespace": PLAIN.replace("sitemaps.org", "google.com").encode(),
    "undeclared prefix": PLAIN.replace(' xmlns:image="urn:image"', "").encode(),
    "cdata": PLAIN.replace(ESCAPED, f"<![CDATA[{A}]]>").encode(),
    "bare ampersand": PLAIN.replace(ESCAPED, A).encode(),
    "gbk": PLAIN.replace("UTF-8", "GBK").encode("gbk"),
    "comment after": f"{PLAIN}<!-- cached -->junk".encode(),
    "control character": PLAIN.replace("<url></url>", "<url>\x0b</url>").encode(),
    "nested": f"<urlset><urlset><url><loc>{A}</loc></url></urlset>"
    f"<url><loc>{B}</loc></url></urlset>".encode(),
    "grouped": f"<urlset><shop><url><loc>{A}</loc></url></shop>"
    f"<url><loc>{B}</loc></url></urlset>".encode(),
    "joined": f"<urlset><url><loc>{A}</loc></url></urlset><?xml version='1.0'?>"
    f"<urlset><url><loc>{B}</loc></url></urlset>".encode(),
    "stray end tags": PLAIN.replace("</url>", "</p></div></url></b>").encode(),
    "after a warning": f"<br />\n<b>Warning</b>: late<br />\n{PLAIN}".encode(),
    "escaped in cdata": PLAIN.replace(ESCAPED, f"<![CDATA[{ESCAPED}]]>").encode(),
    "prefixed": f'<s:urlset xmlns:s="urn:s"><s:url><s:loc>{A}</s:loc></s:url>'
    f"<s:url><s:loc>{B}</s:loc></s:url></s:urlset>".encode(),
    "text": f"\ufeff{A}\r\n\r\n {B} ".encode(),
    "rss": f"""<rss><channel><link>http://s.test/</link><image><url>http://s.test/i</url></image>
        <item><title>&nbsp;</title><guid>http://s.test/?p=1</guid><link>{ESCAPED}</link></item>
        <item><guid>{B}</guid></item><item><guid isPermaLink="false">http://s.test/id</guid></item>
        </channel></rss>""".encode(),
    "rss 1.0": f"""<rdf:RDF xmlns:rdf="urn:rdf" xmlns="urn:rss"><channel><link>/</link></channel>
        <item><link>{A}</link></item><item><link>{B}</link></item></rdf:RDF>""".encode(),
    "atom": f"""<feed xmlns="http://www.w3.org/2005/Atom"><link href="http://s.test/"/>
        <entry><link rel="enclosure" href="/1.mp3"/><link href="{ESCAPED}"/></entry>
        <entry><link rel="alternate" href="{B}"/></entry></feed>""".encode(),
}


@pytest.mark.parametrize("form", SAME_URLS)
def test_every_page_is_found_and_no_image(form):
    assert list(read_sitemap(SAME_URLS[form])) == [Entry(A), Entry(B)]


@pytest.mark.parametrize(
    "body",
    [
        b"<sitemapindex><sitemap><loc>/s.xml</loc></sitemap></sitemapindex>",
        b"User-agent: *\nDisallow: /x\n# Sitemap: /old.xml\nSITEMAP : /s.xml # new",
    ],
)
def test_an_index_and_robots_txt_lead_to_sitemaps(body):
    assert list(read_sitemap(body)) == [Entry("/s.xml", is_sitemap=True)]


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("2026-01-05T17:30:00+08:00", datetime(2026, 1, 5, 9, 30, tzinfo=UTC)),
        ("Mon, 05 Jan 2026 09:30:00 GMT", datetime(2026, 1, 5, 9, 30, tzinfo=UTC)),
        ("2026-01-05", datetime(2026, 1, 6, tzinfo=UTC)),
        ("2026-03-09+05:30", datetime(2026, 3, 9, 18, 30, tzinfo=UTC)),
        ("2026-03-09-0400", datetime(2026, 3, 10, 4, tzinfo=UTC)),
        ("2026-03-09Z", datetime(2026, 3, 10, tzinfo=UTC)),
        ("2026/3/9", datetime(2026, 3, 10, tzinfo=UTC)),
        ("20260309", datetime(2026, 3, 10, tzinfo=UTC)),
        ("Mon, 09 Mar 2026", datetime(2026, 3, 10, tzinfo=UTC)),
        ("2028-02", datetime(2028, 3, 1, tzinfo=UTC)),
        ("2026-12-05:00", datetime(2027, 1, 1, 5, tzinfo=UTC)),
        ("2026", datetime(2027, 1, 1, tzinfo=UTC)),
        ("2026/3/9 8:05:00", datetime(2026, 3, 9, 8, 5, tzinfo=UTC)),
        ("2026-03-09t08:05:00.5z", datetime(2026, 3, 9, 8, 5, 0, 500_000, tzinfo=UTC)),
        ("2026-13", None),
        ("0000-00-00", None),
        ("yesterday", None),
    ],
)
def test_lastmod(text, moment):
    body = f"<urlset><url><loc>/</loc><lastmod>{text}</lastmod></url></urlset>"
    (entry,) = read_sitemap(body.encode())
    assert entry.changed_at == (moment and moment.timestamp())


def test_the_links_of_a_feed_follow_its_xml_base():
    body = b"""<feed xml:base="../news/"><entry><link href="a"/></entry>
        <entry xml:base="old/"><link href="b"/></entry></feed>"""
    links = [entry.link for entry in read_sitemap(body, "http://s.test/feeds/all")]
    assert links == ["http://s.test/news/a", "http://s.test/news/old/b"]


def test_an_entry_whose_end_tag_is_missing_loses_none():
    body = b"<urlset><url><loc>/a</loc><url><loc>/b</loc></url></urlset>"
    assert {entry.link for entry in read_sitemap(body)} == {"/a", "/b"}


def read_until_refused(body, cause):
    entries = []
    with pytest.raises(DocumentError, match=cause):
        entries.extend(read_sitemap(body))
    return entries


def test_urls_past_the_limit_are_refused_after_the_others_are_given():
    urls = "".join(f"<url><loc>/{n}</loc></url>" for n in range(50_001))
    entries = read_until_refused(f"<urlset>{urls}</urlset>".encode(), "more than 50,000 URLs")
    assert [entry.link for entry in entries] == [f"/{n}" for n in range(50_000)]


def test_the_size_limit_applies_while_inflating(monkeypatch):
    monkeypatch.setattr(sitemaps, "MAX_SIZE", 2**20)
    assert not read_until_refused(gzip.compress(b"<urlset>" + b" " * 2**21), "larger than 1 MB")


def test_a_sitemap_that_breaks_off_gives_what_it_had():
    body = PLAIN.encode()
    assert read_until_refused(body[: body.index(b"2.png")], "breaks off") == [Entry(A)]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"<!DOCTYPE html><html><p>Not found", "starts with <html>"),
        (b"<!doctype html><html><p>Not found", "not a sitemap"),
        (b"User-agent: *", "no Sitemap: line"),
        (b"", "not a sitemap"),
        (b"x" * 100_000, "a line is longer"),
        (gzip.compress(PLAIN.encode())[:40], "gzip data is damaged"),
        (b"<urlset>" + b"<a>" * 1000, "nested more than 256 deep"),
    ],
    ids=range(7),
)
def test_what_is_not_a_sitemap_is_named(body, cause):
    assert not read_until_refused(body, cause)


@pytest.mark.parametrize(
    ("label", "encoding"),
    [("gb2312", "gbk"), ("UTF-16", "utf-16"), ("UTF-16", "utf-8"), ("no-such", "utf-8")],
)
def test_a_feed_is_read_in_the_encoding_that_a_browser_would_use(label, encoding):
    items = "<item><title>镕</title><link>http://a.test/镕</link></item>" * 1000
    feed = f'\n<?xml version="1.0" encoding="{label}"?><rss><channel>{items}</channel></rss>'
    links = [entry.link for entry in read_sitemap(feed.encode(encoding))]
    assert links == ["http://a.test/镕"] * 1000
