import csv
import gzip
import io
import json
import sqlite3
import uuid
from contextlib import closing

import orjson
from warcio.archiveiterator import ArchiveIterator

from crawld.config import job_from_dict
from crawld.outputs.cursor import Batch
from crawld.outputs.sinks.formats import make_sink
from tests.support.project import read_lines
from tests.support.simulation import FakeClock
from tests.support.site import page


def output(format, path=None, more=""):
    return f'\n[[outputs]]\nformat = "{format}"\npath = "{path or f"out.{format}"}"\n{more}\n'


def webhook(url, more=""):
    return f'\n[[outputs]]\nformat = "webhook"\nurl = "{url}"\n{more}\n'


def command(*arguments, more=""):
    return f'\n[[outputs]]\nformat = "command"\nrun = {json.dumps(arguments)}\n{more}\n'


def notify(*receivers, more=""):
    urls = [f"json://127.0.0.1:{receiver.port}/" for receiver in receivers]
    return f'\n[[outputs]]\nformat = "notify"\nurls = {json.dumps(urls)}\n{more}\n'


def postgres(url, more=""):
    value = f'{{ env = "{url["env"]}" }}' if isinstance(url, dict) else f'"{url}"'
    return f'\n[[outputs]]\nformat = "postgres"\nurl = {value}\n{more}\n'


def flat_site(*titles):
    leaves = {f"/{title}": page(title) for title in titles}
    return {"/": page("home", *leaves), **leaves}


def sink(directory, format, name="job", job=None, **keys):
    data = {
        "start": "http://site.test/",
        "outputs": {"format": format, "path": f"out.{format}"} | keys,
    }
    job = job_from_dict(data | (job or {}), name, directory)
    return make_sink(job.outputs[0], job, directory, FakeClock())


def batch(*items, job="job"):
    lines = (orjson.dumps({"_url": "u", "_kind": "k", "_job": job} | item) for item in items)
    return Batch(str(uuid.uuid4()), "id", 1, b"".join(line + b"\n" for line in lines))


def give(sink, *items):
    sink.write(batch(*items, job=sink.job.name), lambda: None)


def query(path, sql):
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.row_factory = sqlite3.Row
        return [dict(row) for row in db.execute(sql)]


def read(path):
    """The items of an output file."""
    if path.suffix == ".sqlite":
        return query(path, "SELECT * FROM items")
    if path.suffix == ".gz":
        suffix, content = path.suffixes[-2], gzip.decompress(path.read_bytes())
    elif path.suffix in (".csv", ".json"):
        suffix, content = path.suffix, path.read_bytes()
    else:
        return read_lines(path)
    if suffix == ".csv":
        text = io.StringIO(content.decode("utf-8-sig"), newline="")
        return list(csv.DictReader(text, strict=True))
    return json.loads(content) if suffix == ".json" else list(map(json.loads, content.splitlines()))


def titles(path):
    return [item["title"] for item in read(path)]


def records(path):
    """Each record of a WARC with its raw payload. A wrong digest raises."""
    with path.open("rb") as file:
        archive = ArchiveIterator(file, check_digests="raise")
        return [(record, record.raw_stream.read()) for record in archive]
