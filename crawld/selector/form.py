"""An HTML form, and what a browser would send of it."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, unquote_to_bytes
from weakref import WeakKeyDictionary

from frostwork.encoding import codec_name, resolve_label
from selectolax.lexbor import LexborNode

from crawld.http.headers import Headers
from crawld.http.urls import escape, form_encoding, is_web, resolve
from crawld.selector.controls import (
    SUBMITTING,
    attributes_of,
    chosen_options,
    current_values,
    direction_of,
    is_disabled_option,
    option_value,
    type_of,
)
from crawld.selector.document import Document, DocumentError, Match
from crawld.selector.form_owners import Control, FormOwners
from crawld.selector.input_types import WHITE_SPACE
from crawld.selector.selection import Selector, parse_document

if TYPE_CHECKING:
    from crawld.http.response import Response

Pairs = list[tuple[str, Any]]

_NO_VALUE = ("button", "reset", *SUBMITTING)
_WITH_DIRECTION = ("text", "search", "tel", "url", "email", "password", "hidden", "textarea")
_NAME_ESCAPES = {b'"': b"%22", b"\r": b"%0D", b"\n": b"%0A"}
_SELECTED = "crawld-selected"
_LINE_BREAK = re.compile(r"\r\n?|\n")

# A list may have a form in each of its rows.
_owners: WeakKeyDictionary[Document, FormOwners] = WeakKeyDictionary()


class Form:
    """The form that was selected, or the one that has what was. Raises DocumentError."""

    def __init__(self, response: Response, selected: Selector) -> None:
        self._response = response
        node, document = selected.root, selected.document
        if document is None:
            raise DocumentError(f"what was selected on {response.url} is text, not a form")
        if document.type == "xml":
            document, node = _as_html(document, node)
        if document not in _owners:
            _owners[document] = FormOwners(document.root)
        if (form := _form_of(node, _owners[document])) is None:
            raise DocumentError(f"what was selected on {response.url} is not a form, nor in one")
        self._attributes = attributes_of(form)
        self._controls = _successful(_owners[document].controls(form))
        self._buttons = [one for one in self._controls if type_of(one) in SUBMITTING]
        self._is_chosen = type_of(node) in SUBMITTING
        self.button = node if self._is_chosen else next(iter(self._buttons), None)

    @property
    def closes_dialog(self) -> bool:
        """A browser sends such a form to no server."""
        return self._attribute("method").lower() == "dialog"

    def press(self, wanted: Mapping[str, Any]) -> None:
        """Chooses the button that has these attributes; "nr" is its place among the buttons."""
        found = [
            button
            for number, button in enumerate(self._buttons)
            if all(
                {**attributes_of(button), "nr": str(number)}.get(name) == str(value)
                for name, value in wanted.items()
            )
        ]
        if len(found) != 1:
            raise DocumentError(f"{len(found)} buttons of the form match {dict(wanted)}, not one")
        self.button, self._is_chosen = found[0], True

    def request_arguments(
        self, fields: Mapping[str, Any] | Iterable[tuple[str, Any]], **given: Any
    ) -> dict[str, Any]:
        """Those of a Request. `fields` go over the form's own values; None leaves one out."""
        method = "POST" if self._attribute("method").upper() == "POST" else "GET"
        arguments: dict[str, Any] = {"method": method, "encoding": self._encoding()} | given
        url, encoding = given.get("url") or self._action(), arguments["encoding"]
        fields = list(fields.items() if isinstance(fields, Mapping) else fields)
        pairs = self._pairs(fields, encoding)
        if arguments["method"].upper() == "GET":
            return arguments | {"url": f"{re.split('[?#]', url)[0]}?{_urlencoded(pairs, encoding)}"}
        headers = Headers(arguments.get("headers"))
        match self._attribute("enctype").lower():
            case "multipart/form-data":
                boundary, body = _multipart(pairs, encoding)
                headers["Content-Type"] = f"multipart/form-data; boundary={boundary}"
            case "text/plain":
                lines = ((_encoded(name, encoding), _encoded(v, encoding)) for name, v in pairs)
                body = b"".join(b"%b=%b\r\n" % line for line in lines)
                headers.setdefault("Content-Type", "text/plain")
            case _:
                body = _urlencoded(pairs, encoding).encode()
                headers.setdefault("Content-Type", "application/x-www-form-urlencoded")
        return arguments | {"url": url, "body": body, "headers": headers}

    def _attribute(self, name: str) -> str:
        pressed = {} if self.button is None else attributes_of(self.button)
        return pressed.get(f"form{name}", self._attributes.get(name, ""))

    def _action(self) -> str:
        response, action = self._response, self._attribute("action").strip(WHITE_SPACE)
        url = resolve(response.base_url, action, response.encoding) if action else response.url
        if url is None or not is_web(url):
            cause = f"the form on {response.url} is sent to {action!r}, not to a web page"
            raise DocumentError(cause)
        return url.partition("#")[0]

    def _encoding(self) -> str:
        labels = self._attributes.get("accept-charset", "").replace(",", " ").split()
        named = filter(None, map(codec_name, labels))
        return form_encoding(next(named, self._response.encoding))

    def _pairs(self, fields: Pairs, encoding: str) -> Pairs:
        is_pressed = self._is_chosen or not self._is_sent_another_way(fields)
        button = self.button if is_pressed else None
        own: Pairs = []
        for control in self._controls:
            if button is not None and control.mem_id == button.mem_id:
                own += _click(control)
                button = None
            else:
                own += _entries(control, encoding)
        if button is not None:  # a disabled one that was asked for
            own += _click(button)
        names = {name for name, _ in fields}
        return [(_crlf(name), _crlf(value)) for name, value in own if name not in names] + [
            (name, member)
            for name, value in fields
            for member in (value if isinstance(value, list | tuple) else [value])
            if member is not None
        ]

    def _is_sent_another_way(self, fields: Pairs) -> bool:
        """By another button, or by an ASP.NET link. A server would obey the first button too."""
        senders = {"__EVENTTARGET"}
        for button in self._buttons:
            senders.update(name for name, _ in _click(button))
        return any(name in senders and value for name, value in fields)


class _NoFile(str):
    """The value of a file input, for which no file is chosen."""


def _as_html(document: Document, selected: Match) -> tuple[Document, LexborNode]:
    """For XHTML that is served as plain XML."""
    from lxml import etree

    selected.set(_SELECTED, "")
    html = parse_document(etree.tostring(document.root, method="html", encoding="utf-8"))
    del selected.attrib[_SELECTED]
    return html, html.css_first(html.root, f"[{_SELECTED}]") or html.root


def _form_of(selected: LexborNode, owners: FormOwners) -> LexborNode | None:
    node: LexborNode | None = selected
    while node is not None:
        form = node if node.tag == "form" else owners.form_of(node)
        if form is not None:
            return form
        node = node.parent
    if (form := selected.css_first("form")) is not None:
        return form
    # A row of a table lies outside the form that its inputs belong to.
    inside = map(owners.form_of, selected.css("input, select, textarea, button"))
    return next((form for form in inside if form is not None), None)


def _successful(controls: list[Control]) -> list[LexborNode]:
    """Those that are enabled, less the radio buttons that a later one has unchecked."""
    last: dict[str | None, Control] = {}
    unchecked = set()
    for control in sorted(controls, key=lambda control: control.position):
        attributes = control.node.attributes
        if "checked" in attributes and type_of(control.node) == "radio":
            if earlier := last.get(name := attributes.get("name")):
                unchecked.add(earlier.position)
            last[name] = control
    return [one.node for one in controls if not (one.is_disabled or one.position in unchecked)]


def _entries(control: LexborNode, encoding: str) -> Iterator[tuple[str, str]]:
    attributes, kind = attributes_of(control), type_of(control)
    name = attributes.get("name")
    if not name or kind in _NO_VALUE:
        return
    if kind == "select":
        options = chosen_options(control)
        values = [option_value(option) for option in options if not is_disabled_option(option)]
    elif kind == "hidden" and name.lower() == "_charset_":
        yield name, resolve_label(encoding) or encoding
        return
    else:
        values = [_NoFile()] if kind == "file" else current_values(control)
    for value in values:
        yield name, value
        if kind in _WITH_DIRECTION and "dirname" in attributes:
            yield attributes["dirname"], direction_of(control, value)


def _click(button: LexborNode) -> Pairs:
    attributes = attributes_of(button)
    name = attributes.get("name")
    if type_of(button) == "image":  # it sends where it was clicked
        return [(f"{name}.{axis}" if name else axis, "0") for axis in "xy"]
    if not name:
        return []
    if button.tag == "button":
        return [(name, attributes.get("value", ""))]
    return [(name, attributes.get("value", "Submit"))]


def _crlf(text: str) -> str:
    return text and _LINE_BREAK.sub("\r\n", text)


def _escaped(value: Any, encoding: str) -> str:
    return quote(value, safe="") if isinstance(value, bytes) else escape(str(value), encoding)


def _encoded(value: Any, encoding: str) -> bytes:
    return unquote_to_bytes(_escaped(value, encoding))


def _urlencoded(pairs: Pairs, encoding: str) -> str:
    text = "&".join(f"{_escaped(n, encoding)}={_escaped(value, encoding)}" for n, value in pairs)
    return text.replace("%20", "+").replace("%2A", "*").replace("~", "%7E")


def _multipart(pairs: Pairs, encoding: str) -> tuple[str, bytes]:
    """The boundary, and the body."""
    parts = []
    for name, value in pairs:
        quoted = re.sub(rb'["\r\n]', lambda c: _NAME_ESCAPES[c[0]], _encoded(name, encoding))
        head = b'Content-Disposition: form-data; name="%b"' % quoted
        if isinstance(value, _NoFile):
            head += b'; filename=""\r\nContent-Type: application/octet-stream'
        parts.append(b"\r\n%b\r\n\r\n%b\r\n" % (head, _encoded(value, encoding)))
    # Made from the content, so that no value can hold it, and equal forms have one fingerprint.
    boundary = hashlib.sha256(b"".join(parts)).hexdigest()[:32]
    return boundary, f"--{boundary}".encode().join([b"", *parts, b"--\r\n"])
