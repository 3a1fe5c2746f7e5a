"""The site that the project in project/ crawls."""

import gzip
import io
import json

from PIL import Image

from tests.support.site import Reply, page, redirect

PASSWORD = "x7Kq93mZpW41vRt8"
FORM = '<form action="{}" method="post"><input name="token" value="t1"><input name="{}"></form>'


def tea(number, price=None):
    return (
        f'<h1>茶 {number}</h1><p class="price">{price or number}.5</p><p class="origin">云南</p>'
        '<a href="/list/1#top">all</a>'
    )


def listing(number):
    teas = "".join(f'<a class="tea" href="/tea/{2 * number - n}">tea</a>' for n in (0, 1))
    following = f'<a class="next" href="/list/{number % 3 + 1}">next</a>'
    return teas + following + FORM.format("/echo", "q")


def echo(hit):
    names = {"language": "Accept-Language", "agent": "User-Agent", "signed": "X-Signed"}
    names |= {"accept": "Accept", "type": "Content-Type", "key": "X-Key"}
    seen = {key: hit.headers[name] for key, name in names.items()}
    seen |= {"method": hit.method, "path": hit.path, "body": hit.body.decode()}
    seen["referer"] = (hit.headers["Referer"] or "").rpartition("/")[2]
    if seen["type"] == "application/json":
        seen["cookie"] = hit.headers["Cookie"]
    return Reply(json.dumps(seen), headers={"Content-Type": "application/json"})


def log_in(hit):
    if hit.method == "GET":
        return FORM.format("/login", "password")
    if PASSWORD not in hit.body.decode():
        return Reply("", 403)
    return Reply(status=302, headers={"Location": "/orders", "Set-Cookie": "session=s1"})


def for_members(body):
    return lambda hit: body if hit.headers["Cookie"] == "session=s1" else Reply("", 401)


def hang_up(hit):
    raise ConnectionError


def pages():
    image = io.BytesIO()
    Image.new("RGB", (4, 4), "green").save(image, "PNG")
    tries = []

    def flaky(hit):
        tries.append(hit)
        return Reply("", 500) if len(tries) % 2 else page("at last")

    def sitemap(hit):
        urls = (f"<url><loc>http://{hit.headers['Host']}/tea/{n}</loc></url>" for n in (1, 2, 3))
        return Reply(f"<urlset>{''.join(urls)}</urlset>", headers={"Content-Type": "text/xml"})

    teas = range(1, 7)
    orders = "".join(f'<li><a href="/order/{n}">order {n}</a></li>' for n in teas)
    return {
        "/robots.txt": Reply(
            "User-agent: *\nDisallow: /private/", 200, {"Content-Type": "text/plain"}
        ),
        **{f"/list/{n}": listing(n) for n in (1, 2, 3)},
        **{f"/tea/{n}": tea(n) for n in teas},
        **{f"/tea/{n}/review": page(f"review {n}") for n in teas},
        **{f"/page/{x}": page(x) for x in ("a", "b", "c", "waits", "rescued", "raises", "lambda")},
        **{f"/target/{n}": page(f"target {n}") for n in (1, 2, 3)},
        "/moved": redirect("/target/1", 301),
        "/refresh": '<meta http-equiv="refresh" content="0; url=/target/2">',
        "/moved-again": redirect("/target/3"),
        "/to-a-part": redirect("/target/1#part"),
        "/empty": "",
        "/poll": page("not yet"),
        "/cookie": lambda hit: Reply(
            hit.headers["Cookie"] or "", headers={"Set-Cookie": f"jar={hit.path[-1]}"}
        ),
        "/flaky": flaky,
        "/zipped": Reply(gzip.compress(page("zipped").encode()), 200, {"Content-Encoding": "gzip"}),
        "/gbk": Reply(page("龙井").encode("gbk"), 200, {"Content-Type": "text/html; charset=gbk"}),
        "/broken": Reply("", 500),
        "/hangs-up": hang_up,
        "/gone": Reply(page("gone"), 410),
        "/teapot": Reply("", 418),
        "/echo": echo,
        "/menu.txt": Reply("menu", headers={"Content-Type": "text/plain"}),
        "/leaf.png": Reply(image.getvalue(), headers={"Content-Type": "image/png"}),
        "/sitemap.xml": sitemap,
        "/feed.xml": Reply(
            "<all><tea>红</tea><tea>绿</tea></all>", 200, {"Content-Type": "text/xml"}
        ),
        "/feed.csv": Reply("name,price\n红,1\n绿,2\n", headers={"Content-Type": "text/csv"}),
        "/login": log_in,
        "/orders": for_members(f'<ul title="福建">{orders}</ul>'),
        **{f"/order/{n}": for_members(tea(n)) for n in teas},
    }
