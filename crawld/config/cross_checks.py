"""Rules that span several keys, or that depend on what is installed."""

from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

from crawld.config.arguments import SPIDER_ATTRIBUTES, reserved_message
from crawld.config.document import Problem, Raw, suggest
from crawld.config.extends import COMPONENT_LISTS, JobFile
from crawld.config.job import Job
from crawld.config.outputs import EXTRAS, check_output
from crawld.config.page_checks import carried_to, check_kind, check_pages
from crawld.config.scrapy import check_scrapy
from crawld.config.settings import CONSOLE_PORT
from crawld.config.sources import check_other_jobs
from crawld.config.values import parse_size
from crawld.exceptions import ConfigError

MAX_KINDS = 100


def check_job(data: dict[str, Any], names: list[str]) -> Iterator[Problem]:
    """`names` are the arguments that templates and expressions may use."""
    job = Raw(data)
    if not job.given("start", "start_file", "start_from", "sitemaps", "spider", "scrapy"):
        yield job.problem(
            'nothing to crawl: give start = "https://...", start_file, sitemaps or spider'
        )
    if len(job["pages"].entries()) > MAX_KINDS:
        yield job["pages"].problem(f"holds more kinds than the limit of {MAX_KINDS}")
        return
    yield from job.at_most_one("pages", "spider")
    yield from check_scrapy(job)
    for name, argument in job["args"].entries().items():
        if name in SPIDER_ATTRIBUTES and not job["scrapy"]:
            yield argument.problem(reserved_message(name))
    yield from _needs_extra(job["scrapy"], "scrapy", "scrapy")
    yield from check_pages(job, names)
    yield from _http(job)
    yield from _min_fill(job)
    if job["previous"] and job["emit"].text != "changes":
        yield job["previous"].problem('needs emit = "changes"')
    yield from _outputs(job)
    for page in job["pages"].entries().values():
        yield from _needs_extra(page["render"], "playwright", "browser")
    for component in (one for name in COMPONENT_LISTS for one in job[name].members()):
        yield from component.at_most_one("before", "after")


def check_settings(data: dict[str, Any]) -> Iterator[Problem]:
    settings = Raw(data)
    yield from _needs_extra(settings["alerts"]["urls"], "apprise", "alerts")
    yield from _needs_extra(settings["fleet"]["database"], "psycopg", "fleet")
    memory, console, web = settings["memory"], settings["console"], settings["web"]
    if _size(memory["warn"]) >= _size(memory["limit"]) > 0:
        yield memory["warn"].problem("must be below limit")
    if console["password"].value == "":
        yield console["password"].problem("cannot be empty; leave it out to have one generated")
    console_port = CONSOLE_PORT if console["port"].value is None else console["port"].value
    same_port = web["port"].value and web["port"].value == console_port
    if same_port and console["enabled"].value is not False:
        yield web["port"].problem("is also the console's port")


def _size(size: Raw) -> int:
    try:
        return parse_size(size.value)
    except ValueError:
        return 0


def _needs_extra(wanted: Raw, module: str, extra: str) -> Iterator[Problem]:
    if wanted and find_spec(module) is None:
        yield wanted.problem(
            f"needs the {extra} extra: pip install '.[{extra}]' in crawld's source folder"
        )


def _http(job: Raw) -> Iterator[Problem]:
    http = job["http"]
    auth, blocked = http["auth"], http["blocked"]
    given = auth.given("user", "password", "bearer")
    if isinstance(auth.value, dict) and given not in (["user", "password"], ["bearer"]):
        yield auth.problem("must be { user, password } or { bearer }")
    if isinstance(blocked.value, dict) and not blocked.given("status", "css", "re"):
        yield blocked.problem("needs status, css or re, to know such a page by")
    if job["login"] and http["cookies"].value is False:
        yield http["cookies"].problem("cannot be false with [login], which a cookie remembers")


def _item_fields(job: Raw) -> list[str] | None:
    """None if its items may have any field."""
    kinds = job["pages"].entries()
    has_python = job.given("spider", "scrapy", "pipelines", "middlewares")
    if has_python or any(page["all_fields"] for page in kinds.values()):
        return None
    known = [] if kinds else ["title", "status"]
    for kind, page in kinds.items():
        known += [*page["fields"].entries(), *carried_to(kind, job)]
    return known


def _min_fill(job: Raw) -> Iterator[Problem]:
    if (known := _item_fields(job)) is None:
        return
    for name, share in job["checks"]["min_fill"].entries().items():
        if name not in known:
            yield share.problem(f"no page has this field{suggest(name, dict.fromkeys(known))}")


def _outputs(job: Raw) -> Iterator[Problem]:
    known = _item_fields(job)
    for output in job["outputs"].members():
        for kind in output["kinds"].members():
            yield from check_kind(kind, job)
        yield from check_output(output, known)
        if extra := EXTRAS.get(output["format"].text):
            yield from _needs_extra(output["format"], *extra)


def check_references(job: Job, document: JobFile) -> None:
    """Imports the job's Python, unlike loading. Raises ConfigError with every failure."""
    problems = list(map(document.place, check_other_jobs(Raw(document.data), job._job_folders)))
    for reference in _references(Raw(document.data)):
        if ":" not in reference.text:
            continue
        try:
            if not callable(job.load(reference.text)):
                raise ConfigError(f"{reference.text} is not a class or a function")
        except ConfigError as error:
            problems.append(document.place(reference.problem(str(error))))
    if problems:
        raise ConfigError("\n".join(message for _, message in sorted(problems)))


def python_in(job: Job) -> list[str]:
    """Each "module:name" that the job names."""
    return [one.text for one in _references(Raw(job.dump())) if ":" in one.text]


def _references(job: Raw) -> Iterator[Raw]:
    yield job["spider"]
    for component in (one for name in COMPONENT_LISTS for one in job[name].members()):
        if component["enabled"].value is not False:
            yield component if component.text else component["use"]
    yield from _calls(job["pages"])


def _calls(rules: Raw) -> Iterator[Raw]:
    """The value of each `call`, however deep, unless that is the name of a field or parameter."""
    members = rules.members() if isinstance(rules.value, list) else rules.entries().values()
    for member in members:
        if member.path[-1] == "call" and member.text:
            if rules.path[-1] not in ("fields", "carry", "post_form", "headers", "value"):
                yield member
        elif member.path[-1] not in ("post_json", "default"):
            yield from _calls(member)
