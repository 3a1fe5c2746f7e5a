"""Runs a spider of a Scrapy project, unedited, on crawld's engine, queue and downloader.

Importing this module imports neither Scrapy nor a project. Calling `load` does.
"""

import os
import sys
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from crawld.config import Job
from crawld.exceptions import ConfigError

if TYPE_CHECKING:
    from crawld.scrapy_bridge.bridge import Bridge

_is_prepared = _will_run = False


def prepare_process(job: Job, *, will_run: bool = True) -> None:
    """Gives the process to a [scrapy] job, before any reactor is imported. Other jobs need nothing.

    The project's modules, working directory and logging then belong to the whole process.
    Unless the job `will_run`, as in a check, the project changes none of its files.
    """
    global _is_prepared, _will_run
    if job.scrapy is None or _is_prepared or "twisted.internet.reactor" in sys.modules:
        return
    import asyncio

    from twisted.internet import asyncioreactor

    # Otherwise Scrapy downloads the Public Suffix List at the first cookie, and blocks meanwhile.
    os.environ["TLDEXTRACT_PUBLIC_SUFFIX_LIST_URLS"] = ""
    asyncio.set_event_loop(loop := asyncio.new_event_loop())
    asyncioreactor.install(loop)  # type: ignore[no-untyped-call]
    _is_prepared, _will_run = True, will_run


def load(job: Job, arguments: Mapping[str, Any]) -> "Bridge":
    """Builds the job's spider and components. Raises ConfigError for what cannot be honoured."""
    if not _is_prepared:
        raise ConfigError(
            f"{job.name}: [scrapy] needs a process of its own, so it cannot be embedded; "
            "use `crawld run` or `crawld daemon`"
        )
    from crawld.scrapy_bridge.bridge import Bridge

    return Bridge(job, arguments, will_run=_will_run)


def job_files(job: Job) -> dict[str, str]:
    """The text of a job for each spider of this job's project, by file name."""
    assert job.scrapy is not None
    prepare_process(job, will_run=False)
    from crawld.scrapy_bridge.templates import job_files

    return job_files(job.scrapy.project)


def check_apart(job: Job, build_crawler: Callable[[], Any]) -> list[str]:
    """Builds a [scrapy] job's crawler in a child, since projects often share module names.

    Returns a note on each setting that has no effect. Raises the child's ConfigError.
    """
    import multiprocessing

    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def check() -> None:
        prepare_process(job, will_run=False)
        try:
            sender.send(build_crawler().spider.project.notes)
        except ConfigError as error:
            sender.send(str(error))
        os._exit(0)  # threads that the project has started must not keep it waiting

    child = context.Process(target=check)
    child.start()
    sender.close()
    try:
        answer: list[str] | str = receiver.recv()
    except EOFError:
        answer = f"{job.name}: scrapy: loading the project ended the process"
    finally:
        receiver.close()
        child.join()
    if isinstance(answer, str):
        raise ConfigError(answer)
    return answer
