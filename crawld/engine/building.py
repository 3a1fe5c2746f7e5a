"""Builds middlewares, pipelines and extensions, in the order that a job file asks for."""

import traceback
from collections.abc import Mapping, Sequence
from typing import Any

from crawld.config import Secret
from crawld.config.document import suggest
from crawld.config.job import Component
from crawld.engine.context import BaseCrawler
from crawld.exceptions import ConfigError, NotConfigured, describe
from crawld.util.user_code import USER_ERRORS


def build(
    crawler: BaseCrawler,
    where: str,
    built_in: Mapping[str, type],
    listed: Sequence[Component],
    users_after: str | None,
) -> dict[str, Any]:
    """By name. Users' own go after the built-in `users_after`, or last, unless they say where."""
    entries: dict[str, Component | None] = dict.fromkeys(built_in)
    own = []
    for entry in listed:
        name = entry.use
        if name not in built_in:
            if ":" not in name:
                raise ConfigError(
                    f'{where}: {name!r} is neither built in nor "module:Class"'
                    f"{suggest(name, list(built_in))}"
                )
            while name in entries:
                name += "'"  # the same class again, with other options
            own.append(name)
        entries[name] = entry
    order = list(built_in)
    position = order.index(users_after) + 1 if users_after in order else len(order)
    order[position:position] = own
    for name, listing in entries.items():
        if listing and (listing.before or listing.after):
            _move(order, name, listing, where)

    built = {}
    for name in order:
        listing = entries[name]
        if listing and not listing.enabled:
            continue
        cls = built_in.get(name) or crawler.settings.load(name.rstrip("'"))
        try:
            built[name] = create(cls, crawler, listing.options if listing else {}, where)
        except NotConfigured:
            continue
    return built


def _move(order: list[str], name: str, entry: Component, where: str) -> None:
    order.remove(name)
    other = entry.before or entry.after or ""
    for place, known in enumerate(order):
        if other in (known, known.partition(":")[2]):
            order.insert(place if entry.before else place + 1, name)
            return
    raise ConfigError(f"{where}: {entry.use}: there is no {other!r}{suggest(other, order)}")


def create(cls: Any, crawler: BaseCrawler, options: Mapping[str, Any], where: str) -> Any:
    arguments = {
        name: value.reveal() if isinstance(value, Secret) else value
        for name, value in options.items()
    }
    try:
        if hasattr(cls, "from_crawler"):
            return cls.from_crawler(crawler, **arguments)
        return cls(**arguments)
    except (NotConfigured, ConfigError):
        raise
    except USER_ERRORS as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        place = "" if frame.filename == __file__ else f" ({frame.filename}, line {frame.lineno})"
        name = getattr(cls, "__name__", cls)
        cause = crawler.settings.secrets.mask_message(describe(error))
        raise ConfigError(f"{where}: {name} cannot be built: {cause}{place}") from error
