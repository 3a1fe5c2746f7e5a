"""Sends what Scrapy and a project log to the run's crawl.log."""

import logging


class _ToJob(logging.Handler):
    """Gives the records of other loggers to the handlers of the job's logger."""

    def __init__(self, job_log: logging.Logger) -> None:
        super().__init__()
        self._job_log = job_log

    def emit(self, record: logging.LogRecord) -> None:
        log = self._job_log
        # The filters mask the record itself, and so for the root logger's other handlers too.
        if not record.name.startswith("crawld") and log.filter(record):
            for handler in log.handlers if record.levelno >= log.level else ():
                handler.handle(record)


def forward_logs(job_log: logging.Logger) -> None:
    root = logging.getLogger()
    root.handlers.insert(0, _ToJob(job_log))
    root.setLevel(job_log.level)
    for library in ("asyncio", "filelock", "hpack", "tldextract"):
        logging.getLogger(library).setLevel(logging.WARNING)
