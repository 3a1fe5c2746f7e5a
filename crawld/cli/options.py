"""Options that several commands share."""

from pathlib import Path

import click

# A member of `[control] group` may pass through the state directory, but not read it.
_DIRECTORY = click.Path(file_okay=False, readable=False, path_type=Path)

config_option = click.option(
    "--config",
    type=_DIRECTORY,
    metavar="DIR",
    help="The directory of job files. [default: $CRAWLD_CONFIG, ./etc or /etc/crawld]",
)
state_option = click.option(
    "--state",
    type=_DIRECTORY,
    metavar="DIR",
    help="Where queues, items and logs are kept. [default: $CRAWLD_STATE, state_dir in "
    "crawld.toml, or ~/.local/state/crawld]",
)
argument_option = click.option(
    "-a",
    "--arg",
    "arguments",
    multiple=True,
    metavar="NAME=VALUE",
    help="Override one of the job's [args] for this run. Repeat it for a list.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON instead of text.")
cache_option = click.option(
    "--cache",
    is_flag=True,
    help="Rehearse: keep every response, and take those that are kept from disk with no delay.",
)
