"""Repairs generated redesigns, and checks each result on every page, sampled or not."""

import os
import tomllib

from tests.authoring.redesigns import FIELDS, ITEM_PAGES, JOB, Shop, draw_changes
from tests.authoring.support import SITE, read, repaired, response

FIRST_SEED = int(os.environ.get("CRAWLD_REDESIGN_FIRST", 0))
SEEDS = int(os.environ.get("CRAWLD_REDESIGNS", 20))


def repair(seed):
    """The rules that were changed and give wrong values, and those that are left broken."""
    old, shop = Shop(seed).pages(), Shop(seed, draw_changes(seed))
    new, text, findings = shop.pages(), JOB, {}
    for kind in ("list", "book"):
        paths = [path for path in old if path.startswith(f"/{kind}/")][:ITEM_PAGES]
        text, found = repaired(text, kind, {path: old[path] for path in paths}, new)
        findings |= found
    bad = set()
    for path, html in new.items():
        _, kind, number = path.split("/")
        outcome = read(text, kind, response(html, path))
        if kind == "book":
            books, names = [one for one in shop.books if one.number == int(number)], FIELDS
        else:
            books, names = shop.on_page(int(number)), FIELDS[:3]
            following = [f"list {SITE}/list/{int(number) + 1}"] * shop.has_next(int(number))
            wanted = following, [f"book {SITE}/book/{one.number}" for one in books]
            for place, target in enumerate(("list", "book")):
                if [one for one in outcome.links if one.startswith(target)] != wanted[place]:
                    bad.add(f"list.follow[{place + 1}]")
        if len(outcome.items) != len(books):
            bad.add(f"{kind}.each" if kind == "list" else "book.title")
            continue
        for item, book in zip(outcome.items, books, strict=True):
            bad |= {f"{kind}.{name}" for name in names if item[name] != getattr(book, name)}
    changed = {label for label, one in findings.items() if one.edit}
    gone = {f"{kind}.{shop.removed}" for kind in ("list", "book")} & (bad | changed)
    reported = {label for label, one in findings.items() if one.is_broken and not one.edit}
    assert bad - changed <= reported or "list.each" in reported, (seed, bad, findings)
    assert (
        "# with tax" in text and tomllib.loads(text)["pages"]["book"]["fields"]["title"]["required"]
    )
    return (bad | gone) & changed, (bad | reported) - changed - gone


def test_a_list_price_is_not_taken_for_a_price_that_has_gone():
    assert repair(8148) == (set(), set())


def test_nine_redesigns_in_ten_are_mended_and_none_wrongly():
    results = {seed: repair(seed) for seed in range(FIRST_SEED, FIRST_SEED + SEEDS)}
    wrong = {seed: labels for seed, (labels, _) in results.items() if labels}
    left = {seed: labels for seed, (_, labels) in results.items() if labels}
    print(f"{SEEDS - len(left | wrong)} of {SEEDS} mended; wrongly: {wrong}; left: {left}")
    assert not wrong
    assert len(left) <= SEEDS // 10
