"""A real daemon process, and the ways to talk to it."""

import os
import pty
import re
import select
import socket
import subprocess
import time

import psutil

from crawld.daemon.client import NoDaemon, ask
from tests.support.project import read_lines
from tests.support.site import page
from tests.support.system import program, wait_until

SETTINGS = "[console]\nport = 0\n"


class RunningDaemon:
    """`crawld daemon` on a Project, which kills it when the test ends."""

    def __init__(self, project, settings=None, **options):
        self.project = project
        self._options = options
        self._output = project.root / "daemon.out"
        if settings is not None or not (project.etc / "crawld.toml").exists():
            self.configure(settings or "")
        self.start()

    def configure(self, settings):
        console = "" if "[console]" in settings else SETTINGS
        self.project.write("crawld.toml", f"{settings}\n{console}")

    def start(self):
        with self._output.open("a") as output:
            self.process = self.project.start("daemon", **{"stdout": output} | self._options)
        wait_until(self._answers)

    def stop(self):
        """Its exit status after SIGTERM."""
        self.process.terminate()
        return self.process.wait(30)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def processes(self):
        """The supervisor, and all that it has started."""
        supervisor = psutil.Process(self.process.pid)
        return [supervisor, *supervisor.children(recursive=True)]

    def restart(self):
        assert self.stop() == 0
        self.start()

    def ask(self, command, job=None):
        return ask(self.project.state, command, job)

    def jobs(self):
        return {job["name"]: job for job in self.ask("status")["jobs"]}

    def wait_for(self, name="job", **expected):
        """The job's status, once each key has this value or passes this test."""

        def matches(job):
            pairs = ((job.get(key), wanted) for key, wanted in expected.items())
            return job and all(want(has) if callable(want) else want == has for has, want in pairs)

        deadline = time.monotonic() + 30
        while not matches(job := self.jobs().get(name, {})):
            assert time.monotonic() < deadline, f"{job} is not {expected}\n{self.output}"
            time.sleep(0.03)
        return job

    def items(self, name="job"):
        return read_lines(self.project.directory(name) / "latest" / "items.jsonl")

    def titles(self, name="job"):
        return sorted(item["title"] for item in self.items(name))

    def actions(self, name="job"):
        events = read_lines(self.project.directory(name) / "latest" / "events.jsonl")
        return [(e["action"], e["source"]) for e in events if e["signal"] == "control_action"]

    @property
    def output(self):
        return self._output.read_text()

    @property
    def console_port(self):
        return self.ask("status")["console"]["port"]

    @property
    def password(self):
        return (self.project.state / "console.password").read_text().strip()

    def _answers(self):
        assert self.process.poll() is None, self.output
        try:
            return self.ask("status")
        except NoDaemon:
            return False


class Chain:
    """A site of numbered pages, each linking to the next. It has no end until `finish`."""

    def __init__(self, serve, host="127.0.0.1"):
        self.length = None
        self.site = serve({"*": self._page, "/robots.txt": ""}, host)

    def job(self, keys=""):
        return f'start = "{self.site.url}/0"\n{keys}\n[http]\ndelay = "30ms"\n'

    def finish(self):
        """The titles of all its pages."""
        self.length = len(set(self.site.paths)) + 3
        return sorted(str(number) for number in range(self.length))

    def _page(self, hit):
        number = int(hit.path[1:])
        last = self.length is not None and number + 1 >= self.length
        return page(number) if last else page(number, f"/{number + 1}")


class _Terminal:
    _unread = b""

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.close()

    def send(self, keys):
        os.write(self.descriptor, keys.encode())

    def read_until(self, pattern):
        """All that comes up to and including the pattern; with None, until the other end closes."""
        while not (pattern and (found := re.search(pattern.encode(), self._unread))):
            assert select.select([self.descriptor], [], [], 30)[0], f"stuck at {self._unread}"
            try:
                data = os.read(self.descriptor, 65536)
            except OSError:
                data = b""
            if not data:
                assert pattern is None, f"closed after {self._unread}"
                return self._unread.decode(errors="ignore")
            self._unread += data
        text, self._unread = self._unread[: found.end()], self._unread[found.end() :]
        return text.decode(errors="ignore").replace("\r", "")

    def log_in(self, password, user="crawld", until=">>> "):
        self.read_until("Username: ")
        self.send(user + self.enter)
        self.read_until("Password: ")
        self.send(password + self.enter)
        self.greeting = self.read_until(until)
        return self

    def run(self, line):
        """What the console prints for a line."""
        self.send(line + self.enter)
        if self.echoes:
            self.read_until("\n")
        return self.read_until(r"(?:\A|\n)(?:>>>|\.\.\.) ")[:-4].strip()


class PlainSocket(_Terminal):
    """A client that knows nothing of telnet, as `nc` or a script."""

    enter, echoes = "\n", False

    def __init__(self, port):
        self.socket = socket.create_connection(("127.0.0.1", port))
        self.descriptor = self.socket.fileno()

    def close(self):
        self.socket.close()


class Telnet(_Terminal):
    """The real telnet program, on a terminal."""

    enter, echoes = "\r", True

    def __init__(self, port):
        command = [program("setsid"), "--ctty", program("telnet"), "127.0.0.1", str(port)]
        self.descriptor, terminal = pty.openpty()
        self._process = subprocess.Popen(command, stdin=terminal, stdout=terminal, stderr=terminal)
        os.close(terminal)

    def close(self):
        self._process.kill()
        self._process.wait()
        os.close(self.descriptor)
