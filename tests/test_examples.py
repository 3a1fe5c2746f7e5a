"""Every example job, run by the real command against the real practice site."""

import subprocess
import sys
from pathlib import Path

import pytest

from crawld.practice import demo_job
from tests.support.system import program

EXAMPLES = Path(__file__).parent.parent / "etc" / "examples"


@pytest.fixture(scope="module")
def site():
    command = [sys.executable, "-m", "crawld.practice", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().split()[-1].rstrip("/")
        finally:
            process.kill()


@pytest.fixture
def example(project, site):
    def run(name):
        for path in [*EXAMPLES.glob("*.py"), EXAMPLES / f"{name}.toml"]:
            project.write(path.name, path.read_text().replace("http://127.0.0.1:8023", site))
        finished = project.run(name=name)
        assert finished.code == 0, finished.output
        return finished

    return run


def fields(run, *names):
    return sorted(tuple(item[name] for name in names) for item in run.items)


def test_every_example_has_a_test():
    source = Path(__file__).read_text()
    assert [p.stem for p in EXAMPLES.glob("*.toml") if f'example("{p.stem}")' not in source] == []


def test_the_shop_gives_each_book_of_each_page(example):
    books = fields(example("shop"), "title", "price", "stock", "tags")
    assert len(books) == 60
    assert ("The Quiet Harbour", 12.37, 3, ["travel", "paperback"]) in books
    assert ("The Northern Mill", 7.2, 4, ["mystery", "hardback"]) in books


def test_the_gbk_news_is_read_with_its_dates(example):
    stories = fields(example("news-gbk"), "published", "headline", "text")
    assert len(stories) == 5
    assert stories[0] == (
        "2026-01-05",
        "河畔图书馆延长开放时间",
        "自本周起，阅览室每晚开放至十点。",
    )


def test_the_api_is_followed_to_its_last_page(example):
    books = fields(example("json-api"), "id", "title", "price")
    assert [number for number, _, _ in books] == list(range(1, 61))
    assert books[-1] == (60, "The Northern Mill", 7.2)


def test_the_sitemap_gives_the_books_and_nothing_else(example):
    books = fields(example("sitemap"), "title", "price")
    assert len(books) == 60
    assert ("The Quiet Harbour", 12.37) in books


def test_the_login_opens_the_orders(example, project):
    project.env["PRACTICE_PASSWORD"] = "practice"
    assert fields(example("login"), "number", "title", "total") == [
        (1001, "The Quiet Harbour", 12.37),
        (1002, "The Last Market", 39.77),
        (1003, "The Patient Garden", 27.17),
    ]


def test_the_files_are_downloaded(example, project):
    reports = dict(fields(example("files"), "name", "report"))
    assert len(reports) == 3
    saved = project.directory("files") / reports["Stock of shelf 1"]
    assert saved.read_bytes().startswith(b"title,stock\r\nThe Quiet Harbour,3\r\n")


def test_the_javascript_page_is_rendered(example):
    program("chromium")
    books = fields(example("javascript"), "title", "price")
    assert len(books) == 10
    assert ("The Quiet Harbour", 12.37) in books


def test_the_python_spider_reports_its_broken_links(example, site):
    run = example("broken-links")
    broken = {"/links/moved-away": 404, "/links/out-of-order": 500, "/shop/book/999": 404}
    assert fields(run, "_url", "status") == [(site + path, code) for path, code in broken.items()]
    assert run.stats["failed_url_count"] == 3
    assert "\n".join(["Closed: finished", *(site + path for path in broken)]) in run.output


def test_the_demo_job_walks_the_shop(project, site):
    run = project.run(demo_job(f"{site}/").replace('"250ms"', "0"))
    assert len(set(run.values("title"))) == 60
