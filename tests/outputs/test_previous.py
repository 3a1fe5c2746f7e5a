import pytest

from crawld.exceptions import ConfigError

JOB = """
    emit = "changes"
    previous = true
    [pages.list]
    each = "li"
    key = "name"
    fields = { name = "b", price = { css = "i", type = "int" }, note = "u" }
"""


def shop(**rows):
    return {"/": "".join(f"<li><b>{name}</b>{rest}" for name, rest in rows.items())}


def old_values(sim, job=JOB):
    return {item["name"]: item.get("_previous", "none") for item in sim.lines(sim.crawl(job))}


def test_a_changed_item_has_the_old_values_of_the_fields_that_differ(sim):
    sim.pages = shop(茶="<i>10</i><u>旧</u>", b="<i>1</i>", c="<i>2</i>", d="<i>3</i>")
    assert set(old_values(sim).values()) == {"none"}
    sim.pages = shop(茶="<i>12</i><u>旧</u>", b="<i>1</i><u>x</u>", c="<i>2</i>", e="<i>4</i>")
    assert old_values(sim) == {"茶": {"price": 10}, "b": {"note": None}, "d": "none", "e": "none"}
    sim.pages = shop(茶="<i>13</i><u>新</u>", b="<i>1</i><u>x</u>", c="<i>2</i>", e="<i>4</i>")
    assert old_values(sim) == {"茶": {"price": 12, "note": "旧"}}


def test_a_change_that_waited_for_the_end_of_the_run_has_them_too(sim):
    job = 'emit = "changes"\nprevious = true\npages.one.fields = { name = "b", note = "u" }'
    sim.pages = shop(a="<u>sale</u>")
    sim.crawl(job)
    sim.pages = shop(a="")
    assert old_values(sim, job) == {"a": {"note": "sale"}}


def test_they_are_given_only_when_asked_for(sim):
    job = JOB.replace("previous = true", "")
    sim.pages = shop(a="<i>1</i>")
    sim.crawl(job)
    sim.pages = shop(a="<i>2</i>")
    assert old_values(sim, job) == {"a": "none"}
    with pytest.raises(ConfigError, match='previous: needs emit = "changes"'):
        sim.start("previous = true")
