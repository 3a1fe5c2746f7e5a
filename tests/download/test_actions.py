from tests.support.site import Reply
from tests.support.system import program

PAGE = """<style>li { height: 900px }</style><ul><li>0</ul><button class=more>加载更多</button>
<script>
let count = 0;
async function more(path) {
  const answer = await fetch(`${path}?${++count}`), rows = answer.ok ? await answer.text() : "";
  document.querySelector("ul").insertAdjacentHTML("beforeend", rows);
  return rows;
}
%s
</script>"""
SCROLLS = PAGE % "onscroll = () => more('/rows')"
CLICKS = (
    PAGE
    % """const button = document.querySelector("button");
button.onclick = async () => {
  button.disabled = true;
  if (await more(location.search.slice(1))) button.disabled = false;
  else setTimeout(() => button.outerHTML = "<p class=end>end</p>", 100);
}"""
)


def rows(hit):
    number = int(hit.path.partition("?")[2])
    return f"<li>{number}" if number <= 3 else ""


def test_scrolls_and_clicks_until_nothing_more_loads(project, serve):
    program("chromium")
    site = serve({"/s": SCROLLS, "/c": CLICKS, "/rows": rows, "/broken": Reply(status=500)})
    run = project.run(f"""
        start = [
          {{ url = "{site.url}/s", kind = "scrolled" }},
          {{ url = "{site.url}/c?/rows", kind = "clicked" }},
          {{ url = "{site.url}/c?/rows/../rows", kind = "twice" }},
          {{ url = "{site.url}/c?/broken", kind = "clicked" }},
        ]
        [pages.scrolled]
        render = true
        actions = [{{ click = ".absent" }}, {{ scroll = 50 }}]
        fields.rows = {{ css = "li", many = true, type = "int" }}
        [pages.clicked]
        render = true
        actions = [{{ click = "button:contains('更多')", times = 50 }}, {{ wait_for = ".end" }}]
        fields.rows = {{ css = "li", many = true, type = "int" }}
        [pages.twice]
        render = true
        actions = {{ click = ".more", times = 2 }}
        fields.rows = {{ css = "li", many = true, type = "int" }}
        [http]
        delay = 0
        retries = 0
    """)
    assert sorted((item["_kind"], sorted(item["rows"])) for item in run.items) == [
        ("clicked", [0, 1, 2, 3]),
        ("scrolled", [0, 1, 2, 3]),
        ("twice", [0, 1, 2]),
    ]
    assert "the page could not load more" in run.log and "answered HTTP 500" in run.log
