"""`[control] group`, with processes of other users."""

import grp
import json
import os
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support.daemon import RunningDaemon
from tests.support.project import Project
from tests.support.system import missing, wait_until

OPERATORS, OTHERS = "users", "staff"
# Numbers that no account has. A process needs none.
OWNER, OWNERS_GROUP, SOMEONE = 61_001, 61_002, 61_003
SECRETS = (
    "console.password",
    "crawld.log",
    "jobs/job/state.db",
    "jobs/job/latest/items.jsonl",
    "jobs/job/latest/job.toml",
)


def run_as(groups, *command):
    gids = [grp.getgrnam(group).gr_gid if isinstance(group, str) else group for group in groups]
    identity = {"user": SOMEONE, "group": SOMEONE, "extra_groups": gids}
    return subprocess.run(command, **identity, cwd="/", capture_output=True, text=True)


def crawld_as(groups, project, *arguments):
    return run_as(groups, sys.executable, "-m", "crawld", *arguments, "--state", project.state)


def readable_by(groups, project):
    paths = [project.state, project.etc / "job.toml", *(project.state / one for one in SECRETS)]
    assert all(path.exists() for path in paths)
    return [path for path in paths if run_as(groups, "test", "-r", path).returncode == 0]


@pytest.fixture
def project():
    """One that other users can reach, which pytest's own directory is not."""
    if os.geteuid():
        pytest.skip("needs root, to run as other users")
    try:
        run_as([OPERATORS, OTHERS], sys.executable, "-c", "import crawld").check_returncode()
    except (KeyError, OSError, subprocess.CalledProcessError):
        missing(f"the groups {OPERATORS} and {OTHERS}, and a Python that other users can run")
    with tempfile.TemporaryDirectory() as root:
        project = Project(Path(root))
        project.state = project.root / "private" / "state"
        project.env["CRAWLD_STATE"] = str(project.state)
        project.root.chmod(0o755)
        project.etc.chmod(0o700)
        for directory in (project.state.parent, project.state):
            directory.mkdir(0o700)
        yield project
        project.close()


@pytest.mark.parametrize("is_root", [True, False])
def test_members_may_use_the_commands_and_read_nothing(project, chain, is_root):
    project.job(chain.job())
    identity = {} if is_root else {"user": OWNER, "group": OWNERS_GROUP, "extra_groups": []}
    for directory in () if is_root else (project.etc, project.state, project.state.parent):
        os.chown(directory, OWNER, OWNERS_GROUP)
    daemon = RunningDaemon(project, f'[control]\ngroup = "{OPERATORS}"', umask=0o022, **identity)
    daemon.wait_for(items=bool)
    wait_until(lambda: daemon.items())
    assert "Run 1 begins" in crawld_as([OPERATORS], project, "logs", "job").stdout
    assert crawld_as([OPERATORS], project, "pause", "job").stdout == "job: paused\n"
    status = crawld_as([OPERATORS], project, "status", "--json").stdout
    assert json.loads(status)["jobs"][0]["state"] == "paused" and daemon.password not in status
    assert readable_by([OPERATORS], project) == []
    assert project.directory() / "state.db" not in readable_by([OPERATORS, OWNERS_GROUP], project)
    refused = crawld_as([OTHERS, OWNERS_GROUP], project, "resume", "job")
    assert refused.returncode == 1 and "permission denied" in refused.stderr

    def may_connect(group):
        return run_as([group], "test", "-w", project.state / "control.sock").returncode == 0

    daemon.configure(f'[control]\ngroup = "{OTHERS}"')
    daemon.ask("reload")
    assert (may_connect(OPERATORS), may_connect(OTHERS)) == (False, True)
    (project.state / "control.sock").unlink()
    wait_until(lambda: may_connect(OTHERS))
    daemon.configure("")
    daemon.ask("reload")
    assert not may_connect(OTHERS)
    for directory in (project.state, project.state.parent):
        assert (stat.S_IMODE(directory.stat().st_mode), os.listxattr(directory)) == (0o700, [])
    assert daemon.stop() == 0 and "Traceback" not in daemon.output


def test_a_directory_that_holds_other_things_is_named_and_left_closed(project):
    (home := project.state.parent).joinpath("diary.txt").touch()
    daemon = RunningDaemon(project, f'[control]\ngroup = "{OPERATORS}"')
    wait_until(lambda: f"setfacl -m g:{OPERATORS}:x {home}`" in daemon.output)
    assert run_as([OPERATORS], "test", "-r", home / "diary.txt").returncode == 1
    assert daemon.stop() == 0


def test_an_unknown_group_is_one_line(project):
    project.write("crawld.toml", '[control]\ngroup = "运维"')
    done = project.crawld("daemon")
    [line] = done.stderr.splitlines()
    assert done.returncode == 2
    assert line.endswith("crawld.toml:2: control.group: there is no group '运维' on this machine")
