"""A fault at every call that the store makes to the disk, SQLite's own included."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support.system import program

HERE = Path(__file__).parent
SEEDS = os.environ.get("CRAWLD_TEST_SEEDS", "1")


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    shim = tmp_path_factory.mktemp("shim") / "shim.so"
    build = [program("gcc"), "-shared", "-fPIC", "-o", shim, HERE / "shim.c", "-ldl"]
    subprocess.run(build, check=True)

    def run(name, *sabotage):
        # In memory, where thousands of real syncs cost nothing.
        with tempfile.TemporaryDirectory(dir="/dev/shm") as home:
            return subprocess.run(
                [sys.executable, "-B", "-m", "tests.faults.trials", name, home, SEEDS, *sabotage],
                cwd=HERE.parent.parent,
                env=os.environ | {"LD_PRELOAD": str(shim)},
                capture_output=True,
                text=True,
            )

    return run


@pytest.mark.parametrize(
    "fault",
    ["power_cut", "death", "error_lived_through", "power_cut_in_recovery", "fault_in_recovery"],
)
def test_no_fault_loses_repeats_or_withdraws_a_line(trial, fault):
    done = trial(fault)
    assert done.returncode == 0, done.stderr
    print(done.stdout)
    report = json.loads(done.stdout)
    assert report["outcomes"] > 20
    for name in ["state.db", "state.db-wal", "items.jsonl", "requests.seen"]:
        assert {f"write {name}", f"sync {name}", "rename"} <= set(report["calls"])


@pytest.mark.parametrize("unsynced", ["database", "items", "directories"])
def test_the_trials_notice_a_missing_sync(trial, unsynced):
    assert "BROKEN by a power cut" in trial("power_cut", unsynced).stderr
