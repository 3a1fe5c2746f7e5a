"""What the page reads of a job's files."""

import json

from crawld.daemon.web.records import MAX_SAMPLES, TAIL_BYTES, read_records
from tests.support.site import page


def test_large_and_edited_files_give_a_small_answer(project, serve):
    site = serve({"/": page("home"), "/robots.txt": ""})
    run = project.run(f'start = "{site.url}/"').directory
    items = [json.dumps({"n": n, "odd": n % 2 or None, "pad": "x" * 99}) for n in range(20_000)]
    (run / "items.jsonl").write_text("\n".join([*items, "[]", "not JSON", '{"torn": ']))
    shown = read_records(project.directory(), None)
    assert [item["fields"][0][1] for item in shown["items"][:2]] == ["19999", "19998"]
    assert shown["fill"][0]["fields"][:2] == [("n", 498), ("odd", 249)]

    (run / "items.jsonl").write_text(json.dumps({"pad": "x" * TAIL_BYTES}) + "\n")
    assert read_records(project.directory(), None)["items_too_large"]


def test_the_chart_of_a_long_run_covers_all_of_it(project, serve):
    site = serve({"/": page("home"), "/robots.txt": ""})
    run = project.run(f'start = "{site.url}/"').directory
    with (run / "stats.jsonl").open("w") as file:
        for n in range(20_000):
            time = f"2030-01-01T{n // 3600:02}:{n // 60 % 60:02}:{n % 60:02}+00:00"
            print(json.dumps({"time": time, "page_count": n, "pad": "x" * 600}), file=file)
    pages = [sample[1] for sample in read_records(project.directory(), None)["samples"]]
    assert (pages[0], pages[-1]) == (0, 19_999)
    assert pages == sorted(set(pages)) and MAX_SAMPLES - 5 < len(pages) <= MAX_SAMPLES + 1
