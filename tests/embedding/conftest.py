import subprocess
import sys
import textwrap

import pytest

from tests.support.site import page


@pytest.fixture(autouse=True)
def places(project, monkeypatch):
    for name in ("CRAWLD_CONFIG", "CRAWLD_STATE"):
        monkeypatch.setenv(name, project.env[name])
    monkeypatch.chdir(project.root)
    project.write("crawld.toml", "[console]\nenabled = false\n[defaults.http]\ndelay = 0")


@pytest.fixture
def site(serve):
    return serve({"/": page("首页", "/a", "/b"), "/a": page("甲"), "/b": page("乙")})


@pytest.fixture
def host(project):
    """Starts a Python program, which is killed when the test ends."""
    started = []

    def start(code, *runner, name="host.py"):
        (project.root / name).write_text(textwrap.dedent(code))
        command = [sys.executable, "-u", *runner, name]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen(command, **pipes))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()
