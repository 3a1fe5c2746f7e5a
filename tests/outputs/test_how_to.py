"""The jobs of the how-to pages, as they are printed there."""

import json

from tests.support.postgres import query
from tests.test_docs import ROOT, blocks


def job_of(page):
    [text] = blocks(f"docs/how-to/{page}.md", "toml")
    return text.replace("http://127.0.0.1:8023/shop/", "http://site.test/")


def crawl(sim, job, **prices):
    rows = (
        f'<article><h3>{name}</h3><p class="price">¥{n}</article>' for name, n in prices.items()
    )
    sim.pages = {"/": "".join(rows)}
    assert "outputs/problems" not in sim.crawl(job, name="books").stats


def test_the_table_follows_the_site(sim, database, monkeypatch):
    monkeypatch.setenv("SHOP_DATABASE", database)
    crawl(sim, job_of("postgres"), 红楼梦=59.7, 围城=39, 活着=28)
    crawl(sim, job_of("postgres"), 红楼梦=45, 围城=39)
    rows = query(database, "SELECT title, price FROM books ORDER BY price")
    assert rows == [("围城", 39), ("红楼梦", 45)]


def test_a_fall_in_price_is_told_as_the_page_shows(sim, serve, monkeypatch):
    inbox = serve({"*": ""})
    monkeypatch.setenv("PRICE_NOTICES", f"json://127.0.0.1:{inbox.port}/")
    crawl(sim, job_of("price-changes"), 红楼梦=59.7, 围城=39, 活着=28)
    crawl(sim, job_of("price-changes"), 红楼梦=45, 围城=41, 边城=20)
    [sent] = (json.loads(hit.body) for hit in inbox.hits)
    shown = (ROOT / "docs/how-to/price-changes.md").read_text()
    assert f"{sent['title']}\n\n{sent['message']}\n" in shown
