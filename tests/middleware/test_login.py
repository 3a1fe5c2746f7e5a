import threading
from urllib.parse import parse_qs

import pytest

from tests.support.site import Reply, page, redirect

PASSWORD = "hunter2密"
FORM = """<title>log in</title><form action="/search"><input name="q"></form>
<form method="post" action="/session"><input type="hidden" name="csrf" value="c5rf">
<input name="user"><input type="password" name="password"></form>"""


class Club:
    """A site whose logins last for so many pages."""

    def __init__(self, serve, logged_out=None, lasts=1000, refusal=FORM):
        self.logged_out = logged_out or redirect("/login?next=x")
        self.lasts, self.refusal = lasts, refusal
        self.logins = self.tries = self.left = 0
        self.lock = threading.Lock()
        self.site = serve(
            {
                "/robots.txt": "User-agent: *\nDisallow: /login\nDisallow: /session",
                "/login": Reply(FORM, headers={"Set-Cookie": "csrf=c5rf"}),
                "/sso": redirect("/login"),
                "/session": self.log_in,
                "/welcome": "<p class=me>",
                "*": self.show,
            }
        )

    def log_in(self, hit):
        self.tries += 1
        right = {"csrf": ["c5rf"], "user": ["me"], "password": [PASSWORD]}
        if parse_qs(hit.body.decode()) != right or "csrf=c5rf" not in hit.headers["Cookie"]:
            return self.refusal
        with self.lock:
            self.logins, self.left = self.logins + 1, self.lasts
        return Reply("", 303, {"Location": "/welcome", "Set-Cookie": f"id={self.logins}."})

    def show(self, hit):
        with self.lock:
            if not self.left or f"id={self.logins}." not in hit.headers.get("Cookie", ""):
                return self.logged_out
            self.left -= 1
        return page(hit.path, "/login") + "<p class=me>"

    def job(self, password=PASSWORD, expect='expect = ".me"', pages=12):
        return {
            "start": f"{self.site.url}/{{01..{pages}}}",
            "rest": f"""
                [login]
                url = "{self.site.url}/login"
                fields = {{ user = "me", password = "{password}" }}
                {expect}
                """,
            "http": "per_host = 4",
        }


ALL = [f"/{n:02}" for n in range(1, 13)]


def test_one_login_serves_every_page_and_the_next_run(crawl, serve):
    club = Club(serve)
    done = crawl(**club.job())
    assert (done.titles, done.failed, done.stats["login/count"]) == (ALL, {}, 1)
    assert not done.has_written("hunter2")
    assert crawl(**club.job()).titles == ALL
    assert club.tries == 1


@pytest.mark.parametrize(
    ("logged_out", "expect"),
    [
        (redirect("/login?next=x"), ""),
        (redirect("/sso"), ""),
        ('<meta http-equiv="refresh" content="0;url=/login">', ""),
        (Reply("", 401), ""),
        (Reply("", 403), ""),
        (FORM, ""),
        (page("teaser"), 'expect = ".me"'),
    ],
    ids=["redirect", "detour", "refresh", "401", "403", "form in place", "expect"],
)
def test_an_expired_login_is_renewed_and_no_page_is_read_logged_out(
    crawl, serve, logged_out, expect
):
    club = Club(serve, logged_out, lasts=7)
    done = crawl(**club.job(expect=expect))
    assert (done.titles, done.failed) == (ALL, {})
    assert 2 <= club.logins <= 3


@pytest.mark.parametrize(
    ("refusal", "expect", "cause"),
    [
        (FORM, "", "showed the form again"),
        (Reply("", 403), "", "answered with HTTP 403"),
        ("Wrong password", "", "still leads to the login page"),
        ("Wrong password", 'expect = ".me"', "still leads to the login page"),
    ],
)
def test_a_wrong_password_is_tried_once_and_fails_the_run(crawl, serve, refusal, expect, cause):
    club = Club(serve, refusal=refusal)
    done = crawl(**club.job("hunter3", expect))
    assert (done.run.status, done.titles, club.tries) == ("failed", [], 1)
    assert done.run.error.startswith(f"cannot log in at {club.site.url}/login: ")
    assert cause in done.run.error
    assert not done.has_written("hunter3")
    assert crawl(**club.job()).titles == ALL


def test_a_page_that_always_looks_logged_out_fails_alone(crawl, serve):
    club = Club(serve)
    club.site.pages["/05"] = page("public")
    done = crawl(**club.job())
    assert done.titles == [title for title in ALL if title != "/05"]
    assert done.failed == {
        f"{club.site.url}/05": "the page lacks '.me', even just after logging in"
    }


def test_logins_that_never_help_are_not_tried_without_end(crawl, serve):
    club = Club(serve, lasts=0)
    done = crawl(**club.job(pages=99))
    assert (done.run.status, club.tries) == ("failed", 10)


def test_a_page_without_the_form_is_named(crawl, serve):
    club = Club(serve)
    club.site.pages["/login"] = page("maintenance")
    assert "name the form in [login] submit" in crawl(**club.job()).run.error


def test_the_password_is_not_sent_on_to_another_site(crawl, serve):
    club, other = Club(serve), serve({"*": page("other")}, "127.0.0.2")
    club.site.pages["/session"] = redirect(other.url, 307)
    job = club.job()
    done = crawl(job["start"], job["rest"] + '[scope]\nhosts = "*"\nprivate = true')
    assert "redirected to another site" in done.run.error
    club.site.pages["/login"] = FORM.replace("/session", other.url)
    assert "out of scope" in crawl(**job).run.error
    assert other.hits == []


def test_the_command_reports_a_wrong_password_without_showing_it(project, serve):
    club = Club(serve)
    project.env["CLUB"] = "hunter3"
    done = project.run(f"""
        start = "{club.site.url}/"
        [login]
        url = "{club.site.url}/login"
        fields = {{ user = "me", password = {{ env = "CLUB" }} }}
        [log]
        level = "debug"
        events = "all"
        """)
    assert done.code == 1
    assert "cannot log in" in done.output
    assert "hunter3" not in done.output + done.log + str(done.events) + str(done.stats)


def test_pages_that_the_account_may_not_see_fail_alone_and_cost_few_logins(crawl, serve):
    club = Club(serve)
    club.site.pages.update({path: Reply("", 403) for path in ALL[::2]})
    done = crawl(**club.job() | {"http": "per_host = 1\nconcurrency = 1"})
    assert (done.titles, list(done.failed.values())) == (ALL[1::2], ["HTTP 403"] * 6)
    assert club.logins == 4


def test_a_form_to_register_with_is_no_sign_of_being_logged_out(crawl, serve):
    club = Club(serve)
    club.site.pages["/02"] = page("/02") + FORM + "<input type=password name=again>"
    done = crawl(**club.job(expect=""))
    assert (done.titles, club.logins) == (ALL, 1)
