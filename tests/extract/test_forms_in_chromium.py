"""Generated forms, sent by Chromium and by crawld. CRAWLD_TEST_SEEDS=20 tries more of them."""

import os
import re
from random import Random
from urllib.parse import parse_qsl

import pytest

from crawld import FormRequest
from tests.extract import generated_forms
from tests.extract.generated_forms import attribute
from tests.extract.pages import respond
from tests.support.site import Reply

SEEDS = range(int(os.environ.get("CRAWLD_TEST_SEEDS", 1)))

HELPERS = """
const frame = document.body.appendChild(document.createElement("iframe"));
const loading = () => new Promise(resolve => frame.onload = resolve);
const form = () => frame.contentDocument.getElementById("f");
const firstButton = () => [...frame.contentDocument.querySelectorAll("input, button")].find(
    one => one.form === form() && /^(submit|image)$/.test(one.type) && !one.matches(":disabled"));
"""
ENTRIES = f"""pages => {{ {HELPERS}
    return pages.map(page => {{
        frame.contentDocument.write(page);
        frame.contentDocument.close();
        const entries = [...new FormData(form(), firstButton())];
        return entries.map(entry => entry.map(part => part.name ?? part));
    }});
}}"""
SEND = f"""async urls => {{ {HELPERS}
    for (const url of urls) {{
        frame.src = url;
        await loading();
        form().requestSubmit(firstButton());
        await loading();
    }}
}}"""

METHODS = ["post", "post", "POST", "get", "put", " post", ""]
ACTIONS = ["/go", "go?old=1#part", "", " ", " ../up ", "?q=中", "/路径", "#part"]
TYPES = ["multipart/form-data", "Multipart/Form-Data", "application/json", ""]
CHARSETS = ["utf-8", "gbk", "nonsense big5", "ISO-8859-1,utf-8", "utf-16", "nonsense", "KOI8-R"]
ENCODINGS = ["utf-8", "utf-8", "gbk", "gb18030", "big5", "shift_jis", "euc-kr", "windows-1251"]


@pytest.mark.parametrize("seed", SEEDS)
def test_forms_are_sent_as_chromium_sends_them(seed, serve, chromium):
    random = Random(seed)
    site = serve({"*": "<link rel=icon href=data:,>"})
    with chromium(site.url) as tab:
        compare_entries(random, tab)
        compare_requests(random, tab, site)


def compare_entries(random, tab):
    """Which controls are sent, with what and in which order. Nothing is loaded, so it is quick."""
    pages = [generated_forms.page(random, "method=post") for _ in range(250)]
    wrong = []
    for page, entries in zip(pages, tab.evaluate(ENTRIES, pages), strict=True):
        body = FormRequest.from_response(respond(page, "text/html; charset=utf-8"), formid="f").body
        ours = parse_qsl(body.decode(), keep_blank_values=True)
        theirs = [tuple(re.sub(r"\r\n?|\n", "\r\n", part) for part in pair) for pair in entries]
        if ours != theirs:
            wrong.append((page, ours, theirs))
    assert not wrong, min(wrong, key=lambda case: len(case[0]))


def compare_requests(random, tab, site):
    """The bytes that reach the server."""
    responses = [a_page_to_send(random, f"{site.url}/forms/{n}?from=list") for n in range(25)]
    for response in responses:
        headers = {"Content-Type": response.headers.text("Content-Type")}
        site.pages[response.url.removeprefix(site.url)] = Reply(response.body, headers=headers)
    site.hits.clear()
    tab.evaluate(SEND, [response.url for response in responses])
    sent = [hit for hit in site.hits if hit.headers["Sec-Fetch-Dest"] == "iframe"][1::2]
    for response, hit in zip(responses, sent, strict=True):
        request = FormRequest.from_response(response, formid="f")
        assert (request.method, request.url) == (hit.method, site.url + hit.path), response.text
        ours = with_one_boundary(request.headers.text("Content-Type"), request.body)
        assert ours == with_one_boundary(hit.headers["Content-Type"] or "", hit.body), response.text


def a_page_to_send(random, url):
    def how(chance, prefix, types):
        choices = {"method": METHODS, "action": ACTIONS, "enctype": types}
        return "".join(attribute(random, chance, prefix + n, one) for n, one in choices.items())

    own = how(0.8, "", [*TYPES, "text/plain"]) + attribute(random, 0.25, "accept-charset", CHARSETS)
    # Chromium mislabels the body if a button turns a text/plain form from GET into POST.
    chance = 0 if "text/plain" in own else 0.3
    page = generated_forms.page(random, own, lambda: how(chance, "form", TYPES))
    page = page.replace("<body>", random.choice(["<body>", "<base href=/base/><body>"]))
    encoding = random.choice(ENCODINGS)
    return respond(
        page.encode(encoding, "xmlcharrefreplace"), f"text/html; charset={encoding}", url
    )


def with_one_boundary(content_type, body):
    kind, _, boundary = content_type.partition("; boundary=")
    return kind, body.replace(boundary.encode(), b"BOUNDARY") if boundary else body
