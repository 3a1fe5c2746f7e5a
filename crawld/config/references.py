"""Finds the Python that a job names but that cannot be loaded."""

from collections.abc import Iterator

from crawld.config.cross_checks import COMPONENT_LISTS
from crawld.config.document import Document
from crawld.config.job import Job
from crawld.config.raw import Raw
from crawld.exceptions import ConfigError


def check_references(job: Job, document: Document) -> None:
    """Imports it all, which loading a job does not. Raises ConfigError with every failure."""
    problems = []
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


def _references(job: Raw) -> Iterator[Raw]:
    yield job["spider"]
    for component in (one for name in COMPONENT_LISTS for one in job[name].members()):
        if component["enabled"].value is not False:
            yield component if component.text else component["use"]
    for page in job["pages"].entries().values():
        rules = [*page["fields"].entries().values()]
        for follow in page["follow"].members():
            rules += [follow, *follow["carry"].entries().values()]
        for rule in rules:
            yield from (rule["call"], rule["name"]["call"])
