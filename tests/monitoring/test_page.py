"""The status page, in Chromium."""

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.monitoring.helpers import BOOKS, MARKUP, WEB, details, metrics, port_of
from tests.support.site import Reply
from tests.support.system import program

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def chromium():
    path = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def visit(chromium):
    """Opens a daemon's page. No script may fail, break the policy, or load from elsewhere."""
    page, faults, asked, origins = chromium.new_page(), [], [], []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog.message))
    page.on("console", lambda said: "Failed to load" in said.text or faults.append(said.text))
    page.on("request", lambda request: asked.append(request.url))

    def open_page(daemon, job=""):
        origins.append(f"http://127.0.0.1:{port_of(daemon)}/")
        origins.append(origins[-1].replace("//", f"//crawld:{daemon.password}@"))
        page.goto(f"{origins[-1]}#{job}")
        page.wait_for_selector("main")
        return page

    yield open_page
    page.close()
    assert faults == []
    assert [url for url in asked if not url.startswith(tuple(origins))] == []


def words(locator):
    return [" ".join(text.split()) for text in locator.all_inner_texts()]


def open_books(page):
    page.get_by_role("link", name=BOOKS).click()
    expect(page.locator("h1")).to_have_text(BOOKS)
    return page


def test_every_job_is_listed_with_its_state(settled, visit):
    page = visit(settled)
    broken, leap, rotten, books = words(page.locator("tr.job"))
    assert broken.startswith("broken invalid")
    assert leap.startswith("leap idle – – – – in ")
    assert rotten.startswith("rotten failed 6 5 0 failed ")
    assert books.startswith(f"{BOOKS} idle 6 4 0 finished ")
    file_error, run_error = words(page.locator(".note"))
    assert MARKUP in file_error and run_error == "5 items, needs 100"
    assert page.locator("main img, main i").count() == 0


def test_a_job_in_full_with_scraped_text_as_text(settled, visit):
    page = open_books(visit(settled))
    page.reload()
    expect(page.locator(".chart path.pages")).to_have_count(1)
    assert words(page.locator(".statuses .meter")) == ["200 5", "404 2"]  # with robots.txt
    assert words(page.locator(".fill .meter")) == ["title 100%", "price 75%"]
    assert {"围城", MARKUP, "12345678901234567"} < set(words(page.locator(".recent td")))
    assert words(page.locator(".runs tbody tr"))[0].startswith("1 finished")
    [failure] = words(page.locator(".failures li"))
    assert "/gone HTTP 404 run 1 · 1 attempt · linked from 127.0.0.1" in failure
    assert page.locator("main img, main i").count() == 0
    assert page.locator(".recent a").count() == 3  # a URL with its token hidden is no link


def test_it_fits_a_phone_and_follows_a_dark_theme(settled, visit):
    page = visit(settled)
    ground = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(ground)
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(ground) != light
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert open_books(page).evaluate("document.documentElement.scrollWidth") == 360


def test_a_job_that_has_not_run_and_one_that_is_not_there(settled, visit):
    assert words(visit(settled, "leap").locator(".card")) == ["It has not run yet."]
    expect(visit(settled, "nope").locator("main")).to_contain_text("There is no job named nope.")


def test_the_chart_shows_rates_and_a_pause_as_a_gap(settled, visit):
    samples = [[0, 0, 0], [10, 100, 50], [1000, 100, 50], [1010, 300, 50]]
    titles = visit(settled).evaluate(
        """async (samples) => {
            const { chart } = (await import("./chart.js")).throughput(samples);
            return [...chart.querySelectorAll("title")].map((title) => title.textContent);
        }""",
        samples,
    )
    assert [title.rpartition(": ")[2].removesuffix(" items per second") for title in titles] == [
        "10 pages and 5",
        "0 pages and 0",
        "20 pages and 0",
    ]


def test_it_keeps_up_by_itself_and_says_when_the_daemon_is_gone(project, launch, chain, visit):
    daemon = launch(WEB)
    page = visit(daemon)
    expect(page.locator("main")).to_contain_text("No jobs yet")
    project.job(chain.job())
    expect(page.locator("td.state")).to_have_text("running")
    expect(page.locator(".progress")).to_contain_text("%")
    assert daemon.stop() == 0
    expect(page.locator("#link")).to_contain_text("no answer")


def test_a_fleet_job(project, launch, chain, database, visit):
    project.job(chain.job("fleet = true"))
    chain.site.pages["/0"] = '<title>首页</title><a href="/1"></a><a href="/gone"></a>'
    chain.site.pages["/gone"] = Reply(status=404)
    daemon = launch(f'{WEB}[fleet]\ndatabase = "{database}"')
    page = visit(daemon, "job")
    expect(page.locator(".nodes")).to_contain_text("(this one)")
    expect(page.locator(".failures")).to_contain_text("HTTP 404")
    expect(page.locator(".fill")).to_contain_text("title100%")
    last = max(map(int, chain.finish()))
    done = daemon.wait_for(outcome="finished", state="idle")
    expect(page.locator(".runs")).to_contain_text("finished")
    expect(page.locator(".recent td").first).to_have_text(str(last))
    assert details(daemon)["samples"][-1][2] == metrics(daemon)["items_total"] == done["items"]


def test_the_link_of_the_demo_is_signed_in(project, chromium):
    project.env["TMPDIR"] = str(project.root)
    line = next(line for line in project.start("demo").stdout if "Watch it" in line)
    page = chromium.new_page()
    page.goto(line.split()[-1])
    expect(page.locator("h1")).to_have_text("demo")
    page.close()
