"""A small crawl of the real store, with a fault at each of its calls in turn.

Run with shim.c preloaded: python -m tests.faults.trials TRIAL DIRECTORY SEEDS [SABOTAGE]
"""

import errno
import itertools
import json
import os
import random
import sys
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from crawld.exceptions import StoreUnavailable
from crawld.store import journal, layout
from crawld.store.records import Batch, Item
from crawld.store.sqlite import schema
from crawld.store.sqlite.store import SqliteStore
from tests.faults.disk import Disk
from tests.support.facts import fingerprint, offer, result_of
from tests.support.project import read_lines

PAGES = [str(number) for number in range(7)]
FILES = ["runs/000001/items.jsonl", "runs/000001/events.jsonl", "requests.seen"]
# No two fetches give the same line, so a line that is withdrawn cannot come back by chance.
_fetches = itertools.count(10**8)


def crawl(directory, patient=True):
    """Takes run 1 to its end, from wherever it is. Without patience, a fault ends the process."""

    def again(call, *arguments, **options):
        for _ in range(3 * patient):
            with suppress(StoreUnavailable):
                return call(*arguments, **options)
        return call(*arguments, **options)

    def commit(batch):
        receipt = again(store.commit, batch)
        assert not receipt.warnings, receipt.warnings
        if receipt.trouble and not patient:
            raise StoreUnavailable(receipt.trouble)
        if receipt.trouble:
            commit(Batch(store.last_run(), 1, 1, publish_stats=batch.publish_stats))

    store = SqliteStore(directory)
    try:
        again(store.open, 1)
        if (run := store.last_run()) and run.ended:
            assert not store._journal.warnings, store._journal.warnings
            return
        commit(Batch(again(store.begin, 1, 1), 1, 1, candidates=[offer("0")]))
        while rows := store.take(["one"], 3, []):
            commit(_fetched(store.last_run(), rows))
        ended = replace(store.last_run(), status="finished", ended=2)
        commit(Batch(ended, 2, 2, publish_stats=True))
    finally:
        store.close()


def _fetched(run, rows):
    batch = Batch(run, 1, 1, lines={"events.jsonl": []})
    for row in rows:
        name = json.loads(row.request)["url"]
        line = json.dumps({"page": name, "fetch": next(_fetches), "text": "页" * 50}).encode()
        batch.results.append(result_of(row, items=[Item(line)]))
        batch.lines["events.jsonl"].append(line + b"\n")
        batch.candidates += map(offer, ["0", *PAGES[2 * int(name) + 1 : 2 * int(name) + 3]])
    return batch


class Trials:
    def __init__(self, home, seeds):
        self.disk = Disk(home)
        self.job = self.disk.root / "jobs" / "job"
        self.seeds = seeds
        self.outcomes = 0
        self.calls = []
        with self.disk.watched(lambda *call: self.calls.append(call) or 0):
            crawl(self.job)
        self.check({}, "no fault")

    def visible(self):
        """The whole lines that a reader can see now."""
        contents = {name: self._read(name).partition(b"\0")[0] for name in FILES}
        return {name: text[: text.rfind(b"\n") + 1] for name, text in contents.items()}

    def check(self, visible, story):
        """Lets a new process finish the run, and judges what there is then."""
        self.outcomes += 1
        try:
            crawl(self.job)
            for name in FILES[:2]:
                assert sorted(line["page"] for line in read_lines(self.job / name)) == PAGES, name
            assert sorted(self._read(FILES[2]).decode().split()) == sorted(map(fingerprint, PAGES))
            for name, content in visible.items():
                assert self._read(name).startswith(content), f"{name}: a line was withdrawn"
            stats = json.loads(self._read("latest/stats.json"))
            assert (stats["run_status"], stats["item_scraped_count"]) == ("finished", len(PAGES))
        except Exception as error:
            raise SystemExit(f"BROKEN by {story}: {error!r}") from error

    def cuts(self, story, seeds):
        """Crawls on, and gives what a power cut before each call, or after the last, may leave."""
        found, numbers = [], itertools.count()

        def look(moment, safe_only):
            chances = [random.Random(f"{story} {moment} {seed}") for seed in range(seeds)]
            for seed, chance in enumerate([None] * safe_only + chances):
                where = f"{story}a power cut at {moment} (image {seed})"
                found.append((self.disk.image(chance), self.visible(), where))

        def decide(call, name):
            number = next(numbers)
            # What is safe changes only at a sync, and most is visible just before one.
            if call == "sync" or seeds:
                look(f"call {number}, {call} {name}", call == "sync")
            return 0

        with self.disk.watched(decide):
            crawl(self.job)
        self.calls_made = next(numbers)
        look("the end", True)
        return found

    def check_cuts(self, cuts):
        done = set()
        for image, visible, story in cuts:
            files = ((path, entry, content) for path, (entry, content, _) in image.items())
            if (key := hash((*files, *visible.values()))) not in done:
                done.add(key)
                self.disk.restore(image)
                self.check(visible, story)

    def fail(self, number, code, *, patient=False, dies=False):
        """Crawls from nothing, with an error at one call. Death lets no later call happen."""
        numbers = itertools.count()

        def decide(*_):
            hit = next(numbers) == number
            if hit and dies:
                self.disk.alive = False
            return code if hit or not self.disk.alive else 0

        self.disk.restore({})
        with self.disk.watched(decide), suppress(*[] if patient else [StoreUnavailable]):
            crawl(self.job, patient)
        how = "death" if dies else errno.errorcode[code]
        return f"{how} at call {number}, {' '.join(self.calls[number])}, then "

    def power_cut(self):
        self.disk.restore({})
        self.check_cuts(self.cuts("", self.seeds))

    def error_lived_through(self):
        for number in range(len(self.calls)):
            codes = [errno.EIO, errno.ENOSPC]
            takes_turns = self.seeds == 1 and self.calls[number][0] == "write"
            for code in [codes[number % 2]] if takes_turns else codes:
                story = self.fail(number, code, patient=True)
                visible = self.visible()
                assert visible[FILES[0]].count(b"\n") == len(PAGES), story
                self.check_cuts([(self.disk.image(), visible, f"{story}a power cut at the end")])

    def death(self):
        for number in range(len(self.calls)):
            story = self.fail(number, errno.EIO, dies=True)
            self.check(self.visible(), f"{story}a restart")

    def power_cut_in_recovery(self):
        """The first process dies, or gives up after an error; the second loses its power."""
        for number, (call, _) in enumerate(self.calls):
            for dies in [True, False] if call == "sync" or self.seeds > 1 else []:
                story = self.fail(number, errno.EIO, dies=dies)
                self.check_cuts(self.cuts(story, 0)[: 14 if self.seeds == 1 else None])

    def fault_in_recovery(self):
        """After a power cut that left lines unwritten, each call of the recovery fails in turn."""
        self.disk.restore({})
        behind = [
            (image, visible, f"{story}, then ")
            for image, visible, story in self.cuts("", 0)
            if story.endswith("sync items.jsonl (image 0)") and visible[FILES[0]]
        ]
        assert behind
        for image, visible, story in behind[-self.seeds :]:
            self.disk.restore(image)
            cuts = self.cuts(story, self.seeds)
            self.check_cuts([(later, visible, where) for later, _, where in cuts])
            for number, code in itertools.product(
                range(self.calls_made),
                [errno.EIO, errno.ENOSPC][: self.seeds],
            ):
                self.disk.restore(image)
                numbers = itertools.count()
                with self.disk.watched(lambda *_: code * (next(numbers) == number)):  # noqa: B023
                    crawl(self.job)
                self.check_cuts([(self.disk.image(), visible, f"{story}an error at {number}")])

    def _read(self, name):
        try:
            return (self.job / name).read_bytes()
        except FileNotFoundError:
            return b""


def sabotage(name):
    """Takes away one safeguard, to show that the trials notice."""
    prepare, fsync = schema._prepare, os.fsync

    def careless(db, **options):
        prepare(db, **options)
        db.execute("PRAGMA synchronous = OFF")

    def skipping(test):
        return lambda number: test(Path(f"/proc/self/fd/{number}").readlink()) or fsync(number)

    if name == "database":
        schema._prepare = careless
    elif name == "items":
        os.fsync = skipping(lambda path: path.name == layout.ITEMS)
    elif name == "directories":
        os.fsync = skipping(Path.is_dir)


def main(trial, home, seeds, *sabotaged):
    # Some commits sync the files and some do not, whatever the machine's speed.
    journal.SYNC_SECONDS, journal.SYNC_BYTES = 10**6, 2000
    for name in sabotaged:
        sabotage(name)
    trials = Trials(Path(home).resolve(), int(seeds))
    getattr(trials, trial)()
    calls = Counter(" ".join(call).strip() for call in trials.calls)
    print(json.dumps({"outcomes": trials.outcomes, "calls": calls}))


if __name__ == "__main__":
    main(*sys.argv[1:])
