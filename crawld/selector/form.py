"""An HTML form, and what a browser would send of it."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from w3lib.encoding import resolve_encoding

from crawld.headers import Headers
from crawld.selector.document import DocumentError
from crawld.selector.selection import Selector
from crawld.urls import form_encoding, is_web, resolve

if TYPE_CHECKING:
    from crawld.response import Response

Pairs = list[tuple[str, Any]]

_CONTROLS = "input, select, textarea, button"
_SUBMITTING = ("submit", "image")
_NO_VALUE = ("button", "reset", *_SUBMITTING)
_NAME_ESCAPES = str.maketrans({'"': "%22", "\r": "%0D", "\n": "%0A"})


class Form:
    """The form that was selected, or the one that holds what was. Raises DocumentError."""

    def __init__(self, response: Response, selected: Selector) -> None:
        self._response = response
        self._form = _form_of(response, selected)
        self._controls = [one for one in _controls(response, self._form) if not _is_disabled(one)]
        self._buttons = [one for one in self._controls if _type(one) in _SUBMITTING]
        self._is_chosen = _type(selected) in _SUBMITTING
        self.button = selected if self._is_chosen else next(iter(self._buttons), None)

    def press(self, wanted: Mapping[str, Any]) -> None:
        """Chooses the button that has these attributes; "nr" is its place among the buttons."""
        found = [
            button
            for number, button in enumerate(self._buttons)
            if all({**button.attrib, "nr": str(number)}.get(k) == str(v) for k, v in wanted.items())
        ]
        if len(found) != 1:
            raise DocumentError(f"{len(found)} buttons of the form match {dict(wanted)}, not one")
        self.button, self._is_chosen = found[0], True

    def request_arguments(
        self, fields: Mapping[str, Any] | Iterable[tuple[str, Any]], **given: Any
    ) -> dict[str, Any]:
        """Those of a FormRequest. `fields` go over the form's own values; None leaves one out."""
        method = "POST" if self._attribute("method").upper() == "POST" else "GET"
        arguments: dict[str, Any] = {"method": method, "encoding": self._encoding()} | given
        arguments["url"] = given.get("url") or self._action()
        pairs = self._pairs(list(fields.items() if isinstance(fields, Mapping) else fields))
        is_multipart = self._attribute("enctype").lower() == "multipart/form-data"
        if not is_multipart or arguments["method"].upper() == "GET":
            return arguments | {"formdata": pairs}
        files = {one.attrib.get("name") for one in self._controls if _type(one) == "file"}
        boundary, body = _multipart(pairs, files, arguments["encoding"])
        content_type = {"Content-Type": f"multipart/form-data; boundary={boundary}"}
        headers = Headers(arguments.get("headers"))
        headers.update(content_type)
        return arguments | {"body": body, "headers": headers}

    def _attribute(self, name: str) -> str:
        pressed = self.button.attrib if self.button else {}
        return pressed.get(f"form{name}", self._form.attrib.get(name, "")).strip()

    def _action(self) -> str:
        response, action = self._response, self._attribute("action")
        url = resolve(response.base_url, action, response.encoding) if action else response.url
        if url is None or not is_web(url):
            cause = f"the form on {response.url} is sent to {action!r}, not to a web page"
            raise DocumentError(cause)
        return url.partition("#")[0]

    def _encoding(self) -> str:
        labels = self._form.attrib.get("accept-charset", "").replace(",", " ").split()
        named = filter(None, map(resolve_encoding, labels))
        return form_encoding(next(named, self._response.encoding))

    def _pairs(self, fields: Pairs) -> Pairs:
        own: Pairs = [pair for control in self._controls for pair in _values(control)]
        if self.button and (self._is_chosen or not self._is_sent_another_way(fields)):
            own += _click(self.button)
        names = {name for name, _ in fields}
        return [pair for pair in own if pair[0] not in names] + [
            (name, member)
            for name, value in fields
            for member in (value if isinstance(value, list | tuple) else [value])
            if member is not None
        ]

    def _is_sent_another_way(self, fields: Pairs) -> bool:
        """By another button, or by an ASP.NET link. A server would obey the first button too."""
        senders = {"__EVENTTARGET", *(button.attrib.get("name") for button in self._buttons)}
        return any(name in senders and value for name, value in fields)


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
        yield name, "" if kind == "file" else attributes.get("value", "")
    elif "checked" in attributes:
        yield name, attributes.get("value", "on")


def _click(button: Selector) -> Pairs:
    name = button.attrib.get("name")
    if _type(button) == "image":  # it sends where it was clicked
        return [(f"{name}.{axis}" if name else axis, "0") for axis in "xy"]
    return [(name, button.attrib.get("value", ""))] if name else []


def _multipart(pairs: Pairs, files: set[str | None], encoding: str) -> tuple[str, bytes]:
    """The boundary, and the body. File inputs are sent with no file chosen."""

    def encoded(value: Any) -> bytes:
        is_bytes = isinstance(value, bytes)
        return bytes(value) if is_bytes else str(value).encode(encoding, "xmlcharrefreplace")

    parts = []
    for name, value in pairs:
        head = f'Content-Disposition: form-data; name="{name.translate(_NAME_ESCAPES)}"'
        if name in files:
            head += '; filename=""\r\nContent-Type: application/octet-stream'
        parts.append(b"\r\n%b\r\n\r\n%b\r\n" % (encoded(head), encoded(value)))
    # Made from the content, so that no value can hold it, and equal forms have one fingerprint.
    boundary = hashlib.sha256(b"".join(parts)).hexdigest()[:32]
    return boundary, f"--{boundary}".encode().join([b"", *parts, b"--\r\n"])
