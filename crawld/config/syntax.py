"""Values in a language of their own: selectors, regexes, JMESPath and templates."""

import re
from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, Any, TypeAlias

from crawld.config.suggest import suggest
from crawld.config.table import Parsed
from crawld.config.values import TEXT

_PLACEHOLDER = re.compile(r"\{\{|\}\}|\{([^{}]*)\}")


def _css(text: str) -> str:
    from crawld.selector import check_css

    try:
        check_css(text)
    except ValueError as error:
        looks_like_xpath = text.startswith(("/", "./", "(/"))
        raise ValueError(f"{error}{'; for XPath, write xpath = ...' * looks_like_xpath}") from None
    return text


def _xpath(text: str) -> str:
    from crawld.selector import check_xpath

    check_xpath(text)
    return text


def _date_format(text: str) -> str:
    try:
        datetime.strptime("", text)
    except (ValueError, re.error) as error:
        if "%" not in text or "does not match" not in str(error):
            raise ValueError(f'{text!r} is not a strptime format such as "%d.%m.%Y"') from None
    return text


def _locale(text: str) -> str:
    import babel

    try:
        babel.Locale.parse(re.split("[-_]", text)[0])
    except (babel.UnknownLocaleError, ValueError):
        raise ValueError(f'unknown locale {text!r}; write one such as "zh" or "en-GB"') from None
    return text


def _regex(text: str) -> re.Pattern[str]:
    if "\b" in text:
        raise ValueError(r"in double quotes, \b is a backspace; put the regex in single quotes")
    try:
        return re.compile(text)
    except (re.error, RecursionError, OverflowError) as error:
        raise ValueError(f"{text!r} is not a valid regex: {error}") from None


def _jmespath(text: str) -> str:
    import jmespath
    from jmespath.functions import Functions

    try:
        calls = list(_calls(jmespath.compile(text).parsed))
    except (ValueError, RecursionError) as error:
        cause = str(error).splitlines()[0].removesuffix(":").removesuffix(", for expression")
        advice = "; leave out the leading '$.'" if text.startswith("$") else ""
        if not advice and re.search(r"[^\x00-\x7f]|[@-]\w", text):
            advice = """; a name with other than a-z, 0-9 and _ needs quotes, as in '"@type"'"""
        raise ValueError(f"{text!r} is not valid JMESPath: {cause}{advice}") from None
    # JMESPath itself finds these only when a page reaches the call.
    known = Functions.FUNCTION_TABLE
    for name in calls:
        if name not in known:
            raise ValueError(f"JMESPath has no function {name!r}{suggest(name, known)}")
    return text


def _calls(node: Any) -> Iterator[str]:
    if isinstance(node, dict):
        if node["type"] == "function_expression":
            yield node["value"]
        for child in node["children"]:
            yield from _calls(child)


def template_names(text: str) -> list[str]:
    """The fields that a template inserts; "" is the value itself."""
    return [match[1] for match in _PLACEHOLDER.finditer(text) if match[1] is not None]


def _template(text: str) -> str:
    if re.search("[{}]", _PLACEHOLDER.sub("", text)):
        raise ValueError(f"{text!r} has an unpaired brace; write {{{{ and }}}} for plain braces")
    return text


def _replacement(value: object) -> tuple[str, str]:
    match value:
        case [str(old), str(new)] if old:
            return old, new
    raise ValueError('must be two texts, ["old", "new"], of which the first is not empty')


Css: TypeAlias = Annotated[str, Parsed(_css, TEXT)]
XPath: TypeAlias = Annotated[str, Parsed(_xpath, TEXT)]
Regex: TypeAlias = Annotated[re.Pattern[str], Parsed(_regex, TEXT, lambda regex: regex.pattern)]
JmesPath: TypeAlias = Annotated[str, Parsed(_jmespath, TEXT)]
Template: TypeAlias = Annotated[str, Parsed(_template, TEXT)]
Replacement: TypeAlias = Annotated[
    tuple[str, str],
    Parsed(_replacement, {"type": "array", "items": TEXT, "minItems": 2, "maxItems": 2}, list),
]
DateFormat: TypeAlias = Annotated[str, Parsed(_date_format, TEXT)]
Locale: TypeAlias = Annotated[str, Parsed(_locale, TEXT)]
