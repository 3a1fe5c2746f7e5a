from base64 import b64encode

from tests.middleware.helpers import header_of
from tests.support.nginx import nginx
from tests.support.site import page, redirect
from tests.support.system import free_port


def basic(text):
    return "Basic " + b64encode(text.encode()).decode()


def test_credentials_never_cross_hosts_or_ports(crawl, serve, monkeypatch):
    monkeypatch.setenv("PLAN", "hunter2")
    others = [serve({"*": page("other")}, "127.0.0.2"), serve({"*": page("other")})]
    hops = {f"/{n}": redirect(f"{other.url}/hop") for n, other in enumerate(others)}
    site = serve({"/": page("home", *(other.url for other in others)), **hops})
    done = crawl(
        None,
        f"""
        start = ["{site.url}/", {{ url = "{site.url}/{{0..1}}", headers = {{ X-Own = "1" }} }}]
        [scope]
        hosts = ["127.0.0.1", "127.0.0.2"]
        """,
        'auth = { user = "名", password = "hunter2" }\ncookies = { id = "hunter2" }\n'
        'headers = { X-Plan = { env = "PLAN" }, X-Api-Key = "hunter2", Accept-Language = "zh" }\n'
        'user_agent = "Shelfbot/2"',
    )
    ours = site.hits[-1].headers
    assert ours["Authorization"] == basic("名:hunter2")
    assert (ours["Cookie"], ours["X-Plan"], ours["X-Api-Key"]) == ("id=hunter2", *["hunter2"] * 2)
    for other in others:
        assert sorted(other.paths) == ["/", "/hop"]
        for hit in other.hits:
            names = {"Host", "User-Agent", "Accept", "Accept-Encoding", "Accept-Language"}
            assert set(hit.headers) - {"Referer"} == names
            assert hit.headers["User-Agent"] == "Shelfbot/2"
    assert not done.has_written("hunter2")


def test_a_bearer_token_reaches_the_hosts_of_a_start_file(crawl, serve, tmp_path):
    site = serve({"/": page("home", "/a")})
    (tmp_path / "urls").write_text(site.url)
    crawl(None, 'start_file = "urls"', 'auth = { bearer = "t0k" }')
    assert {hit.headers["Authorization"] for hit in site.hits} == {"Bearer t0k"}


def test_a_password_in_a_start_url_is_sent_to_its_site_and_never_stored(crawl, serve):
    site = serve({"*": page("other")})
    site.pages["/"] = page("home", f"{site.url}/a")
    done = crawl(f"http://me:hunter2%40@127.0.0.1:{site.port}/")
    assert header_of(site, "/a", "Authorization") == [basic("me:hunter2@")]
    assert not done.has_written("hunter2")


def test_a_site_named_with_https_gets_no_credentials_over_http(crawl, serve, tmp_path):
    plain = serve({"*": page("plain")})
    (tmp_path / "www").mkdir()
    moved = f"location = /go {{ return 302 {plain.url}/; }}"
    with nginx(tmp_path / "www", tls=True, directives=moved) as secure:
        # A start URL that fails, but names the plain server's host and port with https.
        starts = [f"{secure.url}/go", f"https://127.0.0.1:{plain.port}/"]
        http = f'auth = {{ bearer = "t0k" }}\nca_file = "{secure.ca_file}"\nretries = 0'
        crawl(starts, http=f"{http}\ntimeout = 2")
    assert header_of(plain, "/", "Authorization") == [None]


def test_proxies_take_turns_and_a_dead_one_is_passed_over(crawl, serve):
    proxies = [serve({"*": lambda hit: page(hit.path)}) for _ in range(2)]
    urls = [f"http://127.0.0.1:{free_port()}", *(proxy.url for proxy in proxies)]
    origin = f"http://127.0.0.2:{free_port()}"
    done = crawl(f"{origin}/{{1..6}}", http=f"proxy = {urls}\nrobots = false\nper_host = 1")
    assert done.titles == [f"{origin}/{n}" for n in range(1, 7)]
    assert [len(proxy.hits) for proxy in proxies] == [3, 3]
    assert done.stats["retry/count"] == 1


def test_passwords_in_a_start_file_are_sent_after_a_restart_and_never_shown(crawl, serve, tmp_path):
    site = serve({"*": lambda hit: page(hit.path)})
    site.pages["/2"] = page("/2", "/linked")
    address = f"127.0.0.1:{site.port}"
    lines = [f"http://a:hunter2@{address}/1", f"http://b:hunter2@{address}/2"]
    lines += ["me:hunter2@example.org/", "http://me:hunter2@[broken", "ftp://me:hunter2@a.test"]
    (tmp_path / "urls").write_text("\n".join(lines))
    job = {"rest": 'start_file = "urls"', "http": "delay = 5"}
    crawl(None, **job, stop_after="/1")
    done = crawl(None, **job)
    assert [header_of(site, path, "Authorization") for path in ("/1", "/2", "/linked")] == [
        [basic(f"{user}:hunter2")] for user in "abb"
    ]
    assert done.titles == ["/1", "/2", "/linked"]
    assert "urls:3: " in done.log
    results = (done.crawler.directory / "latest").iterdir()
    assert not any(basic("b:hunter2") in path.read_text() for path in results)
    assert not done.has_written("hunter2")


def test_a_password_in_the_login_url_is_not_shown(crawl, serve):
    site = serve({"*": page("no form")})
    url = f"http://me:hunter2@127.0.0.1:{site.port}/login"
    done = crawl(site.url, f'[login]\nurl = "{url}"\nfields.user = "me"')
    assert header_of(site, "/login", "Authorization") == [basic("me:hunter2")]
    assert "cannot log in" in done.run.error
    assert not done.has_written("hunter2")
