"""The `type` of a field."""

from __future__ import annotations

from typing import Any

from crawld.config.pages import ValueRule
from crawld.extract.links import link_encoding
from crawld.extract.numbers import to_float, to_int
from crawld.extract.templates import as_text
from crawld.extract.typed_text import Unclear
from crawld.http.response import Response
from crawld.http.urls import is_web, resolve

_TRUE = ("true", "yes", "y", "on", "1", "是", "有", "✓", "✔")
_FALSE = ("false", "no", "n", "off", "0", "否", "无", "無", "✗", "✘")


class WantedFile(str):
    """The URL of a file, which holds the place of its path until it has been downloaded."""

    __slots__ = ()


def convert(value: Any, rule: ValueRule, response: Response) -> Any:
    """Raises ValueError, with the cause."""
    match rule.type:
        case "int" | "float" if isinstance(value, Unclear):
            raise ValueError("its elements may hold one number or two; select one of them")
        case "int":
            return to_int(value, rule.locale)
        case "float":
            return to_float(value, rule.locale)
        case "bool":
            return _to_bool(value)
        case "date":
            from crawld.extract.dates import to_date

            return to_date(value, rule.format, rule.locale, rule.timezone)
        case "url":
            return _to_url(value, response)
        case "file":
            if not is_web(url := _to_url(value, response)):
                raise ValueError("it is not an http or https URL")
            return WantedFile(url.partition("#")[0])
        case "str" | "html" | "text" | "markdown":
            return as_text(value)
    return value


def _to_bool(value: Any) -> bool:
    word = as_text(value).strip().lower()
    if word not in _TRUE + _FALSE:
        raise ValueError("it is neither true nor false")
    return word in _TRUE


def _to_url(value: Any, response: Response) -> str:
    url = isinstance(value, str) and resolve(response.base_url, value, link_encoding(response))
    if not url:
        raise ValueError("it is not a URL")
    return url
