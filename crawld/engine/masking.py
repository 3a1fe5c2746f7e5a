"""Takes a job's secrets out of what is about to be stored."""

from typing import Any

import orjson

from crawld.engine.context import Context
from crawld.masking import map_text
from crawld.store.records import Batch

MASKED_FIELDS = "secrets/masked_fields"


def mask_batch(batch: Batch, context: Context) -> None:
    """Fingerprints and digests stay those of the real values, so masking changes no verdict.

    Queued requests must be sent again as they were, so `pack` seals those instead.
    """
    secrets = context.job.secrets
    for candidate in batch.candidates:
        candidate.url = secrets.mask_data(candidate.url)
    for result in batch.results:
        result.url, result.referrer = secrets.mask_data([result.url, result.referrer])
        result.cause = result.cause and secrets.mask_message(result.cause)
    for item in [*batch.items, *(item for result in batch.results for item in result.items)]:
        line, item.line = item.line, secrets.mask_json(item.line)
        if item.line != line:
            _report(orjson.loads(line), orjson.loads(item.line), batch, context)
    for name, lines in batch.lines.items():
        if name.endswith(".jsonl"):
            lines[:] = [secrets.mask_json(line, is_message=True) for line in lines]
    run = batch.run
    run.reason, run.error = map_text([run.reason, run.error], secrets.mask_message)
    run.stats = secrets.mask_data(run.stats)
    # The operator's regexes would no longer compile, and a run that is continued needs its `-a`.
    kept = ("blocked", "overrides")
    run.notes |= secrets.mask_data({k: v for k, v in run.notes.items() if k not in kept})


def _report(item: dict[str, Any], masked: dict[str, Any], batch: Batch, context: Context) -> None:
    """Counts the scraped fields that masking has changed, and logs the first of the run."""
    changed = [name for name in masked if name != "_url" and masked[name] != item.get(name)]
    if not changed:
        return
    if not (before := context.stats.get_value(MASKED_FIELDS, 0)):
        context.log.warning(
            "The field %r of %s holds one of the job's secrets, which is written as ***; "
            "the stat %s counts such fields",
            changed[0],
            masked.get("_url") or "an item",
            MASKED_FIELDS,
        )
    batch.run.stats[MASKED_FIELDS] = before + len(changed)
    context.stats.set_value(MASKED_FIELDS, before + len(changed))
