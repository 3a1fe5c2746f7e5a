"""Whom a worker's death is put down to, and when its job has failed."""

import subprocess
import sys

import pytest

from crawld.daemon.crashes import LONGEST_PAUSE, CrashHistory, Death, stack_in
from crawld.engine.crash_marker import MAX_CRASHES


def deaths_until_failure(deaths):
    history = CrashHistory()
    return next((n for n, death in enumerate(deaths, 1) if history.add(death) is None), None)


@pytest.mark.parametrize(
    ("deaths", "expected"),
    [
        ([Death("crash", "crashed")] * 100, 3),
        ([Death("hang", "hung")] * 100, 3),
        ([Death("outside", "was killed")] * 100, 6),
        ([Death("hang", "hung", f"page {n}") for n in range(100)], 12),
        ([Death("outside", "was killed", was_crawling=True)] * 100, None),
    ],
)
def test_a_job_that_keeps_dying_with_no_page_done_has_failed(deaths, expected):
    assert deaths_until_failure(deaths) == expected


def test_the_pause_grows_to_a_limit_and_a_committed_page_ends_that():
    history, death = CrashHistory(), Death("outside", "was killed", was_crawling=True)
    pauses = [history.add(death) for _ in range(12)]
    assert (pauses[:3], pauses[-1]) == ([0.25, 0.5, 1], LONGEST_PAUSE)
    history.note_progress(0)
    assert history.add(death) == LONGEST_PAUSE
    history.note_progress(1)
    assert history.add(death) == 0.25


@pytest.mark.parametrize(("kind", "count"), [("hang", MAX_CRASHES), ("crash", 1), ("outside", 0)])
def test_how_much_the_page_in_hand_is_blamed(kind, count):
    history = CrashHistory()
    history.add(Death(kind, "died", "page"))
    assert history.crashes[-1].count == count


def test_the_stack_is_that_of_the_thread_that_crashed(tmp_path):
    script = tmp_path / "爬虫.py"
    script.write_text(
        "import ctypes, threading\n"
        "def 解析(): ctypes.string_at(0)\n"
        "thread = threading.Thread(target=解析)\n"
        "thread.start(); thread.join()\n"
    )
    done = subprocess.run(
        [sys.executable, "-Xfaulthandler", script], capture_output=True, text=True
    )
    stack = stack_in(done.stderr).splitlines()
    assert stack[-2] == f'  File "{script}", line 2 in 解析'
    assert not any("<module>" in line for line in stack)
