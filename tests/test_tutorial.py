"""Does what docs/tutorial.md and the how-to pages say, and compares what they show."""

import os
import re
import signal
import subprocess
import sys
import tomllib
from contextlib import suppress
from pathlib import Path

import pytest

from crawld.config import job_from_dict
from tests.spiders.crawling import crawl, fields
from tests.support.daemon import Telnet
from tests.support.system import free_port, program, wait_until

DOCS = Path(__file__).parents[1] / "docs"
TIMES = re.compile(
    r"after [\d.]+ s|\d{4}-\d\d-\d\d[T ][\d:.]+|\d:\d\d:\d\d|\d+s ago|in \d+h( \d+m)?"
)


def blocks(text):
    return re.findall(r"^```(\w*)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def steps(text, prompt):
    """Each line that is typed at a prompt, with what follows it."""
    return [step.partition("\n")[::2] for step in re.split(f"(?m)^{re.escape(prompt)}", text)[1:]]


def is_shown(printed, shown):
    """Times and the widths of columns may differ, and a line of ... stands for any lines."""
    printed, shown = (re.sub(" +", " ", TIMES.sub("T", one)).strip() for one in (printed, shown))
    return re.fullmatch(".*".join(map(re.escape, shown.split("\n..."))), printed, re.DOTALL)


class Reader:
    """Someone who types the tutorial into a terminal."""

    def __init__(self, home):
        self.home = self.folder = home
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        self.env = os.environ | {"PATH": path, "PYTHONUNBUFFERED": "1"}
        self.background = []

    def save(self, text):
        heading, _, content = text.partition("\n")
        name, _, place = heading.removeprefix("# ").partition(", ")
        path = self.folder / name
        old = path.read_text() if place else ""
        path.write_text(
            content + old if place == "at the top" else (old or f"{heading}\n") + content
        )

    def type(self, command, shown):
        if command.startswith("export "):
            self.env |= dict(pair.split("=") for pair in command.split()[1:])
        elif command.startswith("telnet "):
            self._telnet(int(command.split()[-1]), shown)
        elif command.endswith("&"):
            self.background.append(process := self._start(f"exec {command[:-1]}"))
            assert "".join(process.stdout.readline() for _ in shown.splitlines()) == shown
        elif command.startswith(("crawld status", "crawld runs")):  # these are worth repeating
            with suppress(AssertionError):
                wait_until(lambda: is_shown(self._output(command), shown))
            self._expect(command, shown)
        else:
            self._expect(command, shown)
        if moved := re.search(r"&& cd (\S+)", command):
            self.folder /= moved[1]

    def _expect(self, command, shown):
        typed = "".join(f"{line}\n" for line, _ in steps(shown, ">>> "))
        printed = self._output(command, typed)
        assert is_shown(printed, re.sub(r"(?m)^>>> .*\n", ">>> ", shown)), f"{command}\n{printed}"

    def _output(self, command, typed=""):
        return self._start(command).communicate(typed, 60)[0].replace(str(self.home), "/home/ada")

    def _start(self, command):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        shell = [program("bash"), "-c", command]
        return subprocess.Popen(shell, cwd=self.folder, env=self.env, text=True, **pipes)

    def _telnet(self, port, shown):
        settings = tomllib.loads((self.folder / "etc/crawld.toml").read_text())
        *lines, (last, _) = steps(shown, ">>> ")
        with Telnet(port) as telnet:
            telnet.log_in(settings["console"]["password"], re.search("Username: (.*)", shown)[1])
            for line, answer in lines:
                assert telnet.run(line) == answer.strip()
            telnet.send(last + telnet.enter)
            telnet.read_until(None)

    def leave(self):
        for process in self.background:
            process.send_signal(signal.SIGTERM)
            process.communicate(timeout=30)


@pytest.fixture
def reader(tmp_path):
    reader = Reader(tmp_path)
    yield reader
    reader.leave()


def test_the_tutorial_prints_what_it_shows(reader):
    ports = {"8023": str(free_port()), "6023": str(free_port())}
    text = re.sub("8023|6023", lambda port: ports[port[0]], (DOCS / "tutorial.md").read_text())
    for language, block in blocks(text):
        if language == "toml":
            reader.save(block)
        else:
            for command, shown in steps(block, "$ "):
                reader.type(command, shown)
    assert (reader.folder / "state/jobs/books/runs/000003").exists()


@pytest.fixture(scope="module")
def practice():
    command = [sys.executable, "-m", "crawld.practice", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        process.url = process.stdout.readline().split()[-1].rstrip("/")
        yield process
        process.terminate()


# For each job on a page: how many items it gives, and one of them.
HOW_TO = {
    "pages": [
        (60, {"title": "The Quiet Harbour", "price": 12.37}),
        (60, {"title": "The Northern Mill"}),
        (60, {"title": "The Quiet Harbour", "price": 12.37}),
        (60, {"title": "The Northern Mill"}),
    ],
    "searches": [
        (20, {"title": "The Last Market", "shelf": 3}),
        (2, {"title": "The Quiet Orchard", "theirs": 16.59, "ours": 12.5}),
    ],
    "chain": [(60, None), (60, {"title": "The Quiet Harbour", "stock": 3})],
    "watch": [(60, {"title": "The Quiet Harbour", "price": 12.37})],
    "login": [(3, {"number": "1001", "title": "The Quiet Harbour"})],
}


@pytest.mark.parametrize("name", HOW_TO)
def test_the_jobs_of_a_how_to_page_work(name, project, practice, monkeypatch):
    monkeypatch.setenv("SHOP_PASSWORD", "practice")
    found = blocks((DOCS / f"how-to/{name}.md").read_text())
    project.write("wanted.csv", dict(found).get("csv", ""))
    jobs = [text for language, text in found if language == "toml"]
    for number, (text, (count, item)) in enumerate(zip(jobs, HOW_TO[name], strict=True)):
        text = text.replace("http://127.0.0.1:8023", "SITE")
        run = crawl(project, practice, text, name="catalogue" if number == 0 else f"job{number}")
        assert (len(run.items), run.stats["health"]) == (count, "ok")
        assert item is None or item in fields(run)


@pytest.mark.parametrize("name", ["arguments", "starting", "how-to/missing-values"])
def test_the_other_jobs_in_the_manual_are_valid(name, tmp_path):
    (tmp_path / "common").mkdir()
    (tmp_path / "urls.txt").touch()
    (tmp_path / "products.csv").write_text("sku,our_price\n")
    for language, text in blocks((DOCS / f"{name}.md").read_text()):
        if text.startswith("# etc/common/"):
            (tmp_path / text.split()[1].removeprefix("etc/")).write_text(text)
        elif language == "toml":
            assert job_from_dict(tomllib.loads(text), "job", tmp_path).crawl_hash
