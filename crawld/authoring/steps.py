"""The steps of a field, such as `re` and `type`, which a repair takes over to the new source."""

from typing import Any

from crawld.authoring import evidence
from crawld.authoring.evidence import without
from crawld.authoring.extraction import Rule

READ_AS_TEXT = {"html": None, "markdown": None, "text": None, "file": "url"}


def as_compared(rule: Any) -> Any:
    """A redesign changes an element's markup, so `html` and its kin are compared as text."""
    if isinstance(rule, list):
        return list(map(as_compared, rule))
    rule = evidence.for_reading(rule)
    if "then" in rule:
        return rule | {"then": as_compared(rule["then"])}
    if rule.get("type") == "bool" and "boolean(" in str(rule.get("xpath")) and "expr" not in rule:
        return rule | {"expr": "value or null"}  # false says only that nothing was found
    if rule.get("type") not in READ_AS_TEXT:
        return rule
    type = READ_AS_TEXT[rule["type"]]
    return rule | {"type": type} if type else without(rule, ["type"])


def steps_of(rule: Any) -> Rule:
    first = evidence.first_alternative(rule)
    steps = without(first, [*evidence.SOURCE_KEYS, *evidence.OF_THE_WHOLE_FIELD, "from", "then"])
    return steps | steps_of(first["then"]) if "then" in first else steps


def endings_of(steps: Rule, value: Any) -> list[Rule]:
    """The field's own steps, and then fewer: the new place may have the value ready made."""
    own = as_compared(steps)
    endings = [own, without(own, ["re", "replace"]), without(own, ["format"])]
    endings.append({key: own[key] for key in ("type", "timezone", "many", "join") if key in own})
    if "type" not in own or ("expr" in own and type(value) is float):  # JSON to text, or back
        member = value[0] if isinstance(value, list) else value
        kinds = {bool: "bool", int: "int", float: "float", str: "str"}
        many = {"many": True} if isinstance(value, list) else {}
        endings.append(endings[-1] | many | {"type": kinds.get(type(member), "str")})
    return list({repr(one): one for one in endings}.values())


def as_written(found: Rule, now: Any) -> Any:
    """A rule that was found, with the keys of the field that the search had left out."""
    if (type := steps_of(now).get("type")) in READ_AS_TEXT:
        inner = found.get("then")
        found = found | ({"then": inner | {"type": type}} if inner else {"type": type})
    if isinstance(now, list):
        return [found, *now]
    return found | {key: now[key] for key in evidence.OF_THE_WHOLE_FIELD if key in now}
