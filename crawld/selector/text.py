"""The text of an HTML element, as a reader sees it."""

from selectolax.lexbor import LexborNode

_SOURCE_CODE = frozenset({"script", "style"})
_UNSEEN = _SOURCE_CODE | {"head", "iframe", "noscript", "template", "rp"}
_BLOCKS = frozenset(
    """address article aside blockquote br caption center dd details dialog dir div dl dt fieldset
    figcaption figure footer form h1 h2 h3 h4 h5 h6 header hgroup hr legend li main menu nav ol
    optgroup option p pre section summary table tbody td tfoot th thead tr ul""".split()  # noqa: SIM905
)


def visible_text(element: LexborNode) -> str:
    if element.tag in _SOURCE_CODE:
        return element.text().strip()  # spaces inside its strings are data
    if element.is_comment_node:
        return element.comment_content or ""
    child = element.first_child
    if child is not None and child.is_text_node and child.next is None:
        return " ".join((child.text_content or "").split())
    pieces = []
    # A stack, because documents nest deeper than Python recurses.
    open_elements = [(element.iter(include_text=True), False)]
    while open_elements:
        for node in open_elements[-1][0]:
            tag = node.tag
            if tag == "-text":
                pieces.append(node.text_content or "")
            elif tag not in _UNSEEN:
                if is_block := tag in _BLOCKS:
                    pieces.append(" ")
                open_elements.append((node.iter(include_text=True), is_block))
                break
        else:
            if open_elements.pop()[1]:
                pieces.append(" ")
    return " ".join("".join(pieces).split())
