"""`crawld schema`: prints a JSON Schema for editors."""

import json

import click


@click.command()
@click.option("--settings", is_flag=True, help="Describe crawld.toml, not job files.")
def schema(settings: bool) -> None:
    """Print the JSON Schema of job files, for editors.

    An editor that uses Taplo or Tombi then completes and checks any file whose first line is
    `#:schema ./job.schema.json`.

    \b
    Example:
      crawld schema > etc/job.schema.json
    """
    from crawld.config.schema import job_schema, settings_schema

    click.echo(json.dumps(settings_schema() if settings else job_schema(), indent=2))
