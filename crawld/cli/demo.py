"""crawld demo"""

from __future__ import annotations

import shlex
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from crawld.daemon.supervisor import Daemon

JOB_NAME = "demo"
SETTINGS = """\
state_dir = "../state"

[console]
port = 0  # any free one, so that a real daemon can keep 6023

[web]
port = 0
control = true
"""


@click.command()
def demo() -> None:
    """Run the daemon on a practice site.

    The site is served on loopback, and everything is kept in a new temporary directory.

    \b
    Example:
      crawld demo
    """
    from crawld import practice
    from crawld.cli.hosting import serve
    from crawld.util.clock import steady_reactor

    root = Path(tempfile.mkdtemp(prefix="crawld-demo-"))
    config_dir = root / "etc"
    site = f"http://127.0.0.1:{practice.listen(steady_reactor()).getHost().port}"
    config_dir.mkdir()
    (config_dir / "crawld.toml").write_text(SETTINGS)
    (config_dir / f"{JOB_NAME}.toml").write_text(practice.demo_job(site), encoding="utf-8")
    serve(config_dir, root / "state", on_ready=lambda daemon: click.echo(_guide(daemon, site)))
    click.echo(f"The demo's files are still in {root}")


def _guide(daemon: Daemon, site: str) -> str:
    from crawld.daemon.console.server import PASSWORD_FILE

    assert daemon.console.address is not None
    host, port = daemon.console.address
    password = (daemon.context.state_dir / PASSWORD_FILE).read_text().strip()
    items = daemon.context.state_dir / "jobs" / JOB_NAME / "latest" / "items.jsonl"
    user = daemon.context.settings.console.user
    signed_in = str(daemon.web.url).replace("://", f"://{user}:{password}@")
    crawld = shlex.quote(str(Path(sys.executable).with_name("crawld")))
    return f"""
crawld is crawling a practice site, {site}/

  Watch it  {signed_in}#{JOB_NAME}
  Items     tail -f {shlex.quote(str(items))}
  Status    {crawld} status --state {shlex.quote(str(daemon.context.state_dir))}
  Console   telnet {host} {port}
            Username: {user}    Password: {password}
            then try jobs(), est(), pause(), resume() and help
  Job file  {daemon.context.config_dir / f"{JOB_NAME}.toml"}
            edit it, or drop another beside it: it takes effect at once

Ctrl-C ends the demo.
"""
