"""Seeded sites, jobs and spells of trouble, on the fake clock.

CRAWLD_RECOVERY_SEEDS=1000 is the long mode.
"""

import json
import os
import random

import pytest
from click.testing import CliRunner

from crawld.cli import main
from crawld.store.sqlite.store import last_run
from tests.recovery.world import ANSWERS, PLAIN, Job, Shop, Trouble
from tests.support.simulation import Simulation

SEEDS = int(os.environ.get("CRAWLD_RECOVERY_SEEDS", 24))
ORDINARY_RUNS = 20
RUNS_TO_RECOVER = 3
HOUR, DAY = 3600, 86_400
FIELDS = ("title", "price", "note")


class Trial:
    """A job on a shop, run after run, with a check of every item that it gives."""

    def __init__(self, seed, directory):
        self.chance = chance = random.Random(seed)
        self.shop = Shop(chance)
        self.job = Job(chance, self.shop)
        self.interval = chance.choice([HOUR, DAY])
        self.directory = directory
        self.sim = Simulation(directory / "jobs")
        self.number = 0
        self.given = {}  # by title, as a reader of items.jsonl has it
        self.true_values = set()
        self.story = [f"{self.shop.shape}, every {self.interval} s: {vars(self.job)}"]

    def drift(self):
        job = self.job
        self.shop.drift(may_change=job.rereads_products, may_remove=job.emit == "changes")

    def run(self, site=None, *, pages=None, kills=0, is_edited=False):
        sim = self.sim
        sim.pages = {"*": site or self.shop}
        self.number += 1
        self.true_values.update(tuple(one.values()) for one in self.shop.products.values())
        for attempt in range(kills + is_edited):
            sim.start(self.job.text(pages, is_draft=is_edited and attempt == 0))
            sim.advance(self.chance.uniform(0.02, 0.3))
            sim.kill()
            if self._ended():
                break
        if not self._ended():
            sim.crawl(self.job.text(pages))
        run = self._ended()
        self.story.append(
            f"run {run.number} {run.reason}, limit {pages}, {kills} kills, edited: {is_edited}, "
            f"{site and (site.answer, site.pages, site.after, site.seconds, len(site.hit))}, "
            f"{run.stats.get('page_count')} pages: {run.stats.get('problems')}"
        )
        for item in sim.lines(run):
            self._check(item)
        sim.advance(self.interval)
        return run

    def _ended(self):
        run = last_run(self.sim.directory / "job")
        return run if run and run.number == self.number and run.ended else None

    def _check(self, item):
        title, values = item["title"], {name: item[name] for name in FIELDS if name in item}
        is_repeat = self.given.get(title) == values
        self.given[title] = values
        change = item.get("_change")
        if change == "gone":
            del self.given[title]
            titles = [product["title"] for product in self.shop.products.values()]
            assert title not in titles, self.told(f"{item} is not gone")
        elif change == "changed" and "note" in values:
            assert tuple(values.values()) in self.true_values, self.told(f"{item} is false")
        if str(title).startswith("书") and (change or not self.job.rereads_products):
            assert change == "gone" or not is_repeat, self.told(f"{item} came twice")

    def current(self):
        arguments = ["export", "job", "--current", "--state", self.directory]
        done = CliRunner().invoke(main, [*map(str, arguments), "--config", str(self.directory)])
        assert done.exit_code == 0, done.output
        items = map(json.loads, done.stdout.splitlines())
        return sorted(json.dumps([item.get(name) for name in FIELDS]) for item in items)

    def expected(self):
        return sorted(json.dumps(list(one.values())) for one in self.shop.products.values())

    def told(self, complaint):
        return "\n".join([complaint, *self.story])


@pytest.fixture
def trial(seed, tmp_path):
    trial = Trial(seed, tmp_path)
    yield trial
    trial.sim.kill()


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_crawl_recovers_from_any_spell_of_trouble(trial):
    chance, shop, job = trial.chance, trial.shop, trial.job
    knows_site = chance.random() < 0.7
    if knows_site:
        trial.run()
    deceptions, is_mid_pass = 0, False
    for _ in range(chance.randint(1, 4)):
        trial.drift()
        # What three runs over a day agree on is rightly believed, so no deception lasts so long.
        answers = list(ANSWERS) if deceptions < 2 else [one for one in PLAIN if "empty" not in one]
        if not knows_site:  # and with nothing to go by, half an item may well be a whole one
            answers = [one for one in answers if "captcha" not in one and one != "redesign"]
        trouble = Trouble.draw(chance, shop, answers) if chance.random() < 0.85 else None
        deceptions += bool(trouble and not trouble.is_plain)
        pages = chance.choice([None, None, None, 3, 10])
        kills, is_edited = chance.choice([0, 0, 0, 2]), trial.number == 0 and chance.random() < 0.4
        if job.rereads_products and not is_mid_pass:
            shop.served.clear()
        run = trial.run(trouble, pages=pages, kills=kills, is_edited=is_edited)
        is_mid_pass = run.queued > 0
        unseen = len(shop.products.keys() - shop.served)
        could_tell = trouble and trouble.hit and (knows_site or trouble.is_plain)
        if could_tell and not pages and 2 * unseen > len(shop.products) + 6:
            assert run.stats.get("health", "ok") != "ok", trial.told(f"{unseen} were not seen")

    for _ in range(RUNS_TO_RECOVER):
        run = trial.run()
    difference = set(trial.current()) ^ set(trial.expected())
    assert trial.current() == trial.expected(), trial.told(f"{difference} are wrong")
    assert run.stats.get("health", "ok") == "ok", trial.told("it has not recovered")


@pytest.mark.parametrize("seed", range(max(3, SEEDS // ORDINARY_RUNS)))
def test_an_ordinary_site_raises_no_alarm(trial):
    shop = trial.shop
    shop.dead_links = trial.chance.choice([0, 1, 2, len(shop.products) // 12])
    for _ in range(ORDINARY_RUNS):
        run = trial.run()
        assert (run.status, run.stats["problems"]) == ("finished", []), trial.told("a false alarm")
        assert trial.current() == trial.expected(), trial.told("a change was not told at once")
        trial.drift()
