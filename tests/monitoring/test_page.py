"""The status page, in Chromium."""

import re

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.monitoring.helpers import (
    BOOKS,
    CONTROL,
    MARKUP,
    WEB,
    details,
    metrics,
    port_of,
    run_again,
)
from tests.support.site import Reply
from tests.support.system import program

expect.set_options(timeout=30_000)

NOISY = f"""
class Noisy:
    def process_item(self, item, spider):
        forged = "2030-01-01T00:00:00.000Z ERROR /?token=s3cretT0ken"
        spider.logger.warning("%s {MARKUP}\\n%s", item["书名"], forged)
        return item
"""
FETCHES = """url => Promise.allSettled(["cors", "no-cors"].map((mode) => fetch(url, {
    method: "POST", mode, credentials: "include", headers: { "X-Requested-With": "crawld" },
})))"""


@pytest.fixture(scope="module")
def chromium():
    path = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def visit(chromium):
    """Opens a daemon's page. No script may fail, break the policy, or load from elsewhere."""
    page, faults, asked, origins = chromium.new_page(has_touch=True), [], [], []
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
    assert rotten.startswith("rotten failing failed 6 5 0 failed ")
    assert books.startswith(f"{BOOKS} ok idle 6 4 0 finished ")
    first = page.locator("main .card").first
    assert words(first.locator("h2, a")) == ["2 of 4 jobs need attention", "broken", "rotten"]
    file_error, run_error = words(first.locator(".note"))
    assert MARKUP in file_error and run_error == "min_items: 5 items, needs 100"
    assert page.locator("main img, main i, button").count() == 0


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
    expect(page.locator("tr.notes")).to_contain_text(re.compile("pages a minute .* Limited by"))
    assert daemon.stop() == 0
    expect(page.locator("#link")).to_contain_text("no answer")


def test_changes_with_their_old_values_and_the_log(project, launch, serve, visit):
    books = {"围城": "39", "边城": MARKUP.replace("<", "&lt;"), "呐喊": "12", "活着": "20"}
    row = "<p><i>{}</i><b>{}</b></p>"
    site = serve({"/": lambda _: "".join(row.format(*book) for book in books.items())})
    project.write("noisy.py", NOISY)
    project.job(f'''
        start = "{site.url}/"
        emit = "changes"
        previous = true
        pipelines = "noisy:Noisy"
        pages.list = {{ each = "p", key = "书名", fields = {{ "书名" = "i", price = "b" }} }}
    ''')
    daemon = launch(WEB)
    daemon.wait_for(outcome="finished")
    books |= {"边城": "18", "三体": "23"}
    del books["呐喊"]
    run_again(daemon)
    page = visit(daemon, "job")
    assert words(page.locator(".recent .heading")) == ["Changes run 2: 1 changed, 1 new, 1 gone"]
    rows = [row.partition(" 127.")[0] for row in words(page.locator(".recent tbody tr"))]
    assert rows == [f"changed 边城 {MARKUP} 18", "new 三体 23", "gone 呐喊 12"]
    assert words(page.locator("del, ins")) == [MARKUP, "18"]
    log = words(page.locator(".log .text"))
    assert log[0].startswith("Run 2 closed") and log[-1].startswith("Run 2 begins")
    assert f"三体 {MARKUP} 2030-01-01T00:00:00.000Z ERROR /?token=***" in log
    assert page.locator("main img").count() == 0


def test_the_buttons_by_keyboard_while_jobs_come_and_go(project, launch, chain, visit):
    project.job(chain.job(), BOOKS)
    daemon = launch(CONTROL)
    daemon.wait_for(BOOKS, state="running")
    page = visit(daemon)
    focused = page.locator(":focus")
    for _ in range(3):
        page.keyboard.press("Tab")
    expect(focused).to_have_accessible_name(f"Pause {BOOKS}")
    project.job("strat = 1", "a")  # which puts a problem and a row before it
    expect(page.locator(".trouble")).to_contain_text("strat")
    for key, state, next_name in [("Enter", "paused", "Resume"), ("Space", "running", "Pause")]:
        page.keyboard.press(key)
        expect(page.locator("#answer")).to_have_text(f"{BOOKS}: {state}")
        expect(focused).to_have_accessible_name(f"{next_name} {BOOKS}")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(focused).to_have_attribute("aria-disabled", "true")
    assert daemon.jobs()[BOOKS]["state"] == "stopped"
    assert daemon.actions(BOOKS) == [(action, "page") for action in ("pause", "resume", "stop")]
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Enter")
    expect(page.locator("h1:focus")).to_have_text(BOOKS)
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    daemon.wait_for(BOOKS, state="running")


def test_the_buttons_on_a_phone_and_not_from_another_site(project, launch, chain, serve, visit):
    project.job(chain.job())
    daemon = launch(CONTROL)
    page = visit(daemon, "job")
    page.set_viewport_size({"width": 320, "height": 600})
    pause = page.get_by_role("button", name="Pause job")
    assert pause.bounding_box()["height"] >= 44
    pause.tap()
    expect(page.locator(".title")).to_contain_text("paused")
    assert page.evaluate("document.documentElement.scrollWidth") == 320

    # The browser now has the password, and sends it whichever page asks.
    ours = f"http://127.0.0.1:{port_of(daemon)}/"
    resume = f"{ours}api/act?name=job&action=resume"
    html = f'<iframe src="{ours}#job"></iframe><form method="post" action="{resume}"></form>'
    for host in ("127.0.0.1", "127.0.0.2"):  # another port of this machine is the harder case
        page.goto(ours)
        page.wait_for_selector("main")
        with page.context.expect_page() as opened:
            page.evaluate("url => { open(url) }", serve({"/": html}, host).url)
        other = opened.value
        other.wait_for_selector("form", state="attached")
        other.evaluate(FETCHES, resume)
        assert other.frames[1].locator("button, #page").count() == 0
        with other.expect_navigation() as posted:
            other.evaluate("document.forms[0].submit()")
        assert posted.value.status == 403
        other.close()
    assert daemon.jobs()["job"]["state"] == "paused"
    assert daemon.actions() == [("pause", "page")]


def test_a_fleet_job(project, launch, chain, database, visit):
    project.job(chain.job("fleet = true"))
    chain.site.pages["/0"] = '<title>首页</title><a href="/1"></a><a href="/gone"></a>'
    chain.site.pages["/gone"] = Reply(status=404)
    daemon = launch(f'{WEB}[fleet]\ndatabase = "{database}"')
    page = visit(daemon, "job")
    expect(page.locator(".nodes")).to_contain_text("(this one)")
    expect(page.locator(".failures")).to_contain_text("HTTP 404")
    expect(page.locator(".fill")).to_contain_text("title100%")
    expect(page.locator(".log")).to_contain_text("/gone: HTTP 404")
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
