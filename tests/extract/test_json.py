"""JSON in bodies and scripts."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawld.selector import DocumentError, find_json, parse_json
from crawld.selector.json_text import embedded_json
from tests.extract.pages import respond
from tests.spiders.crawling import api, crawl, fields
from tests.support.site import Reply


@pytest.mark.parametrize(
    "script",
    [
        'store["a"][0] = {"n": 5}',
        "store ['a'] = {\"n\": 5}",
        'app = app || {}; app.list = []; app.data = {"n": 5};',
        'var options = {fast: true}; var data = {"n": 5};',
        'var options = {done: function () { return {"n": 1} }}; var data = {"n": 5};',
        '$(function () { if (ready) { show({"n": 5}) } })',
        '// was {"n": 1}\n/* or {"n": 2} */ data = {"n": 5}',
        'var sample = \'{"n": 1}\', quote = /["{]/; data = {"n": 5}',
        '//<![CDATA[ {"n": 5} //]]>',
        '<!-- {"n": 5} -->',
        'for (;;);{"n": 5}',
        ')]}\',\n{"n": 5}',
        "It's at http://a.test/ [today] {\"n\": 5}, isn't it",
        '{"n": 5};',
        '{"n": 5, /* five */ }',
        "data = {n: 5}",
        "data = { // five\n 'n': 5, }",
        "data = '{\"n\": 5}'",
        'data = JSON.parse("{\\"n\\": 5}")',
        "data = JSON.parse( '\\x7b\\u0022n\\x22: 5}')",
        'data = JSON.parse(`{"n": 5}`)',
        'old = JSON.parse("[]"); data = {"n": 5}',
        '(function () { "use strict"; data = {"n": 5} })()',
        "{&quot;n&quot;: 5}",
        "{&#34;n&#34;: 5}",
    ],
)
def test_the_value_is_found_in_its_wrapper(script):
    assert find_json(script) == {"n": 5}


def test_javascript_notation_is_read_and_strings_stay_as_they_are():
    script = (
        r"""x = {a: 'it\'s "\xe9" \u{1F375}', 名: [!0, !1, void 0, .5,], 3: {"b": ",] // c: !0"}}"""
    )
    expected = {"a": 'it\'s "é" 🍵', "名": [True, False, None, 0.5], "3": {"b": ",] // c: !0"}}
    assert find_json(script) == expected
    assert find_json(r"""JSON.parse('{"a": "\\u4e2d \\"q\\" \\\\"}')""") == {"a": '中 "q" \\'}


@pytest.mark.parametrize(
    "script",
    [
        'x = {n: count(), maker: {"n": 1}}',
        'x = {n, maker: {"n": 1}}',
        'x = {...base, maker: {"n": 1}}',
        'x = {[key]: 2, maker: {"n": 1}}',
        'x = [first, {"n": 1}]',
        'x = {n: 2, maker: {"n": 1}, more: [',
        'x = {"n": "a "b" c", "maker": {"n": 1}}',
        "x = {n: `a${b}`}",
        "x = {n: 1 + 2}",
    ],
)
def test_a_part_is_never_taken_for_a_value_that_cannot_be_read(script):
    with pytest.raises(DocumentError, match="not JSON"):
        find_json(script)


@pytest.mark.parametrize("wrapper", ["{}", "cb({})", "var a = {{}}; var b = {};"])
@pytest.mark.parametrize("data", [{"a": {}, "rows": [{"id": 1}, [2], "[3]"]}, [[1], {"id": "}]"}]])
def test_json_that_breaks_off_anywhere_is_refused(wrapper, data):
    text = wrapper.format(whole := json.dumps(data))
    start = text.index(whole)
    for end in range(start + 1, start + len(whole)):
        with pytest.raises(DocumentError):
            find_json(text[:end])


values = st.recursive(
    st.none() | st.booleans() | st.integers(-99, 99) | st.text("a页'\"\\/*{}[],:` \n", max_size=6),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("a:'"), inner, max_size=3),
    max_leaves=8,
)


@given(values)
def test_any_value_comes_back_from_a_script(value):
    text = json.dumps(data := {"v": value})
    for script in (f"x = {text[:-1]},}}", f"x = {{v{text[4:]}", f"JSON.parse({json.dumps(text)})"):
        assert find_json(script) == data


def test_a_number_that_no_float_holds_is_null():
    assert parse_json(f"[2e308, -1E999, {'9' * 400}.5, 1e308]") == [None, None, None, 1e308]


def test_only_linked_data_has_its_references_read():
    text = '{"name": "Cups &amp; 12&quot; plates &#x4e2d;", "url": "/?a=1&copy=2"}'
    read = {"name": 'Cups & 12" plates 中', "url": "/?a=1&copy=2"}
    assert embedded_json(text, "application/ld+json") == read
    assert embedded_json(f'[{{"@type": "Thing", "of": {text}}}]')[0]["of"] == read
    assert embedded_json(text, "application/json") == json.loads(text)


def test_a_filter_passes_over_values_of_another_type():
    page = respond('[{"p": "free"}, {"p": 3}, {"p": null}, {"p": 9}]', "application/json")
    assert page.jmespath("[?p <= `5`].p").getall() == [3]
    assert page.jmespath("[?p > 'a'].p").getall() == ["free"]


def test_fields_read_scripts_and_mixed_lists(project, serve):
    script = '<script type="application/ld+json">{"name": "Pots &amp; pans",}</script>'
    script += '<!-- {"stock": 4} -->'
    site = serve({"/page": script, "/api": api({"@type": "a &amp; b", "all": [2, "x", 8]})})
    job = """
        start = [{ url = "SITE/page", kind = "page" }, { url = "SITE/api", kind = "api" }]
        [pages.page.fields]
        name = { css = "script", json = "name" }
        stock = { xpath = "//comment()", json = "stock" }
        [pages.api.fields]
        type = { json = '"@type"' }
        large = { json = "all[?@ > `5`]" }
        most = { json = "max_by(all, &@)" }
        """
    assert fields(crawl(project, site, job)) == [
        {"type": "a &amp; b", "large": [8], "most": None},
        {"name": "Pots & pans", "stock": 4},
    ]


def test_a_body_that_is_empty_or_cut_short_fails_its_page(project, serve):
    bodies = ["", " \n", '{"rows": [{"id": 1}, {"id"', 'cb({"rows": [{"id": 1}', '{"rows": []}']
    typed = {"Content-Type": "application/json"}
    site = serve({f"/{n}": Reply(body, headers=typed) for n, body in enumerate(bodies)})
    job = 'start = "SITE/{0..4}"\n[pages.p]\neach = { json = "rows" }\nfields.id = { json = "id" }'
    run = crawl(project, site, job)
    assert (run.items, run.stats["request_failed_count"]) == ([], 4)
    assert "/0: the body is not JSON: it is empty" in run.log
