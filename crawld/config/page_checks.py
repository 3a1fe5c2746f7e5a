"""Rules that span several keys of [pages] and `start`."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace

from crawld.config.document import Problem, Raw, suggest
from crawld.config.fields_checks import (
    Names,
    alternatives,
    check_expression,
    check_fields,
    check_rows,
    check_value,
    last_rows,
)
from crawld.config.values import template_names


def check_pages(job: Raw, extra_names: Collection[str] = ()) -> Iterator[Problem]:
    """Expressions and templates may use the `extra_names`, besides the fields."""
    for start in job["start"].members():
        yield from _request(start, job)
    kinds = job["pages"].entries()
    for kind, page in kinds.items():
        if kind.startswith("_"):
            yield page.problem('names that begin with "_" are reserved')
        carried = carried_to(kind, job)
        outer = Names((*extra_names, *carried))
        in_row = replace(outer, is_open=bool(page["all_fields"])).in_rows(page["each"])
        in_item = in_row.plus(*page["fields"].entries())
        yield from _page(page, job)
        yield from _paginate(page["paginate"], outer)
        yield from _actions(page)
        yield from check_fields(page["fields"], in_row)
        yield from check_expression(page["where"], in_item)
        yield from _key(page, carried)
        for rule in page["follow"].members():
            yield from _follow(rule, job, outer if page["each"] else in_item)
    # A mistyped kind leaves the intended one unreached, which needs no second message.
    if all(rule["kind"].text in ("", *kinds) for rule in _requests(job)):
        yield from _unreached(job)


def check_kind(name: Raw, job: Raw) -> Iterator[Problem]:
    kinds = list(job["pages"].entries()) or ["page"]
    if name.text and name.text not in kinds and not job.given("spider", "scrapy"):
        yield name.problem(f"there is no [pages.{name.text}]{suggest(name.text, kinds)}")


def carried_to(kind: str, job: Raw) -> list[str]:
    """The fields that may reach a kind from the pages before it."""
    kinds = job["pages"].entries()
    names: list[str] = []
    targets = [kind]
    for target in targets:
        for source, page in kinds.items():
            for rule in page["follow"].members():
                if (rule["kind"].text or source) == target:
                    names += rule["carry"].entries()
                    if source not in targets and not _has_items(page):
                        targets.append(source)
    return names


def _requests(job: Raw) -> list[Raw]:
    pages = job["pages"].entries().values()
    return job["start"].members() + [rule for page in pages for rule in page["follow"].members()]


def _unreached(job: Raw) -> Iterator[Problem]:
    """Refuses only kinds that no rule names, since a draft job may start halfway in."""
    kinds = job["pages"].entries()
    named = {rule["kind"].text for rule in _requests(job)} | set(list(kinds)[:1])
    if job.given("spider", "middlewares", "extensions"):
        return  # Python may give any kind to a request
    for kind, page in kinds.items():
        if kind not in named and not page["match"]:
            yield page.problem(f'nothing leads here; add kind = "{kind}" to a follow rule')


def _has_items(page: Raw) -> bool:
    return bool(page["fields"].entries() or page["all_fields"])


def _page(page: Raw, job: Raw) -> Iterator[Problem]:
    each = page["each"]
    yield from check_rows(each)
    for name in page.given("wait_for", "actions") if not page["render"] else ():
        yield page[name].problem("needs render = true")
    if page["match"] and not job.given("sitemaps", "start_file", "start_from"):
        yield page["match"].problem(
            "applies only to sitemaps and listed URLs; for links, use allow in a follow rule"
        )
    if each and not page.given("fields", "all_fields", "paginate"):
        yield each.problem("has no effect without fields; a follow rule has its own each")
    if page["where"] and not _has_items(page):
        yield page["where"].problem("has no effect without fields; a follow rule has its own where")
    if page["all_fields"] and each and not last_rows(each).given("json", "table", "csv", "data"):
        yield page["all_fields"].problem("needs rows from json, table, csv or data")
    if each and _has_items(page) and not page["key"] and (need := _needs_key(page, job)):
        yield each.problem(f'with {need}, rows need a key, such as key = "id"')


def _needs_key(page: Raw, job: Raw) -> str:
    if job["emit"].text == "changes":
        return 'emit = "changes"'
    for output in job["outputs"].members():
        kinds = [kind.text for kind in output["kinds"].members()]
        if output["mode"].text == "upsert" and (not kinds or page.path[-1] in kinds):
            return 'mode = "upsert"'
    return ""


def _key(page: Raw, carried: list[str]) -> Iterator[Problem]:
    fields = page["fields"].entries()
    known = [*fields, *carried, "_url"]
    for name in page["key"].members():
        if name.text in fields and alternatives(fields[name.text])[-1]["keep"].value is False:
            yield name.problem(f"{name.text} has keep = false, so no item has it")
        elif name.text and name.text not in known and not page["all_fields"]:
            kind = page.path[-1]
            yield name.problem(f"{kind} has no field {name.text!r}{suggest(name.text, known)}")


def _paginate(rule: Raw, names: Names) -> Iterator[Problem]:
    yield from rule.at_most_one("param", "re", "template")
    if isinstance(rule.value, dict) and not rule.given("param", "re", "template"):
        yield rule.problem("needs param, re or template")
    if rule["step"].value == 0:
        yield rule["step"].problem("cannot be 0")
    with suppress(re.error, RecursionError, OverflowError):  # which the model reports
        if rule["re"].text and not re.compile(rule["re"].text).groups:
            yield rule["re"].problem(r"needs a group around the number, as in '/page/(\d+)'")
    if rule["template"].text and "" not in template_names(rule["template"].text):
        yield rule["template"].problem("needs {} where the number goes")
    yield from check_value(rule, names)


def _actions(page: Raw) -> Iterator[Problem]:
    for action in page["actions"].members():
        yield from action.at_most_one("scroll", "click", "wait_for")
        if action.value == {}:
            yield action.problem("needs scroll, click or wait_for")
        if action["times"] and not action["click"]:
            yield action["times"].problem("needs click")


def _request(rule: Raw, job: Raw) -> Iterator[Problem]:
    yield from check_kind(rule["kind"], job)
    yield from rule.at_most_one("post_form", "post_json")
    has_body = rule.given("post_form", "post_json") and not rule["submit"]
    if has_body and rule["method"].text.upper() in ("GET", "HEAD"):
        yield rule["method"].problem("cannot send a body; leave it out, or write POST")


def _follow(rule: Raw, job: Raw, names: Names) -> Iterator[Problem]:
    yield from _request(rule, job)
    yield from rule.at_most_one("submit", "post_json")
    yield from check_rows(rule["each"])
    names = names.in_rows(rule["each"])
    yield from check_fields(rule["carry"], names)
    names = names.plus(*rule["carry"].entries())
    yield from check_value(rule, names)
    yield from check_expression(rule["where"], names.plus("value"))
    if rule["type"].text not in ("", "url") and not rule.given("expr", "then"):
        yield rule["type"].problem("has no effect on a link; it belongs to a field")
