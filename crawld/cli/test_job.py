"""`crawld test`: a job file against the sample pages of its last run that passed."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from crawld.cli.options import config_option, state_option
from crawld.cli.text import counted, printable
from crawld.exceptions import CrawldError

if TYPE_CHECKING:
    from crawld.authoring.compare import PageChanges
    from crawld.authoring.samples import KindSamples
    from crawld.config import Job

_SHOWN = 5  # of each field's changes, and of the items and links that come or go
_LONGEST_VALUE = 100


@click.command("test")
@click.argument("job")
@config_option
@state_option
def check_samples(job: str, config: Path | None, state: Path | None) -> None:
    """Show what an edit of a job file would change. Fetches nothing.

    It reads the sample pages of the job's last run that passed, and exits with 1 if any value,
    item or link is not what that run gave. JOB is a name or the path of a job file.

    \b
    Example:
      crawld test books
    """
    from crawld.authoring.compare import compare_kind

    _, loaded, kinds = job_with_samples(job, config, state)
    has_changes = False
    for kind, kept in kinds.items():
        pages = list(compare_kind(loaded, kind, kept))
        changed = [page for page in pages if page]
        has_changes |= bool(changed)
        verdict = f"{len(changed)} would change" if changed else "no change"
        say(loaded, f"{kind}: {counted(len(pages), 'page')} kept by run {kept.run}, {verdict}")
        for line in _described(changed):
            say(loaded, f"  {line}")
    for kind in (one for one in loaded.pages if one not in kinds):
        say(loaded, f"{kind}: no samples, so it was not tested")
    raise SystemExit(1 if has_changes else 0)


def job_with_samples(
    given: str, config: Path | None, state: Path | None
) -> tuple[Path, Job, dict[str, KindSamples]]:
    from crawld.authoring import samples
    from crawld.cli.stored_job import find_job
    from crawld.config import load_job, load_settings, paths

    stored = find_job(given, config, state)
    file = stored.file or paths.job_file(given, stored.config_dir)
    job = load_job(file, load_settings(stored.config_dir).defaults)
    if not job.pages:
        raise CrawldError(
            f"{job.name} has no [pages], so it keeps no samples and has no rules to test or "
            f"repair. `crawld try {job.name}` shows what a page gives"
        )
    if not (kinds := samples.load(stored.directory / samples.FILE)):
        elsewhere = ". In a fleet, each node keeps those of the pages that it fetched" * job.fleet
        raise CrawldError(
            f"{job.name} has no sample pages in {stored.directory}: they are kept by a run that "
            f"passes{elsewhere}"
        )
    return file, job, kinds


def say(job: Job, text: str) -> None:
    click.echo(printable(job.secrets.mask_message(text), keep="\n\t"))


def _described(pages: list[PageChanges]) -> Iterator[str]:
    groups: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for page in pages:
        if page.error:
            groups["pages that would fail"].append((page.error, page.url))
        for name, before, now in page.values:
            groups[f"{name}, values"].append((f"{_shown(before)} -> {_shown(now)}", page.url))
        for title, members in (
            ("items that would go", page.lost_items),
            ("items that would come", page.new_items),
            ("links that would go", page.lost_links),
            ("links that would come", page.new_links),
        ):
            for one in members:
                groups[title].append((one if isinstance(one, str) else _shown(one), page.url))
    for title, changes in groups.items():
        yield f"{title}: {len(changes):,}"
        yield from (f"  {change}  on {url}" for change, url in changes[:_SHOWN])
        if len(changes) > _SHOWN:
            yield f"  and {len(changes) - _SHOWN:,} more"


def _shown(value: Any) -> str:
    from crawld.authoring.compare import ABSENT

    text = "(no field)" if value is ABSENT else json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}..."
