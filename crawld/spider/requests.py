"""Builds the requests of a job file: for a kind of page, with a method and a body."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import orjson

from crawld.config.pages import FieldRule, FollowRule, Page, RequestOptions, Rows, ValueRule
from crawld.http.form import FormRequest
from crawld.http.request import Request

if TYPE_CHECKING:
    from crawld.config import Job

# The kind of the pages of a job with no [pages].
DEFAULT_KIND = "page"


def first_kind(job: Job) -> str | None:
    """None for a Python spider, whose pages are known by their callbacks."""
    return None if job.spider or job.scrapy else next(iter(job.pages), DEFAULT_KIND)


def typed_encoding(job: Job) -> str:
    return job.http.typed_encoding


def kind_meta(job: Job, kind: str | None) -> dict[str, Any]:
    """What the downloader and the middlewares must know about a request of this kind."""
    if job.spider or job.scrapy:
        return {}
    page = job.pages.get(kind or "")
    meta: dict[str, Any] = {}
    if page is None or not (_reads_only_headers(page) or _reads_json_body(page)):
        meta["documents_only"] = True
    if page and page.accept_status:
        meta["handle_httpstatus_list"] = page.accept_status
    if page and page.render:
        meta["render"] = True
        if page.wait_for:
            meta["wait_for"] = page.wait_for
        if page.actions:
            meta["actions"] = [action.dump() for action in page.actions]
    return meta


def _reads_only_headers(page: Page) -> bool:
    """A kind with such fields may want PDFs and images too, as to record their sizes."""
    rules = [rule for field in page.fields.values() for rule in field.alternatives]
    return bool(rules) and all(r.header or r.from_ == "url" or r.value is not None for r in rules)


def _reads_json_body(page: Page) -> bool:
    """Servers send JSON and CSV under any type, application/octet-stream among them."""
    if page.all_fields and not page.each:
        return True
    if page.each:
        return _is_over_json_body(page.each)
    rules: list[FieldRule | FollowRule] = [*page.fields.values(), *page.follow]
    return any(_is_over_json_body(rule.each or rule) for rule in rules)


def _is_over_json_body(rule: Rows | ValueRule) -> bool:
    from_text = isinstance(rule, ValueRule) and (rule.re or rule.header or rule.value)
    is_csv = isinstance(rule, Rows) and rule.csv
    return is_csv or bool(rule.json_ and not (rule.css or rule.xpath or rule.data or from_text))


def build_request(
    url: str, options: RequestOptions, form: Any, json: Any, **arguments: Any
) -> Request:
    """`form` and `json` are the bodies of `options`, with their placeholders filled."""
    arguments.setdefault("headers", options.headers)
    if options.method:
        arguments["method"] = options.method
    if form is not None:
        return FormRequest(url, formdata=form, **arguments)
    if json is None:
        return Request(url, **arguments)
    arguments.setdefault("method", "POST")
    request = Request(url, body=orjson.dumps(json), **arguments)
    request.headers.setdefault("Content-Type", "application/json")
    return request
