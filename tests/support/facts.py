"""Short ways to say things to a store. A page's name stands for its URL."""

import hashlib

import orjson

from crawld.store.records import Candidate, Result


def fingerprint(name):
    return hashlib.sha1(name.encode()).hexdigest()


def offer(name, host="one", **options):
    request = orjson.dumps({"url": name}).decode()
    return Candidate(fingerprint(name), name, host, "page", request, **options)


def result_of(row, outcome="done", **details):
    name = orjson.loads(row.request)["url"]
    return Result(row.id, row.fingerprint, name, "page", outcome, **details)
