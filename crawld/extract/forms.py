"""Reads an HTML form, and builds the request that a browser sends for it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from w3lib.encoding import resolve_encoding

from crawld.request import FormRequest, Request
from crawld.response import Response
from crawld.selector import DocumentError, Selector
from crawld.urls import form_encoding, is_web, resolve

_CONTROLS = "input, select, textarea, button"
_NO_VALUE = ("button", "file", "image", "reset", "submit")


def submit_form(
    response: Response, css: str, fields: Mapping[str, Any] | None = None, **request_arguments: Any
) -> Request:
    """The request for the form that `css` selects, or that holds the button that it selects.

    `fields` go over the form's own values; None leaves one out. Raises DocumentError, a
    ValueError, if there is no such form.
    """
    found = response.css(css)
    if not found:
        raise DocumentError(f"no form matches {css!r} on {response.url}")
    return submit(response, found[0], fields, **request_arguments)


def submit(
    response: Response,
    selected: Selector,
    fields: Mapping[str, Any] | None = None,
    **request_arguments: Any,
) -> Request:
    form = _form_of(response, selected)
    controls = [one for one in _controls(response, form) if not _is_disabled(one)]
    buttons = [control for control in controls if _type(control) == "submit"]
    button = selected if _type(selected) == "submit" else next(iter(buttons), None)
    pressed = button.attrib if button else {}

    pairs = [pair for control in controls for pair in _values(control)]
    if pressed.get("name"):
        pairs.append((pressed["name"], pressed.get("value", "")))
    given = fields or {}
    pairs = [pair for pair in pairs if pair[0] not in given]
    pairs += [(name, value) for name, value in given.items() if value is not None]

    action = pressed.get("formaction", form.attrib.get("action", "")).strip()
    url = resolve(response.base_url, action, response.encoding) if action else response.url
    if url is None or not is_web(url):
        raise DocumentError(f"the form on {response.url} is sent to {action!r}, not to a web page")
    method = pressed.get("formmethod", form.attrib.get("method", "")).upper()
    labels = form.attrib.get("accept-charset", "").replace(",", " ").split()
    encoding = form_encoding(next(filter(None, map(resolve_encoding, labels)), response.encoding))
    usual: dict[str, Any] = {"method": "POST" if method == "POST" else "GET", "encoding": encoding}
    return FormRequest(url.partition("#")[0], formdata=pairs, **usual | request_arguments)


def _form_of(response: Response, selected: Selector) -> Selector:
    owner = selected.attrib.get("form")
    forms = (
        (response.xpath("//form[@id = $id]", id=owner) if owner else None)
        or selected.xpath("ancestor-or-self::form")
        or selected.css("form")
    )
    if not forms:
        raise DocumentError(f"what was selected on {response.url} is not a form, nor in one")
    return forms[0]


def _controls(response: Response, form: Selector) -> list[Selector]:
    # In <table><form><tr>..., the parser leaves the form empty, yet it owns what follows it.
    holder = form if form.xpath("node()") else form.xpath("ancestor::table[1] | .")[0]
    controls = [control for control in holder.css(_CONTROLS) if "form" not in control.attrib]
    if name := form.attrib.get("id"):
        controls += response.xpath("//*[@form = $id]", id=name)
    return controls


def _is_disabled(control: Selector) -> bool:
    return "disabled" in control.attrib or bool(control.xpath("ancestor::fieldset[@disabled]"))


def _type(control: Selector) -> str:
    tag = str(control.xpath("name()").get())
    usual = {"input": "text", "button": "submit"}
    return (control.attrib.get("type") or usual[tag]).lower() if tag in usual else tag


def _values(control: Selector) -> Iterator[tuple[str, str]]:
    attributes = control.attrib
    name, kind = attributes.get("name"), _type(control)
    if not name or kind in _NO_VALUE:
        return
    if kind == "select":
        options = control.css("option:not([disabled])")
        chosen = [option for option in options if "selected" in option.attrib]
        for option in chosen if "multiple" in attributes else chosen[-1:] or options[:1]:
            yield name, option.attrib.get("value", option.text)
    elif kind == "textarea":
        yield name, "".join(control.css("::text").getall()).replace("\n", "\r\n")
    elif kind not in ("checkbox", "radio"):
        yield name, attributes.get("value", "")
    elif "checked" in attributes:
        yield name, attributes.get("value", "on")
