"""`crawld repair`: new selectors for a job whose site has been redesigned."""

from __future__ import annotations

import codecs
import difflib
import json
import textwrap
from pathlib import Path
from shlex import quote
from typing import TYPE_CHECKING, Any

import click

from crawld.cli.options import config_option, state_option
from crawld.cli.test_job import job_with_samples, say
from crawld.cli.text import counted
from crawld.exceptions import CrawldError

if TYPE_CHECKING:
    from crawld.authoring.evidence import Finding
    from crawld.authoring.samples import KindSamples
    from crawld.config import Job
    from crawld.http.response import Response

    Versions = list[tuple[Response, Response]]  # pages as they were, and as they are


@click.command()
@click.argument("job")
@click.option("--apply", is_flag=True, help="Write the change into the job file.")
@config_option
@state_option
def repair(job: str, apply: bool, config: Path | None, state: Path | None) -> None:
    """Find new selectors after a site's redesign, and show them as a diff.

    It fetches the sample pages of the job's last run that passed, and looks for the values that
    they gave then. It exits with 1 if something broken is left. JOB is a name or the path of a job
    file.

    \b
    Example:
      crawld repair books --apply
    """
    from crawld.authoring import patch
    from crawld.authoring.repair import examine
    from crawld.config import job_from_dict, load_settings, paths

    file, loaded, kinds = job_with_samples(job, config, state)
    config_dir = paths.config_dir(config)
    defaults, content = load_settings(config_dir).defaults, file.read_bytes()

    def load(data: dict[str, Any]) -> Job:
        return job_from_dict(data, loaded.name, file.parent, defaults)

    versions, moved, left = _fetch_again(loaded, kinds, paths.state_dir(state, config_dir))
    text = old_text = content.decode("utf-8-sig")
    for kind, responses in versions.items():
        findings = examine(loaded, kind, kinds[kind].rules, responses, moved)
        left += sum(one.is_broken and not one.edit for one in findings)
        _show_findings(loaded, kind, findings, responses)
        if edits := [one.edit for one in findings if one.edit]:
            try:
                text = patch.patched(text, loaded, kind, edits, load)
            except CrawldError as error:
                say(loaded, f"{kind} is left alone, since {error}")
                left += len(edits)
    if text != old_text:
        import tomllib

        _show_change(load(tomllib.loads(text)), loaded, file, old_text, text, versions)
        if apply:
            mark = codecs.BOM_UTF8 * content.startswith(codecs.BOM_UTF8)
            patch.write(file, content, mark + text.encode())
            say(loaded, f"\nWrote {file}.")
            say(loaded, "Until a run passes, `crawld test` still reads pages of the old design.")
        else:
            say(loaded, f"\nNothing was changed. To write this: crawld repair {quote(job)} --apply")
    elif not left:
        say(loaded, "Nothing needs repair.")
    raise SystemExit(1 if left else 0)


def _fetch_again(
    job: Job, kinds: dict[str, KindSamples], state_dir: Path
) -> tuple[dict[str, Versions], dict[str, str], int]:
    """The pages by kind; the URLs that redirect; and the number of kinds that gave no page."""
    from crawld.authoring.samples import Sample
    from crawld.cli.fetching import fetch

    wanted = [(kind, one) for kind in job.pages if kind in kinds for one in kinds[kind].pages]
    click.echo(f"Fetching {counted(len(wanted), 'page')} whose old values are known.", err=True)
    answers = fetch(job, [sample.to_request(job) for _, sample in wanted], state_dir)
    versions: dict[str, Versions] = {}
    moved: dict[str, str] = {}
    failures: dict[str, list[str]] = {}
    for (kind, sample), answer in zip(wanted, answers, strict=True):
        if isinstance(answer, str):
            failures.setdefault(kind, []).append(f"{sample.url}: {answer}")
            continue
        # Masked as the sample was, so that a secret on the page is no difference between them.
        now = Sample.of(answer, job, []).to_response(job)
        versions.setdefault(kind, []).append((sample.to_response(job), now))
        if now.url != sample.url:
            moved[sample.url] = now.url
    for kind, causes in failures.items():
        total = counted(len(kinds[kind].pages), "page")
        say(job, f"{kind}: {len(causes)} of {total} could not be fetched, such as {causes[0]}")
    for kind in (one for one in job.pages if one not in kinds):
        say(job, f"{kind}: no samples, so it was not looked at")
    return versions, moved, len(failures.keys() - versions.keys())


def _show_findings(job: Job, kind: str, findings: list[Finding], responses: Versions) -> None:
    from crawld.authoring.examples import is_script_shell
    from crawld.authoring.extraction import Extraction
    from crawld.authoring.search import PageIndex

    for one in findings:
        first, _, details = one.message.partition("\n")
        verdict = "mended" if one.edit else "left alone" if one.is_broken else "note"
        say(job, f"{one.label}: {verdict}: {first}.")
        if details:
            say(job, textwrap.indent(details, "  "))
    if not findings:
        say(job, f"{kind}: works as it did, on {counted(len(responses), 'page')}.")
    elif not any(one.edit for one in findings) and any(one.is_broken for one in findings):
        old, new = (is_script_shell(PageIndex(one, Extraction(job))) for one in responses[0])
        if new and not old and not job.pages[kind].render:
            say(job, f"{kind}: the page now has little but scripts. Try render = true.")
        elif len(responses) > 1 and len({response.body for _, response in responses}) == 1:
            say(job, f"{kind}: all pages are the same now: a maintenance page or a captcha?")


def _show_change(
    mended: Job, job: Job, file: Path, old: str, new: str, versions: dict[str, Versions]
) -> None:
    from crawld.authoring.extraction import Extraction

    name = str(file)
    lines = difflib.unified_diff(old.splitlines(), new.splitlines(), name, name, lineterm="")
    say(job, "\n".join(["", *lines]))
    for kind, responses in versions.items():
        if mended.pages[kind].dump() != job.pages[kind].dump():
            response = responses[-1][1]
            outcome = Extraction(mended).outcome(kind, mended.pages[kind], response)
            counts = (
                f"{counted(len(outcome.items), 'item')} and {counted(len(outcome.links), 'link')}"
            )
            say(job, f"\n{response.url} then gives {outcome.error or counts}")
            for item in outcome.items[:1]:
                say(job, json.dumps(item, ensure_ascii=False, default=str)[:500])
