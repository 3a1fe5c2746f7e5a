"""Removes what no output needs any more: runs beyond `keep_runs`, and the WARC spool."""

from contextlib import closing

from crawld.config import Job
from crawld.outputs import plan
from crawld.outputs.archive import Archive
from crawld.outputs.capture import SPOOL
from crawld.outputs.cursor import Cursor


def tidy(job: Job, archive: Archive) -> None:
    """It blocks, and is safe beside a running crawl."""
    with closing(archive.store()) as store:
        if (latest := store.last_run()) is None:
            return
        feeds = [(output, _load(archive, name)) for name, _, output in plan.named(job)]
        numbers = store.run_numbers()
        if job.keep_runs:
            # The file of `-o` wants the latest run only, which is always kept.
            needed = (cursor.run for out, cursor in feeds if not isinstance(out, plan.RunFile))
            oldest_needed = min([latest.number, *needed])
            for number in numbers[: -job.keep_runs]:
                if number < oldest_needed:
                    store.remove_run(number)
        archives = [cursor for output, cursor in feeds if output.format == "warc"]
        for number in store.run_numbers(having=SPOOL):
            has_ended = number < latest.number or (number == latest.number and latest.ended)
            if has_ended and all(
                cursor.run > number
                or (cursor.run == number and not store.read(number, SPOOL, cursor.offset, 1))
                for cursor in archives
            ):
                store.remove_file(number, SPOOL)


def _load(archive: Archive, name: str) -> Cursor:
    with closing(archive.cursor(name)) as file:
        return file.load()
