"""crawld daemon"""

import os
from pathlib import Path

import click

from crawld.cli.options import config_option, state_option
from crawld.config import paths
from crawld.exceptions import ConfigError, CrawldError
from crawld.util.process import import_twisted_without_tls


@click.command()
@click.option("--detach", is_flag=True, help="Go into the background once the daemon is ready.")
@config_option
@state_option
def daemon(detach: bool, config: Path | None, state: Path | None) -> None:
    """Run every job of the config directory.

    Job files are picked up as they are added, changed and removed. SIGHUP reloads; SIGTERM and
    Ctrl-C commit what is under way, and the next start continues it.

    \b
    Example:
      crawld daemon --config etc
    """
    config_dir = paths.config_dir(config)
    state_dir = paths.state_dir(state, config_dir)
    if detach:
        _serve_detached(config_dir, state_dir)
    else:
        import_twisted_without_tls()
        from crawld.cli.hosting import serve

        serve(config_dir, state_dir)


def _serve_detached(config_dir: Path, state_dir: Path) -> None:
    from crawld.daemon.detach import detach

    launcher = detach()
    import_twisted_without_tls()
    from crawld.cli.hosting import serve  # only now, since it brings in the reactor

    started = f"crawld is running as pid {os.getpid()}; its log is {state_dir / 'crawld.log'}"
    try:
        serve(config_dir, state_dir, on_ready=lambda _: launcher.finish(0, started), detached=True)
    except CrawldError as error:
        launcher.finish(2 if isinstance(error, ConfigError) else 1, str(error))
        raise
