"""Rules as a person writes them in a job file, and edits that leave the rest of the file alone."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import tomlkit
from tomlkit.items import InlineTable

from crawld.authoring.extraction import Rule

KeyPath: TypeAlias = tuple[str | int, ...]


class Edit(NamedTuple):
    """A rule of a job, and the one that is to take its place."""

    path: KeyPath
    old: Any
    new: Any


def inline(value: Any) -> str:
    if isinstance(value, Mapping):
        return f"{{ {', '.join(f'{key(name)} = {inline(one)}' for name, one in value.items())} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(inline, value))}]"
    if isinstance(value, str):
        is_literal = re.search(r'[\\"]', value) and "'" not in value and value.isprintable()
        return tomlkit.string(value, literal=bool(is_literal)).as_string()
    return str(tomlkit.item(value).as_string())


def key(name: str) -> str:
    return name if re.fullmatch("[A-Za-z0-9_-]+", name) else inline(name)


def short(rule: Any) -> str:
    """A rule that is only a CSS selector is written as that."""
    if isinstance(rule, list):
        return f"[{', '.join(inline(plain(one)) for one in rule)}]"
    rule = plain(rule)
    return inline(rule["css"] if isinstance(rule, dict) and list(rule) == ["css"] else rule)


def plain(rule: Any) -> Any:
    """Without the lists of one that a job's dump has."""
    if not isinstance(rule, dict):
        return rule
    lone = (name for name in ("css", "xpath", "data") if isinstance(rule.get(name), list))
    return rule | {name: rule[name][0] for name in lone if len(rule[name]) == 1}


def kind_table(name: str, rule: Rule) -> str:
    """The text of a [pages.KIND] table, with its fields."""
    own = [f"{one} = {short(value)}\n" for one, value in rule.items() if one != "fields"]
    fields = [f"{key(one)} = {short(value)}\n" for one, value in rule["fields"].items()]
    head = [f"[pages.{name}]\n", *own, "\n"] if own else []
    return "".join([*head, f"[pages.{name}.fields]\n", *fields])


def edited(text: str, edits: Sequence[Edit]) -> str:
    """The file with these rules changed. One that it inherits is added to it."""
    document = tomlkit.parse(text)
    for edit in edits:
        holder: Any = document
        path = list(edit.path)
        while len(path) > 1:
            step = path.pop(0)
            if isinstance(step, str) and step not in holder:
                holder[step] = tomlkit.table(is_super_table=len(path) > 1 and "fields" in path)
            if path == [0] and not isinstance(holder[step], list):
                path = [step]  # a list of one, written as its member alone
            elif step != 0 or isinstance(holder, list):
                holder = holder[step]
        _replace(holder, path[0], plain(edit.old), plain(edit.new))
    result = tomlkit.dumps(document)
    return re.sub(r"\r?\n", "\r\n", result) if "\r\n" in text else result


def _replace(holder: Any, place: str | int, old: Any, new: Any) -> None:
    written = holder[place] if isinstance(place, int) or place in holder else None
    if isinstance(written, list) and isinstance(new, list) and new[1:] == old:
        written.insert(0, tomlkit.value(inline(new[0])))  # one more alternative
        return
    if not (isinstance(written, Mapping) and isinstance(old, dict) and isinstance(new, dict)):
        holder[place] = tomlkit.value(short(new))
        return
    changed = {name: value for name, value in new.items() if old.get(name) != value}
    dropped = [name for name in written if name in old and name not in new]
    if isinstance(written, InlineTable) and (dropped or changed.keys() - written.keys()):
        # tomlkit would put a new key last, and leave the spaces of a dropped one behind.
        texts = {name: tomlkit.item(one).as_string() for name, one in written.value.items()}
        texts |= {name: inline(value) for name, value in changed.items()}
        members = (f"{key(name)} = {texts[name]}" for name in new if name in texts)
        holder[place] = tomlkit.value(f"{{ {', '.join(members)} }}")
        return
    for name in dropped:
        del holder[place][name]
    for name, value in changed.items():
        holder[place][name] = tomlkit.value(inline(value))
