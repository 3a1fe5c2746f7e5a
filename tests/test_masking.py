"""Which of a job's values are masked, in which spellings, and what is left alone."""

import json
import pickle
from base64 import b64encode
from urllib.parse import quote, quote_plus

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawld.config import job_from_dict
from crawld.config.schema import job_schema
from crawld.exceptions import ConfigError
from crawld.masking import SEALED, Credential, Reach, Secrets

KEY = "f3A9c27Be61d40aa"
HOME = "https://shop.example/"


def job(start=HOME, **keys):
    return job_from_dict({"start": start, **keys}, "job", "/")


@pytest.mark.parametrize(
    "name",
    [
        *("api_key", "apiKey", "APIKEY", "key", "sig", "sign", "X-Amz-Signature", "access_token"),
        *("token", "private_token", "client_secret", "appkey", "ak", "pwd", "auth", "密码"),
        *("subscription-key", "user[password]", "PHPSESSID"),
    ],
)
def test_a_key_in_a_start_url_is_masked(name):
    loaded = job(f"{HOME}?q=tea&{name}={KEY}&page=2")
    assert loaded.secrets.mask_data(f"?{quote(name)}={KEY}&page=3") == f"?{quote(name)}=***&page=3"
    assert KEY not in loaded.to_toml() + repr(loaded)


@pytest.mark.parametrize(
    "query",
    [
        *("key=1", "key=shoes", "key=手机", "key=green+tea", "token=BTC", "auth=true"),
        *(f"page_token={KEY}", f"nextPageToken={KEY}", f"id={KEY}", f"keyword={KEY}"),
        *(f"author={KEY}", f"design={KEY}", "key={1..9}", "key=2026-01-02", f"sort_key={KEY}"),
    ],
)
def test_an_ordinary_parameter_is_no_secret(query):
    loaded = job(f"{HOME}?{query}")
    assert not loaded.secrets and query in loaded.to_toml()


def test_keys_that_name_pages_stay_and_two_accounts_stay_two():
    assert not job([f"{HOME}?key=B00A1{n}" for n in range(3)]).secrets
    urls = [f"{HOME}?api_key={KEY}{n}" for n in range(2)]
    secrets = job(urls).secrets
    masked = secrets.mask_data(urls)
    assert masked == [f"{HOME}?api_key=***", f"{HOME}?api_key=***2"]
    assert list(map(secrets.unmask, masked)) == urls


def test_every_spelling_is_masked():
    value = 'p@ss "wörd"/密+9'
    secrets = job(http={"auth": {"user": "me", "password": value}}).secrets
    spellings = [value, quote(value), quote_plus(value), quote(quote(value, safe=""))]
    spellings += [json.dumps(value)[1:-1], json.dumps(value, ensure_ascii=False)[1:-1]]
    spellings += [b64encode(f"me:{value}".encode()).decode(), str(value.encode())[2:-1]]
    assert {secrets.mask_data(f"({one})") for one in spellings} == {"(***)"}
    script = json.dumps({"script": json.dumps(value)}).encode()
    assert json.loads(secrets.mask_json(script)) == {"script": '"***"'}
    line = json.dumps({"a": [f"x{value}"], "n": 2**60}).encode()
    assert json.loads(secrets.mask_json(line)) == {"a": ["x***"], "n": 2**60}


@pytest.mark.parametrize("password", ["test", "1", "password", "admin123", "12345678", "密码"])
def test_a_common_value_is_masked_after_its_name_and_spoils_no_data(password):
    secrets = job(f"{HOME}?password={password}").secrets
    data = [f"a {password} b", password, f"{HOME}{password}/?id={password}&password={password}0"]
    assert secrets.mask_data(data) == data
    assert secrets.mask_data(f"{HOME}?password={quote(password)}&a") == f"{HOME}?password=***&a"
    assert secrets.mask_message("the latest test of 1 password") == "the latest test of 1 password"


def test_what_is_only_sent_like_a_credential_spoils_no_data():
    shop = "8f14e45f-ceea-467f-a0e6-0123456789ab"
    headers = {"X-Version": "2024-01-01", "Referer": HOME, "X-Shop-Id": shop, "X-City": "beijing"}
    http = {"headers": headers, "cookies": {"currency": "USD"}, "params": {"format": "json"}}
    login = {"url": HOME, "fields": {"username": "lin_wei_1984x"}}
    data = [*headers.values(), "?currency=USD&format=json", "by lin_wei_1984x"]
    assert job(http=http, login=login).secrets.mask_data(data) == data


def test_a_message_loses_a_weak_password_and_the_beginning_of_a_long_token():
    token = KEY * 20
    http = {"auth": {"user": "me", "password": "hunter2"}, "headers": {"X-Jwt": token}}
    secrets = job(http=http).secrets
    assert secrets.mask_message(f"hunter2, hunter22, {token[:150]}…") == "***, hunter22, ***…"


def test_show_masks_all_but_harmless_headers_and_keeps_references(monkeypatch):
    monkeypatch.setenv("PW", KEY)
    reference = {"env": "PW"}
    keys = {
        "start": [
            {"url": "https://t0ken@shop.example/", "post_json": {"a": [{"b": reference}]}},
            {"url": HOME, "post_form": {"a": [reference, 1]}, "headers": {"X-Own": "b"}},
        ],
        "http": {
            "headers": {"X-JWT": "a", "Accept-Language": "zh"},
            "params": {"lang": "zh", "k": reference, "id": KEY, "tag": ["a", 2]},
            "credential_hosts": "*.shop.example",
        },
    }
    jsonschema.validate(keys, job_schema())
    loaded = job(**keys)
    first, second = (shown := loaded.dump())["start"]
    assert first == {"url": "https://***@shop.example/", "post_json": {"a": [{"b": reference}]}}
    assert (second["post_form"], second["headers"]) == ({"a": [reference, "1"]}, {"X-Own": "***"})
    assert shown["http"]["headers"] == {"X-JWT": "***", "Accept-Language": "zh"}
    assert shown["http"]["params"] == {"lang": "zh", "k": reference, "id": "***", "tag": ["a", "2"]}
    assert pickle.loads(pickle.dumps(loaded)) == loaded == job(**keys)


def test_a_changed_secret_is_a_changed_job_with_the_same_requests(monkeypatch):
    start = {"url": HOME, "post_json": {"token": {"env": "PW"}}}
    monkeypatch.setenv("PW", "old")
    old = job(start)
    monkeypatch.setenv("PW", "new")
    assert job(start) != old and job(start).crawl_hash == old.crawl_hash
    monkeypatch.delenv("PW")
    with pytest.raises(ConfigError, match="post_json: the environment variable 'PW' is not set"):
        job(start)


PIECES = st.sampled_from(["<secret 1>", "<secret 2>", "***", "?k=", "&", "\\", '"', "é", "1"])


@given(st.data(), st.text(min_size=1, max_size=12), st.sampled_from(Reach))
def test_a_sealed_request_comes_back_as_it_was(data, value, reach):
    credential = Credential("k", value, reach)
    secrets = Secrets([credential])
    texts = st.lists(PIECES | st.sampled_from(credential.spellings()), max_size=6).map("".join)
    request = {"url": data.draw(texts), "meta": {"a": [data.draw(texts), 1]}, "kind": "1"}
    stored = json.loads(json.dumps(secrets.seal(request)))
    assert (secrets.unseal(stored) if SEALED in stored else stored) == request


def test_a_queued_request_gets_a_new_key_of_its_own_site_only():
    def restored(start):
        sealed = job(f"{HOME}?api_key={KEY}").secrets.seal({"url": f"{HOME}2?api_key={KEY}"})
        return job(start).secrets.unseal(sealed)["url"].removeprefix(HOME)

    assert restored(f"{HOME}?api_key=new") == "2?api_key=new"
    assert restored([HOME, "https://other.example/?api_key=theirs"]) == "2?api_key=***"


def test_what_the_job_shows_anyway_is_not_masked():
    http = {"headers": {"Host": "cdn.example", "X-Store": KEY}}
    pages = {"params": {"fields": {"headers": "th.name"}}}
    loaded = job(f"{HOME}{KEY}/", http=http, pages=pages)
    assert not loaded.secrets
    assert loaded.dump()["pages"]["params"]["fields"]["headers"] == {"css": ["th.name"]}


GUESS = "autumn2031sale"


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("key", {"start": f"{HOME}?key={GUESS}"}),
        ("token", {"start": f"{HOME}?token={GUESS}"}),
        ("cookie_consent", {"start": f"{HOME}?cookie_consent={GUESS}"}),
        ("token", {"start": {"url": HOME, "post_json": {"token": GUESS}}}),
        ("offer", {"http": {"params": {"offer": GUESS}}}),
        ("offer", {"http": {"cookies": {"offer": GUESS}}}),
        ("offer", {"http": {"headers": {"Cookie": f"offer={GUESS}"}}}),
        ("X-Offer", {"http": {"headers": {"X-Offer": GUESS}}}),
        ("code", {"login": {"url": HOME, "fields": {"user": "me", "code": GUESS}}}),
    ],
)
def test_a_guess_is_masked_in_messages_and_as_a_parameter_only(name, keys):
    secrets = job(**keys).secrets
    whole = [GUESS, f"{HOME}c/{GUESS}?q={GUESS}", f"see {name}={GUESS}", f'"{name}":"{GUESS}"']
    assert secrets.mask_scraped(whole) == whole
    assert secrets.mask_scraped(f"{HOME}?{name}={GUESS}&a") == f"{HOME}?{name}=***&a"
    assert secrets.mask_message(f"sent {GUESS}") == "sent ***"


def test_what_is_certainly_a_secret_is_masked_in_scraped_text(monkeypatch):
    monkeypatch.setenv("PW", KEY)
    for http in (
        {"params": {"shop": {"env": "PW"}}},
        {"params": {"apiKey": KEY}},
        {"headers": {"Authorization": f"Bearer {KEY}"}},
        {"auth": {"bearer": KEY}},
    ):
        assert job(http=http).secrets.mask_scraped(f"bad key {KEY}") == "bad key ***"


def test_the_fields_beside_a_password_are_no_secrets():
    fields = {"user": "me", "password": KEY, "firm": "北京茶叶有限公司", "realm": "shop.example"}
    secrets = job(login={"url": HOME, "fields": fields}).secrets
    text = f"北京茶叶有限公司 at {HOME}"
    assert secrets.mask_message(text) == secrets.mask_scraped(text) == text


@pytest.mark.parametrize(
    "echo",
    [
        *(r"/?password\u003d@", r"/?a\u003d1\u0026password\u003D@\u0026b", r"\x3fpassword\x3d@"),
        *("?a&amp;password&#61;@", "?password&#x3D;@", "%3fpassword%3d@", '"password=@"'),
        *("%253Fpassword%253D@%2526b", r"{\"password\":\"@\"}", "{password: '@'}"),
        *("&quot;password&quot;:&quot;@&quot;", '<input name="password" value="@">'),
    ],
)
def test_a_weak_password_is_masked_however_a_page_escapes_its_name(echo):
    secrets = job(http={"params": {"password": "winter2031"}}).secrets
    body = f"winter2031 {echo}".replace("@", "winter2031").encode()
    assert secrets.mask_page(body, HOME).decode() == f"winter2031 {echo}".replace("@", "*" * 10)
