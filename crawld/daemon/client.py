"""Talking to a running daemon. `crawld status` imports this, so it needs no Twisted."""

import json
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from crawld.exceptions import ConfigError, CrawldError

SOCKET_NAME = "control.sock"
PROTOCOL_VERSION = 1
# After this line, a connection carries the messages of `hosts.broker`.
HOSTS_REQUEST = b'{"version": 1, "command": "hosts"}'
ANSWER_SECONDS = 60
MAX_REQUEST_BYTES = 2**20
_LONGEST_ADDRESS = 100


class NoDaemon(CrawldError):
    """No daemon is running on this state directory."""


class NoAnswer(CrawldError):
    """The daemon was there, but has ended or is stuck."""


@contextmanager
def socket_address(state_dir: Path) -> Iterator[str]:
    """A name for the control socket that fits a Unix address, however long its path is."""
    path = state_dir / SOCKET_NAME
    if len(os.fsencode(path)) <= _LONGEST_ADDRESS:
        yield str(path)
        return
    descriptor = os.open(state_dir, os.O_PATH)
    try:
        yield f"/proc/self/fd/{descriptor}/{SOCKET_NAME}"
    finally:
        os.close(descriptor)


def ask(state_dir: Path, command: str, job: str | None = None, /, **arguments: Any) -> Any:
    """The daemon's answer to one command. For "shutdown" it comes once the daemon has stopped."""
    request = {"version": PROTOCOL_VERSION, "command": command, "job": job, "arguments": arguments}
    line = json.dumps(request).encode() + b"\n"
    if len(line) > MAX_REQUEST_BYTES:
        raise ConfigError(f"the command is longer than the limit of {MAX_REQUEST_BYTES:,} bytes")
    try:
        with socket.socket(socket.AF_UNIX) as connection, socket_address(state_dir) as address:
            connection.settimeout(ANSWER_SECONDS)
            connection.connect(address)
            connection.sendall(line)
            with connection.makefile("rb") as replies:
                line = replies.readline()
    except (FileNotFoundError, ConnectionRefusedError, NotADirectoryError):
        raise NoDaemon(f"no daemon is running on {state_dir}") from None
    except PermissionError:
        raise CrawldError(
            f"{state_dir / SOCKET_NAME}: permission denied; run this as the daemon's user or root, "
            "or as a member of its [control] group"
        ) from None
    except OSError as error:
        raise NoAnswer(f"the daemon did not answer: {error.strerror or error}") from None
    if not line.endswith(b"\n"):
        raise NoAnswer("the daemon ended before it answered")
    reply = json.loads(line)
    if "error" in reply:
        raise (ConfigError if reply["bad_config"] else CrawldError)(reply["error"])
    return reply["result"]
