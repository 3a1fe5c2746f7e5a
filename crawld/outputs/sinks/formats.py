"""Finds the sink for an output. Those that need an optional library are imported when used."""

from importlib import import_module
from pathlib import Path

from crawld.config import Job
from crawld.config.outputs import Output
from crawld.outputs.destinations import is_gzip_name
from crawld.outputs.sinks.base import Sink
from crawld.outputs.sinks.compressed import Compressed
from crawld.outputs.sinks.files import FileSink
from crawld.util.clock import Reactor

_MODULE_AND_CLASS = {
    "jsonl": ("files", "JsonLines"),
    "json": ("files", "JsonArray"),
    "csv": ("csv", "Csv"),
    "sqlite": ("sqlite", "SqliteTable"),
    "postgres": ("postgres", "PostgresTable"),
    "warc": ("warc", "Warc"),
    "webhook": ("webhook", "Webhook"),
    "notify": ("notify", "Notice"),
    "command": ("command", "Command"),
}


def make_sink(output: Output, job: Job, job_directory: Path, reactor: Reactor) -> Sink:
    module, name = _MODULE_AND_CLASS[output.format]
    sink_class: type[Sink] = getattr(import_module(f"crawld.outputs.sinks.{module}"), name)
    sink = sink_class(output, job, job_directory, reactor)
    # A WARC file is compressed record by record, by its own sink.
    if isinstance(sink, FileSink) and is_gzip_name(output.path) and output.format != "warc":
        return Compressed(sink)
    return sink
