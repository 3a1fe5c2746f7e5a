import gzip
import json
import subprocess

from tests.support.site import Reply, page, redirect

JOB = """
    start = "SITE/"
    outputs = {{ format = "csv", path = "{out}" }}
    [pages.list]
    follow = {{ kind = "book" }}
    [pages.book.fields]
    title = "{selector}"
    [http]
    delay = {delay}
    retries = 0
    """


def test_a_rehearsal_is_repeated_from_disk_and_leaves_the_job_alone(project, serve):
    packed = Reply(gzip.compress(page("三体").encode()), headers={"Content-Encoding": "gzip"})
    picture = Reply(b"x", headers={"Content-Type": "image/png"})
    index = page("List", "/moved", "/picture", "/missing", "/busy")
    pages = {"/": index, "/moved": redirect("/1"), "/1": packed, "/picture": picture}
    site = serve(pages | {"/busy": Reply("", 500)})

    def rehearse(selector, delay, *flags):
        site.hits.clear()
        text = JOB.format(out=project.root / "out.csv", selector=selector, delay=delay)
        path = project.job(text.replace("SITE", site.url))
        done = project.crawld("run", path, "--cache", "-o", "-", *flags)
        return sorted(json.loads(line)["title"] for line in done.stdout.splitlines())

    assert rehearse("h1", 0) == ["三体"]
    site.pages["/busy"] = page("Back")
    assert (rehearse("h1", 0), site.paths) == (["Back", "三体"], ["/busy"])
    assert (rehearse("title", 3600), site.hits) == (["Back", "三体"], [])
    tried = project.crawld("try", "job", f"{site.url}/moved", "--kind", "book", "--cache", "--json")
    assert (json.loads(tried.stdout), site.hits) == (
        {"items": [{"title": "三体"}], "requests": []},
        [],
    )
    assert not (project.state / "jobs").exists() and not (project.root / "out.csv").exists()
    rehearse("h1", 0, "--fresh")
    assert len(site.paths) == 6


def test_a_login_is_replayed_and_a_ban_page_is_not(project, serve):
    bans = ["<p class=ban>"]
    form = "<form method=post><input name=user><input type=password name=pw></form>"

    def login(hit):
        welcome = Reply(status=303, headers={"Location": "/", "Set-Cookie": "in=1"})
        return welcome if hit.method == "POST" else form

    def home(hit):
        return page("Home", "/1") if hit.headers["Cookie"] else redirect("/login")

    site = serve({"/login": login, "/": home, "/1": lambda hit: bans.pop() if bans else page("1")})
    path = project.job(f"""
        start = "{site.url}/"
        login = {{ url = "{site.url}/login", fields = {{ user = "a", pw = "b" }} }}
        [http]
        delay = 0
        blocked = {{ css = ".ban", wait = "100ms" }}
        """)
    for _ in range(2):
        site.hits.clear()
        done = project.crawld("run", path, "--cache")
        assert "with 2 pages and 2 items" in done.stdout
    assert (site.hits, "blocked" in done.stderr) == ([], False)


def test_try_reads_a_saved_page_and_fetches_nothing(project, serve):
    site = serve({})
    text = JOB.format(out="out.csv", selector="h1", delay=0).replace("SITE", site.url)
    project.job(text.replace("delay", 'encoding = "gbk"\n    delay'))
    saved = project.root / "页面.html"
    saved.write_bytes(page("三体", "next").encode("gbk"))

    def tried(*flags):
        return json.loads(project.crawld("try", "job", saved.name, "--json", *flags).stdout)

    link = {"url": f"{site.url}/next", "method": "GET", "kind": "book"}
    assert tried() == {"items": [], "requests": [link]}
    assert tried("--kind", "book")["items"] == [{"title": "三体"}]
    saved.write_text("<!-- saved from url=(0019)http://shop.test/a/ -->" + page("", "next"))
    assert (tried()["requests"][0]["url"], site.hits) == ("http://shop.test/a/next", [])


def test_the_shell_fetches_as_its_job_does_and_goes_on_after_a_mistake(project, serve):
    site = serve({"/": page("List", "/1"), "/1": "<b>£1,200.50</b>"})
    project.job(f'start = "{site.url}/"\n[http]\ndelay = 0\nheaders.X-Shop = "a"')
    typed = """
        response.css("h1").get()
        fetch("/1")
        field({"css": "b", "type": "flaot"})
        fetch("http://")
        field('{ css = "b", type = "float" }')
        """
    shell = project.start("shell", site.url, "--job", "job", stdin=subprocess.PIPE)
    shown = shell.communicate("\n".join(map(str.strip, typed.splitlines())), timeout=60)[0]
    for part in ("List", f"200 {site.url}/1", "did you mean 'float'?", ">>> 1200.5\n"):
        assert part in shown
    assert (shell.returncode, "Traceback" in shown) == (0, False)
    assert (site.hits[-1].headers["X-Shop"], project.state.exists()) == ("a", False)
