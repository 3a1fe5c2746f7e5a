"""Rules that span several keys of [pages] and `start`."""

from collections.abc import Collection, Iterator

from crawld.config.document import Problem, Raw, suggest
from crawld.config.values import template_names

_ITEM_KEYS = ("_url", "_kind", "_job", "_run", "_fetched", "_change", "_previous")
_SOURCES = ("css", "xpath", "header", "value")


def check_pages(job: Raw) -> Iterator[Problem]:
    kinds = job["pages"].entries()
    for start in job["start"].members():
        yield from _request(start, job)
    for kind, page in kinds.items():
        if kind.startswith("_"):
            yield page.problem('names that begin with "_" are reserved')
        carried = carried_to(kind, job)
        yield from _page(page, job)
        yield from _fields(page["fields"], carried)
        for name in page["key"].members():
            known = [*page["fields"].entries(), *carried, "_url"]
            if name.text and name.text not in known:
                yield name.problem(f"{kind} has no field {name.text!r}{suggest(name.text, known)}")
        for rule in page["follow"].members():
            yield from _follow(rule, job, [*carried, *page["fields"].entries()])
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
                    if source not in targets and not page["fields"].entries():
                        targets.append(source)
    return names


def _requests(job: Raw) -> list[Raw]:
    pages = job["pages"].entries().values()
    return job["start"].members() + [rule for page in pages for rule in page["follow"].members()]


def _unreached(job: Raw) -> Iterator[Problem]:
    """Only kinds that nothing names are refused: a job in the making may begin halfway."""
    kinds = job["pages"].entries()
    named = {rule["kind"].text for rule in _requests(job)} | set(list(kinds)[:1])
    if job.given("spider", "middlewares", "extensions"):
        return  # Python may give any kind to a request
    for kind, page in kinds.items():
        if kind not in named and not page["match"]:
            yield page.problem(f'nothing leads here; add kind = "{kind}" to a follow rule')


def _page(page: Raw, job: Raw) -> Iterator[Problem]:
    yield from _rows(page["each"])
    if page["wait_for"] and not page["render"]:
        yield page["wait_for"].problem("needs render = true")
    if page["match"] and not job.given("sitemaps", "start_file"):
        yield page["match"].problem(
            "applies only to sitemaps and start_file; for links, use allow in a follow rule"
        )
    if page["each"] and not page.given("fields", "paginate"):
        yield page["each"].problem("has no effect without fields; a follow rule has its own each")
    if page["paginate"]["step"].value == 0:
        yield page["paginate"]["step"].problem("cannot be 0")
    if page["each"] and page["fields"] and not page["key"] and (need := _needs_key(page, job)):
        yield page["each"].problem(f'with {need}, rows need a key, such as key = "id"')


def _needs_key(page: Raw, job: Raw) -> str:
    if job["emit"].text == "changes":
        return 'emit = "changes"'
    for output in job["outputs"].members():
        kinds = [kind.text for kind in output["kinds"].members()]
        if output["mode"].text == "upsert" and (not kinds or page.path[-1] in kinds):
            return 'mode = "upsert"'
    return ""


def _rows(each: Raw) -> Iterator[Problem]:
    yield from each.at_most_one("css", "xpath")
    if each.value == {}:
        yield each.problem("needs css, xpath or json")


def _request(rule: Raw, job: Raw) -> Iterator[Problem]:
    yield from check_kind(rule["kind"], job)
    yield from rule.at_most_one("post_form", "post_json")
    has_body = rule.given("post_form", "post_json") and not rule["submit"]
    if has_body and rule["method"].text.upper() in ("GET", "HEAD"):
        yield rule["method"].problem("cannot send a body; leave it out, or write POST")


def _follow(rule: Raw, job: Raw, known: list[str]) -> Iterator[Problem]:
    yield from _request(rule, job)
    yield from rule.at_most_one("submit", "post_json")
    yield from _rows(rule["each"])
    yield from _fields(rule["carry"], known)
    yield from _value(rule, [*known, *rule["carry"].entries()])
    if rule["type"].text not in ("", "url"):
        yield rule["type"].problem("has no effect on a link; it belongs to a field")


def _fields(fields: Raw, known: Collection[str]) -> Iterator[Problem]:
    earlier = list(known)
    for name, field in fields.entries().items():
        if name in _ITEM_KEYS:
            yield field.problem("is added to every item already; choose another name")
        if field.value == {}:
            yield field.problem("needs a source, such as css, xpath or json")
        if field["name"] and not field["each"]:
            yield field["name"].problem("needs each, which selects the rows of the table")
        if field["required"] and field["default"].value is not None:
            yield field["required"].problem("has no effect with a default")
        if field["join"] and field["type"].text == "file":
            yield field["join"].problem('cannot be used with type = "file"; write many = true')
        yield from _rows(field["each"])
        yield from _value(field, earlier)
        yield from _value(field["name"], earlier)
        earlier.append(name)


def _value(rule: Raw, known: Collection[str]) -> Iterator[Problem]:
    yield from rule.at_most_one(*_SOURCES)
    if rule["from"].text == "url" and (sources := rule.given(*_SOURCES)):
        yield rule["from"].problem(f'"url" is a source, so cannot be used with {sources[0]}')
    if rule["format"] and rule["type"].text != "date":
        yield rule["format"].problem('needs type = "date"')
    if rule["locale"] and rule["type"].text not in ("date", "int", "float"):
        yield rule["locale"].problem('needs type = "date", "int" or "float"')
    for name in template_names(rule["template"].text):
        if name and name not in known:
            advice = suggest(name, known) or "; write {{ and }} for plain braces"
            yield rule["template"].problem(f"{{{name}}} is not an earlier field{advice}")
