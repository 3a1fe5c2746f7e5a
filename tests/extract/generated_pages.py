"""Random markup, links and selectors, for comparing with a browser."""

from tests.extract.generated_forms import attribute

WORDS = ["tea", "茶", "чай", "a b", " pad ", "\n", "x&nbsp;y", "&amp;", "Tee&shy;kanne", "1\u200b2"]
INLINE = ["span", "b", "a", "label", "my-tag", "font", "q", "sup", "nobr"]
BLOCKS = ["div", "p", "li", "h2", "section", "pre", "center", "dd", "address", "form"]
STYLES = [
    *("display:none", "DISPLAY : None !important", "color:red;display:none;", "display:nonesuch"),
    *("display:none;display:inline", "display:none!important;display:block", "display:/**/none"),
    *("/* display:none */", "content:';display:none;'", "--display:none", "display:none;display:x"),
    *("visibility:hidden", "visibility:visible", "visibility:collapse", "visibility:inherit"),
    *("display:block", "display:inline", "display:flex", "display:grid", "display:list-item"),
    *("float:right", "position:absolute", "position:relative", "overflow:hidden", "opacity:.5"),
    "background:url(data:image/gif;display:none;)",
]
FRAMES = [
    "<details><summary>{}</summary>{}</details>",
    "<details open>{}<summary>{}</summary></details>",
    "<dialog>{}</dialog>{}",
    "<dialog open>{}</dialog>{}",
    "<table><caption>{}</caption><tr><td>{}<td hidden>x<tr style='display:none'><td>y</table>",
    "<video>{}</video><audio controls>{}</audio>",
    "<canvas>{}</canvas><progress>{}</progress>",
    "<template>{}</template><datalist>{}</datalist>",
    "<div popover>{}</div>{}",
    "{}<svg><title>t</title><desc>d</desc>loose</svg>{}",
    "{}<svg><g><text>drawn<title>t</title></text><text>too</text></g></svg>{}",
    "{}<br>{}",
    "{}<hr>{}",
    "{}<wbr><img alt=picture><input value=typed><!-- note -->{}",
    "{}<textarea>typed</textarea><title>t</title><noscript>n</noscript><noembed>e</noembed>{}",
    "{}<script type=x>s</script><style>.x{{}}</style><noframes>f</noframes>{}",
    "{}<select><option>one<optgroup label=g><option>two</select>{}",
]


def markup(random, depth=3):
    return "".join(_part(random, depth) for _ in range(random.randint(1, 3)))


def _part(random, depth):
    if not depth or random.random() < 0.3:
        return random.choice(WORDS)
    if random.random() < 0.25:
        return random.choice(FRAMES).format(markup(random, depth - 1), markup(random, depth - 1))
    tag = random.choice(random.choice([INLINE, BLOCKS]))
    attributes = attribute(random, 0.3, "style", STYLES) + attribute(random, 0.1, "hidden")
    attributes += attribute(random, 0.1, "aria-hidden", ["true"])
    attributes += attribute(random, 0.5, "class", ["x", "y"])
    return f"<{tag}{attributes}>{markup(random, depth - 1)}</{tag}>"


URL_STARTS = ["", "", "/", "../", "./", "?", "#", "//shop.test/", "HTTP://Shop.test:80/", "\\", " "]
URL_PARTS = [
    *("a", "b.jpg", "/", "/../", "/./", "%2e%2e/", "图", "é", " ", "%20", "%zz", "\n", "\t", "\\"),
    *("?q=", "&amp;n=1", "&copy=1", "#top", ",", ";", "'", "[1]", "~", "\xa0", "\u3000", "\u200b"),
]
LINKS = [
    '<a href="{}">text</a>',
    '<map><area href="{}"></map>',
    '<img loading=lazy hidden src="{}">',
    '<svg><use href="#icon"/></svg><a href="{}"></a>',
]


def link(random):
    parts = random.choices(URL_PARTS, k=random.randint(0, 4))
    url = random.choice(URL_STARTS) + random.choice(["a", "图"]) + "".join(parts)
    return random.choice(LINKS).format(url)


SIMPLE = [
    *("div", "p", "span", "b", "*", ".x", "[style]", ":first-child", ":nth-child(2n)", "div.y"),
    *(":not(.x)", ":is(p, li, b)", ":where(.x, .y)", ":has(> .x)", "div:not(.y)", ":not(p).x"),
    *(":not(:is(.x, b) *)", ":is(div > :not(.x))", ":nth-last-of-type(1)", ":has(+ *)"),
]


def selector(random):
    query = random.choice(SIMPLE)
    for _ in range(random.randint(0, 2)):
        query += random.choice([" ", " ", " > ", " + ", " ~ ", ", "]) + random.choice(SIMPLE)
    return query
