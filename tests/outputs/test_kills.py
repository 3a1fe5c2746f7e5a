import json
import os
import random
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.outputs.helpers import output, read, records, webhook
from tests.support.site import Reply, page
from tests.support.system import wait_until

PAGES = 300
FORMATS = ("jsonl", "json", "csv", "sqlite")


@pytest.mark.parametrize("seed", range(int(os.environ.get("CRAWLD_TEST_SEEDS", 1))))
def test_every_output_has_every_item_once_after_kills(project, serve, seed):
    def numbered(hit):
        number = int(hit.path[1:])
        return page(f"第{number}页", *(f"/{n}" for n in (number + 1, number + 2) if n < PAGES))

    chance = random.Random(seed)
    site, receiver = serve({"*": numbered, "/robots.txt": ""}), serve({"*": Reply(delay=0.02)})
    outputs = "".join(map(output, FORMATS)) + output("warc", "a.warc.gz") + webhook(receiver.url)
    outputs += "".join(output(format, f"out.{format}.gz") for format in FORMATS[:3])
    job = project.job(f'start = "{site.url}/0"\n[http]\ndelay = "5ms"\n{outputs}')
    home = project.directory()

    def stamps():
        files = (path for path in home.glob(".outputs/*-*") if not path.suffix)
        return {path: path.stat().st_mtime_ns for path in files}

    kills = 0
    while kills < 8 and len(set(site.paths)) < PAGES:
        # Deliveries take moments, so a kill is aimed at the first sign of one.
        before, process = stamps(), project.start("run", job)
        while process.poll() is None and stamps() == before:
            time.sleep(0.002)
        time.sleep(chance.choice([0, 0.003, 0.01, 0.03, 0.3]))
        process.kill()
        process.wait()
        kills += 1
        # Aimed kills can hit one page three times, which would set it aside as their cause.
        (home / ".page").unlink(missing_ok=True)
    done = project.run()
    assert kills > 1
    assert "outputs/problems" not in done.stats

    items = [item for path in sorted(home.glob("runs/*/items.jsonl")) for item in read(path)]
    expected = [item["title"] for item in items]
    assert len(set(expected)) == PAGES
    for format in (*FORMATS, "jsonl.gz", "json.gz", "csv.gz"):
        assert [item["title"] for item in read(home / f"out.{format}")] == expected, format
    bodies = {}
    for hit in receiver.hits:
        if len(hit.body) == int(hit.headers["Content-Length"]):
            assert bodies.setdefault(hit.headers["Idempotency-Key"], hit.body) == hit.body
    assert [item for body in bodies.values() for item in json.loads(body)["items"]] == items
    warcio = Path(sys.executable).with_name("warcio")
    subprocess.run([warcio, "check", home / "a.warc.gz"], check=True)
    archive = [record for record, _ in records(home / "a.warc.gz") if record.rec_type == "response"]
    urls = [record.rec_headers["WARC-Target-URI"] for record in archive]
    assert sorted(url for url in urls if "robots" not in url) == sorted(i["_url"] for i in items)


def test_a_shutdown_does_not_wait_for_a_receiver_that_hangs(project, serve):
    site = serve({"/": page("home", "/slow"), "/slow": Reply(delay=100)})
    receiver = serve({"*": Reply(delay=100)})
    process = project.start("run", project.job(f'start = "{site.url}/"{webhook(receiver.url)}'))
    wait_until(lambda: receiver.hits)
    process.terminate()
    assert process.wait(25) == 143  # the post itself would time out after 30 s
    assert "still to be delivered" in process.stdout.read()
