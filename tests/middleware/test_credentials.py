from base64 import b64encode

from crawld.http.request import Request
from tests.download.test_proxies import listening
from tests.middleware.helpers import Titles, header_of
from tests.support.nginx import nginx
from tests.support.site import page, redirect
from tests.support.system import free_port, program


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
    assert not any(done.has_written(basic(f"{user}:hunter2")[6:]) for user in "ab")
    assert not done.has_written("hunter2")


def test_a_password_in_the_login_url_is_not_shown(crawl, serve):
    site = serve({"*": page("no form")})
    url = f"http://me:hunter2@127.0.0.1:{site.port}/login"
    done = crawl(site.url, f'[login]\nurl = "{url}"\nfields.user = "me"')
    assert header_of(site, "/login", "Authorization") == [basic("me:hunter2")]
    assert "cannot log in" in done.run.error
    assert not done.has_written("hunter2")


def who_got(sites, name):
    return [{hit.headers[name] for hit in site.hits} for site in sites]


def test_of_a_start_file_only_the_first_site_gets_credentials(crawl, serve, tmp_path):
    sites = [serve({"*": lambda hit: page(hit.path)}, f"127.0.0.{n}") for n in (1, 2)]
    sites[0].pages["/"] = page("/", "/later")
    (tmp_path / "urls").write_text("\n".join(site.url for site in sites))
    job = {"rest": 'start_file = "urls"', "http": 'auth.bearer = "t0k"\ndelay = 5'}
    crawl(None, **job, stop_after="/")
    done = crawl(None, **job)
    assert "/later" in sites[0].paths
    assert who_got(sites, "Authorization") == [{"Bearer t0k"}, {None}]
    assert f"{sites[1].url} gets none of the job's credentials" in done.log


def test_of_a_spider_only_the_first_site_gets_credentials(crawl, serve):
    sites = [serve({"*": page("any")}, f"127.0.0.{n}") for n in (2, 1)]

    class Two(Titles):
        def start_requests(self):
            return (Request(site.url) for site in sites)

    crawl(None, 'spider = "unused:Two"', 'cookies.id = "7"', spider=Two)
    assert who_got(sites, "Cookie") == [{"id=7"}, {None}]


def test_credential_hosts_replaces_the_sources(crawl, serve):
    api = serve({"*": page("api")}, "127.0.0.2")
    site = serve({"*": page("home", api.url)})
    http = 'headers.X-JWT = "t0k"\ncredential_hosts = "127.0.0.2"'
    crawl(site.url, 'scope.hosts = ["127.0.0.1", "127.0.0.2"]', http)
    assert who_got([site, api], "X-JWT") == [{None}, {"t0k"}]


def test_a_range_of_hosts_gets_credentials_and_its_password(crawl, serve):
    site = serve({"*": page("any")}, "127.0.0.2")
    done = crawl(f"http://me:hunter2@127.0.0.{{2..2}}:{site.port}/", http='headers.X-Plan = "1"')
    assert who_got([site], "X-Plan") == [{"1"}]
    assert who_got([site], "Authorization") == [{basic("me:hunter2")}]
    assert not done.has_written(basic("me:hunter2"))


def test_a_follow_rules_headers_stay_on_the_jobs_sites(crawl, serve):
    other = serve({"*": page("other")}, "127.0.0.2")
    site = serve({"*": page("home", "/a", other.url)})
    rule = '{ headers = { Authorization = "hunter2", X-Own = "1", Accept = "text/*" } }'
    done = crawl(site.url, f'scope.hosts = ["127.0.0.1", "127.0.0.2"]\npages.p.follow = {rule}')
    names = ("Authorization", "X-Own", "Accept")
    assert [header_of(site, "/a", name) for name in names] == [["hunter2"], ["1"], ["text/*"]]
    assert [header_of(other, "/", name) for name in names] == [[None], [None], ["text/*"]]
    assert not done.has_written("hunter2")


def test_proxy_authorization_goes_to_the_proxy_and_never_to_the_site(crawl, tmp_path):
    port, config = free_port(), tmp_path / "tinyproxy.conf"
    config.write_text(f"Listen 127.0.0.1\nPort {port}\nBasicAuth user secret\n")
    (tmp_path / "www").mkdir()
    echo = 'default_type text/html; return 200 "<title>got $http_proxy_authorization</title>";'
    with (
        listening([program("tinyproxy"), "-d", "-c", config], port),
        nginx(tmp_path / "www", tls=True, directives=echo) as secure,
    ):
        http = (
            f'ca_file = "{secure.ca_file}"\nheaders.proxy-authorization = "{basic("user:secret")}"'
        )
        assert crawl(secure.url, http=f'{http}\nproxy = "http://127.0.0.1:{port}"').titles == [
            "got"
        ]
        assert crawl(secure.url, http=http).titles == ["got"]
