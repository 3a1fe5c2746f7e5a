"""Repairs the letting agency's redesigns, and checks each result on every page."""

import os

from tests.authoring.lettings import FIELDS, JOB, Agency
from tests.authoring.support import SITE, read, repaired, response

FIRST_SEED = int(os.environ.get("CRAWLD_REDESIGN_FIRST", 0))
SEEDS = int(os.environ.get("CRAWLD_REDESIGNS", 10))


def misread(text, agency):
    """The labels of the rules that give something else than the site means, on any page."""
    bad = set()
    for path, html in agency.pages().items():
        _, kind, number = path.split("/")
        outcome, number = read(text, kind, response(html, path)), int(number)
        flats, names = [one for one in agency.flats if one["number"] == number], FIELDS
        if kind == "list":
            flats, names = agency.on_page(number), FIELDS[:2]
            wanted = {
                "list": [f"list {SITE}/list/{number + 1}"] * (number < 3),
                "flat": [f"flat {SITE}/flat/{one['number']}" for one in flats],
            }
            for place, (target, links) in enumerate(wanted.items(), 1):
                if [one for one in outcome.links if one.startswith(target)] != links:
                    bad.add(f"list.follow[{place}]")
        if len(outcome.items) != len(flats):
            bad |= {"list.each"} if kind == "list" else {f"flat.{name}" for name in names}
            continue
        for item, flat in zip(outcome.items, flats, strict=True):
            meant = flat | {"photo": SITE + flat["photo"]}
            bad |= {f"{kind}.{name}" for name in names if item[name] != meant[name]}
    return bad


def repair(seed):
    """The rules that were changed wrongly, those left broken, and those broken without a word."""
    old, agency = Agency(seed, redesigned=False).pages(), Agency(seed, redesigned=True)
    text, findings = JOB, {}
    for kind in ("list", "flat"):
        paths = [path for path in old if path.startswith(f"/{kind}/")][:12]
        text, found = repaired(text, kind, {path: old[path] for path in paths}, agency.pages())
        findings |= found
    bad, gone = misread(text, agency), {f"{kind}.{agency.removed}" for kind in ("list", "flat")}
    changed = {label for label, one in findings.items() if one.edit}
    reported = {label for label, one in findings.items() if one.is_broken and not one.edit}
    return (bad | gone) & changed, (bad | reported) - changed - gone, bad - changed - reported


def test_nine_redesigns_in_ten_are_mended_and_none_wrongly():
    results = {seed: repair(seed) for seed in range(FIRST_SEED, FIRST_SEED + SEEDS)}
    wrong, left, untold = (
        {seed: one[place] for seed, one in results.items() if one[place]} for place in range(3)
    )
    print(f"{SEEDS - len(left | wrong)} of {SEEDS} mended; {wrong=}; {left=}; {untold=}")
    assert not wrong and not untold
    assert len(left) <= SEEDS // 10
