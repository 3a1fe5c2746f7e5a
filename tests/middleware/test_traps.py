import pytest

from tests.support.site import page, redirect

REAL = [
    "/2020/1/1/1/1/1",
    "/v/01/01/01/01/01/01.html",
    "/list/0/0/0/0/0/0/0/0/0/0/0/0/",
    "/cars/all/all/all/all/all/all",
    "/s/-/-/-/-/-/-/茶",
    "/zh/zh/zh/zh/zh",
]


def test_paths_that_repeat_without_growing_are_fetched(sim):
    sim.pages |= {
        "/": page("home", *REAL, "/2021/1", "/moved"),
        "/moved": redirect("/to/0/0/0/0/0/0"),
        "/list/0/0/0/0/0/0/0/0/0/0/0/0/": page("filters", "2", "../0/3"),
        "*": lambda fetch: page("leaf", *[f"{fetch.path}/1"] * (fetch.path in archive)),
    }
    archive = ["/2021" + "/1" * depth for depth in range(1, 7)]
    run = sim.crawl()
    assert len(sim.titles(run)) == 1 + len(REAL) + 7 + 1 + 2
    assert not [key for key in run.stats if "traps" in key]


@pytest.mark.parametrize(
    ("links", "most"),
    [(["a/"], 5), (["1/"], 8), (["img/css/"], 5), (["0/0/0/0/0/"], 3), (["1/", "2/"], 1000)],
)
def test_a_path_that_grows_with_every_link_is_cut_and_named(sim, links, most):
    sim.pages["*"] = page("again", *links)
    run = sim.crawl()
    assert len(sim.paths) <= most
    assert run.stats["traps/repeated_segments"] >= 1
    example = run.stats["example/traps/repeated_segments"]
    assert example.startswith("http://site.test/")
    assert example.removeprefix("http://site.test") not in sim.paths


def test_a_path_that_grows_behind_redirects_is_cut(sim):
    def answer(fetch):
        if fetch.path.startswith("/go?"):
            return redirect("/a" * int(fetch.path[4:]))
        return page("again", f"/go?{fetch.path.count('/a') + 1}")

    sim.pages["*"] = answer
    run = sim.crawl()
    assert (len(sim.titles(run)), run.stats["traps/repeated_segments"]) == (5, 1)


def test_the_links_of_a_nofollow_page_are_counted(sim):
    sim.pages["/"] = '<meta name="robots" content="nofollow">' + page("home", "/a", "/b")
    assert sim.crawl().stats["nofollow/filtered"] == 2
