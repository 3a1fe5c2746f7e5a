"""The types `text` and `markdown`, and the source `article`."""

import pytest

from tests.fields.reading import read, value

ARTICLE = """
    fields.title = { article = "title" }
    fields.author = { article = "author" }
    fields.date = { article = "date" }
    fields.body = { article = "body", type = "text" }
"""
PROSE = "Tea keeps for a year in a closed tin, and for a month in an open one. " * 3
CHINESE = "今年春茶上市比往年早了一周，茶农说产量和品质都好于去年。" * 3
MENU = "".join(f"<li><a href=/{n}>Section number {n} of the manual</a>" for n in range(30))
STEPS = """<div class=navfooter><table><tr><td><a href=/1>Prev</a><td><a href=/3>Next</a>
    <tr><td>1.9. Storing leaves in tins<td>3.1. Water and its temperature</table></div>"""


def markdown(html):
    return value('{ css = "main", type = "markdown" }', f"<main>{html}</main>")


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        ("<h2>9.1. B-tree (v2)</h2><p>a_b + 1 < 2 & c!", "## 9.1. B-tree (v2)\n\na_b + 1 < 2 & c!"),
        ("<ol start=3><li>a<ul><li>b</ul><li>c</ol>", "3. a\n   - b\n4. c"),
        ("<a href=../x>x</a> <a href=javascript:f()>y</a>", "[x](http://127.0.0.1/x) y"),
        ("<img src=a.png alt='[a]'>", r"![\[a\]](http://127.0.0.1/shop/a.png)"),
        ("<b>注意：</b>正文<span hidden>x</span>", "**注意**：正文"),
        ("<pre class=language-c>if (*a)\n\n  b_;</pre>", "```c\nif (*a)\n\n  b_;\n```"),
        ("<pre>```</pre>", "````\n```\n````"),
        (
            "<table><tr><th>a<th>b<tr><td rowspan=2>x|y<td><code>*</code><tr><td>2</table>",
            "| a | b |\n| --- | --- |\n| x\\|y | `*` |\n| x\\|y | 2 |",
        ),
    ],
)
def test_markdown(html, expected):
    assert markdown(html) == expected


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        ("*a* _b_ `c` ~d~ [e](f)", r"\*a\* \_b\_ \`c\` \~d\~ \[e\](f)"),
        ("<span>&lt;</span>script> &amp;amp;", r"\<script> \&amp;"),
        (r"C:\tea \* \<b>x</b>", r"C:\tea \\\* \\**x**"),
        ("Look!<a href=/x>x</a>", r"Look\![x](http://127.0.0.1/x)"),
        ("<p># a<p>- b<p>1. c<p>&gt; d", "\\# a\n\n\\- b\n\n1\\. c\n\n\\> d"),
    ],
)
def test_text_that_looks_like_markup_stays_text(html, expected):
    assert markdown(html) == expected


def test_text_keeps_paragraphs_lines_cells_and_code():
    html = "<h1>A</h1><p>b\n c<br>d<ul><li>e<li>f</ul><pre> g\n  h</pre><table><td>i<td>j</table>"
    text = value('{ css = "body", type = "text" }', html)
    assert text == "A\n\nb c\nd\n\ne\nf\n\n g\n  h\n\ni\tj"


def test_a_news_page_is_read_with_no_selector():
    html = f"""<title>春茶提前上市_茶乡日报</title><ul class=nav>{MENU}</ul>
        <div><h1>春茶提前上市</h1><div>2026-03-05 09:30 来源：茶乡日报 作者：李薇</div>
        <div id=text><p>{CHINESE}<p>{CHINESE}<p>上一篇：<a href=/1>冬茶价格回落到去年水平</a></div>
        <div class=comments><p>{PROSE}</div></div><footer>版权所有</footer>"""
    assert read(ARTICLE, html).items == [
        {
            "title": "春茶提前上市",
            "author": "李薇",
            "date": "2026-03-05T09:30:00",
            "body": f"{CHINESE}\n\n{CHINESE}",
        }
    ]


def test_a_manual_keeps_its_code_and_the_links_that_a_sentence_leads_to():
    html = f"""<div class=sect1><h2>2.4. Rows</h2><p>To add a row to the table, write:</p>
        <pre>INSERT '1994-11-27';</pre><p>{PROSE}</p>
        <p>These books say more about the storing of tea:</p><ul><li><a href=/b>Leaves</a></ul>
        <p>See also:</p><ul><li><a href=/c>Cups</a></ul></div>{STEPS}"""
    [item] = read(ARTICLE, f"<title>2.4. Rows</title>{html}").items
    assert (item["title"], item["author"], item["date"]) == ("2.4. Rows", None, None)
    assert "\n\nINSERT '1994-11-27';\n\n" in item["body"] and "Leaves" in item["body"]
    assert "Cups" not in item["body"] and "Prev" not in item["body"]


def test_json_has_no_article():
    assert value('{ article = "body" }', f'{{"text": "{PROSE}"}}', "application/json") is None


def test_the_footer_of_a_page_of_links_is_not_its_text():
    html = f"<div><h1>Appendixes</h1><ul class=toc>{MENU}</ul></div>{STEPS}"
    assert read(ARTICLE, html).items[0]["body"] == "Appendixes"
