"""A user's folder of job files, and the real `crawld` command run inside it."""

import json
import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path


def read_lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()] if path.exists() else []


@dataclass
class Finished:
    """What `crawld run` left behind."""

    code: int
    output: str  # both streams
    directory: Path  # of the run

    @property
    def items(self):
        return read_lines(self.directory / "items.jsonl")

    @property
    def events(self):
        return read_lines(self.directory / "events.jsonl")

    @property
    def stats(self):
        return json.loads((self.directory / "stats.json").read_bytes())

    @property
    def log(self):
        return (self.directory / "crawl.log").read_text()

    def values(self, field):
        return sorted(item[field] for item in self.items)


class Project:
    def __init__(self, root):
        self.root = root
        self.etc = root / "etc"
        self.state = root / "state"
        self.etc.mkdir()
        self.env = os.environ | {"CRAWLD_CONFIG": str(self.etc), "CRAWLD_STATE": str(self.state)}
        self._started = []

    def write(self, name, text):
        path = self.etc / name
        path.write_text(textwrap.dedent(text))
        return path

    def job(self, text, name="job"):
        """Writes a job file. Unless it has an [http] table, it crawls with no delay."""
        text = textwrap.dedent(text)
        return self.write(
            f"{name}.toml", text if "[http]" in text else f"{text}\n[http]\ndelay = 0\n"
        )

    def directory(self, name="job"):
        return self.state / "jobs" / name

    def start(self, *arguments, **options):
        """Starts `crawld`. It is killed when the test ends."""
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        command = [sys.executable, "-m", "crawld", *map(str, arguments)]
        process = subprocess.Popen(command, cwd=self.root, env=self.env, **streams | options)
        self._started.append(process)
        return process

    def crawld(self, *arguments):
        process = self.start(*arguments, stderr=subprocess.PIPE)
        out, err = process.communicate(timeout=150)
        return subprocess.CompletedProcess(arguments, process.returncode, out, err)

    def run(self, text=None, *flags, name="job"):
        """`crawld run` on a job, which is first written if its text is given."""
        if text is not None:
            self.job(text, name)
        done = self.crawld("run", self.etc / f"{name}.toml", *flags)
        latest = (self.directory(name) / "latest").resolve()
        return Finished(done.returncode, done.stdout + done.stderr, latest)

    def close(self):
        for process in self._started:
            if process.poll() is None:
                process.kill()
                process.wait()
