"""The controls of HTML forms, and the values that they have when a page has just loaded."""

import re
import unicodedata

from selectolax.lexbor import LexborNode

from crawld.selector.input_types import INPUT_TYPES, WHITE_SPACE, sanitized

SUBMITTING = ("submit", "image")


def attributes_of(element: LexborNode) -> dict[str, str]:
    return {name: value or "" for name, value in element.attributes.items()}


def type_of(control: LexborNode) -> str:
    """The `type` of an input or a button, as a browser understands it; else the tag."""
    attributes = attributes_of(control)
    written = attributes.get("type", "").lower()
    if control.tag == "input":
        return written if written in INPUT_TYPES else "text"
    if control.tag != "button":
        return control.tag or ""
    if written in ("submit", "reset", "button"):
        return written
    opens_something = "commandfor" in attributes or "command" in attributes
    is_of_select = control.parent is not None and control.parent.tag == "select"
    return "button" if opens_something or is_of_select else "submit"


def current_values(control: LexborNode) -> list[str]:
    """One value; but none for a box that is not checked, and one for each chosen option."""
    kind, attributes = type_of(control), attributes_of(control)
    if kind == "select":
        return [option_value(option) for option in chosen_options(control)]
    if kind == "textarea":
        return [re.sub(r"\r\n?", "\n", control.text())]
    if kind in ("checkbox", "radio"):
        return [attributes.get("value", "on")] if "checked" in attributes else []
    return [sanitized(kind, attributes)]


def chosen_options(select: LexborNode) -> list[LexborNode]:
    attributes = attributes_of(select)
    options = [node for node in select.traverse() if node.tag == "option"]
    chosen = [option for option in options if "selected" in option.attributes]
    if "multiple" in attributes:
        return chosen
    # A drop-down always shows something, whereas a list of several lines may have no choice.
    is_list = re.match(rf"[{WHITE_SPACE}]*\+?0*(?:[2-9]|1[0-9])", attributes.get("size", ""))
    if chosen or is_list:
        return chosen[-1:]
    return next(([option] for option in options if not is_disabled_option(option)), [])


def is_disabled_option(option: LexborNode) -> bool:
    node: LexborNode | None = option
    while node is not None and node.tag != "select":
        if node.tag in ("option", "optgroup") and "disabled" in node.attributes:
            return True
        node = node.parent
    return False


def option_value(option: LexborNode) -> str:
    attributes = attributes_of(option)
    if "value" in attributes:
        return attributes["value"]
    texts = [
        node.text_content or ""
        for node in option.traverse(include_text=True)
        if node.is_text_node and node.parent is not None and node.parent.tag != "script"
    ]
    # Only ASCII white space is collapsed: a server expects its no-break spaces back.
    return re.sub(f"[{WHITE_SPACE}]+", " ", "".join(texts)).strip(" ")


def direction_of(control: LexborNode, value: str) -> str:
    """What a control with `dirname` sends beside its value: "ltr" or "rtl"."""
    node: LexborNode | None = control
    while node is not None:
        written = node.attributes.get("dir") or ""
        if written.lower() in ("ltr", "rtl"):
            return written
        if written.lower() == "auto" or node.tag == "bdi":
            classes = map(unicodedata.bidirectional, value if node is control else node.text())
            return (
                "ltr" if next((c for c in classes if c in ("L", "R", "AL")), "L") == "L" else "rtl"
            )
        if type_of(node) == "tel":  # a telephone number reads from the left in any language
            break
        node = node.parent
    return "ltr"
