"""A fleet's job meets a site's bad day as a local one does."""

from tests.fleet.nodes import exported
from tests.recovery.shop import CAPTCHA, MAINTENANCE, Shop, job
from tests.support.site import redirect


def open_shop(nodes, serve, keys=""):
    shop = Shop(24, per_page=8)
    site = serve({"*": shop, "/robots.txt": "", "/away": CAPTCHA + '<p class="price">1</p>'})
    node = nodes.start(job=job(f'fleet = true\nstart = "{site.url}/"\n{keys}'))
    node.wait_for(run=1, outcome="finished")
    return shop, node


def problems_of_run(node, number, outcome):
    node.ask("start", "job")
    return [one["code"] for one in node.wait_for(run=number, outcome=outcome)["problems"]]


def test_a_captcha_gives_no_change_and_a_real_one_is_told(nodes, serve):
    shop, node = open_shop(nodes, serve, 'emit = "changes"')
    shop.faults["books"] = lambda hit: f'{CAPTCHA}<p class="price">9{hit.path[2:]}</p>'
    assert problems_of_run(node, 2, "failed") == ["changes_held"]
    shop.faults["books"] = lambda hit: redirect(f"/away?from={hit.path}")
    assert "failed_pages" in problems_of_run(node, 3, "failed")
    shop.faults = {}
    del shop.prices["b001"]
    assert problems_of_run(node, 4, "finished") == []
    assert [(one["_change"], one["title"]) for one in exported(node)[24:]] == [("gone", "b001")]


def test_a_blank_list_page_is_a_warning(nodes, serve):
    shop, node = open_shop(nodes, serve)
    shop.faults["/1"] = MAINTENANCE
    assert "failed_pages" in problems_of_run(node, 2, "finished")
