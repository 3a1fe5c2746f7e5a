"""Drafts and repairs with no network: the pages are given as text."""

import tomllib

from crawld.authoring import patch
from crawld.authoring.draft import draft
from crawld.authoring.extraction import Extraction
from crawld.authoring.repair import examine
from crawld.authoring.search import PageIndex
from crawld.authoring.toml_text import kind_table
from crawld.config import job_from_dict
from crawld.http.response import Response

SITE = "https://shop.example"


def response(body, path="/", type="text/html; charset=utf-8"):
    body = body.encode() if isinstance(body, str) else body
    return Response(SITE + path, 200, {"Content-Type": type}, body)


def load(data):
    return job_from_dict({"start": SITE} | data, "job", ".")


def read(text, kind, page):
    job = load(tomllib.loads(text))
    return Extraction(job).outcome(kind, job.pages[kind], page)


def drafted(page, /, **examples):
    """The kind as its file holds it, and what that gives on the page."""
    page = page if isinstance(page, Response) else response(page)
    given = {name: one if isinstance(one, list) else [one] for name, one in examples.items()}
    text = kind_table("k", draft(PageIndex(page, Extraction(load({}))), given))
    return tomllib.loads(text)["pages"]["k"], read(text, "k", page)


def repaired(text, kind, old, new):
    """The file after a repair, and its findings by label. `old` and `new` map paths to pages."""
    job = load(tomllib.loads(text))
    versions = [(response(old[path], path), response(new[path], path)) for path in old]
    findings = examine(job, kind, job.pages[kind].dump(), versions, {})
    if edits := [one.edit for one in findings if one.edit]:
        text = patch.patched(text, job, kind, edits, load)
    return text, {one.label: one for one in findings}
