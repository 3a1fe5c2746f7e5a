"""Takes a job's secrets out of what is about to be stored."""

from crawld.masking import Secrets, map_text
from crawld.store.facts import Batch


def mask_batch(batch: Batch, secrets: Secrets) -> None:
    """Fingerprints and digests stay those of the real values, so masking changes no verdict.

    Queued requests must be sent again as they were, so `pack` seals those instead.
    """
    for candidate in batch.candidates:
        candidate.url = secrets.mask_data(candidate.url)
    for result in batch.results:
        result.url, result.referrer = secrets.mask_data([result.url, result.referrer])
        result.cause = result.cause and secrets.mask_message(result.cause)
    for item in [*batch.items, *(item for result in batch.results for item in result.items)]:
        item.line = secrets.mask_json(item.line)
    for name, lines in batch.lines.items():
        if name.endswith(".jsonl"):
            lines[:] = [secrets.mask_json(line, is_message=True) for line in lines]
    run = batch.run
    run.reason, run.error = map_text([run.reason, run.error], secrets.mask_message)
    run.stats = secrets.mask_data(run.stats)
    # The operator's regexes would no longer compile.
    run.notes |= secrets.mask_data({k: v for k, v in run.notes.items() if k != "blocked"})
