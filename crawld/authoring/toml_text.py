"""Rules as a person writes them in a job file, and edits that leave the rest of the file alone."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import tomlkit
from tomlkit.items import InlineTable

from crawld.authoring.extraction import Rule

KeyPath: TypeAlias = tuple[str | int, ...]

_MARK = "crawld: to be replaced"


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
    is_crlf = 0 < text.count("\r\n") == text.count("\n")
    for edit in edits:
        holder: Any = (document := tomlkit.parse(text))
        path = list(edit.path)
        while len(path) > 1:
            step = path.pop(0)
            if isinstance(step, str) and step not in holder:
                holder[step] = tomlkit.table(is_super_table=len(path) > 1 and "fields" in path)
            if path == [0] and not isinstance(holder[step], list):
                path = [step]  # a list of one, written as its member alone
            elif step != 0 or isinstance(holder, list):
                holder = holder[step]
        keys = _replace(holder, path[0], plain(edit.old), plain(edit.new))
        text = _with_keys(tomlkit.dumps(document), keys) if keys else tomlkit.dumps(document)
    return re.sub(r"\r?\n", "\r\n", text) if is_crlf else text


def _with_keys(text: str, keys: Rule) -> str:
    """Puts them in the place of the marked line. The first takes over its comment."""

    def lines(found: re.Match[str]) -> str:
        start, equals, comment = found.groups()
        first, *rest = (f"{start}{name}{equals}{inline(one)}" for name, one in keys.items())
        return "\n".join([first + comment, *rest])

    line = rf"""(?m)^(.*?)["']?\w+["']?([ \t]*=[ \t]*)["']+{_MARK}["']+([^\r\n]*)"""
    return re.sub(line, lines, text)


def _replace(holder: Any, place: str | int, old: Any, new: Any) -> Rule:
    """Gives the keys that are still to be written, at the line that it has marked."""
    written = holder[place] if isinstance(place, int) or place in holder else None
    if isinstance(written, list) and isinstance(new, list) and new[1:] == old:
        written.insert(0, tomlkit.value(inline(new[0])))  # one more alternative
        return {}
    if not (isinstance(written, Mapping) and isinstance(old, dict) and isinstance(new, dict)):
        holder[place] = tomlkit.value(short(new))
        return {}
    changed = {name: value for name, value in new.items() if old.get(name) != value}
    dropped = [name for name in written if name in old and name not in new]
    if isinstance(written, InlineTable) and (dropped or changed.keys() - written.keys()):
        # tomlkit would put a new key last, and leave the spaces of a dropped one behind.
        texts = {name: tomlkit.item(one).as_string() for name, one in written.value.items()}
        texts |= {name: inline(value) for name, value in changed.items()}
        members = (f"{key(name)} = {texts[name]}" for name in new if name in texts)
        holder[place] = tomlkit.value(f"{{ {', '.join(members)} }}")
        return {}
    # In a table of several lines, tomlkit would put a new key below the next table's comment.
    added = {name: one for name, one in changed.items() if name not in written}
    marked = (
        next((name for name in [*dropped, *changed] if name in written), None) if added else None
    )
    for name in (one for one in dropped if one != marked):
        del holder[place][name]
    for name in (one for one in changed if not marked or one not in added):
        holder[place][name] = tomlkit.value(inline(changed[name]))
    if not marked:
        return {}
    holder[place][marked] = _MARK
    return ({marked: new[marked]} if marked in new else {}) | added
