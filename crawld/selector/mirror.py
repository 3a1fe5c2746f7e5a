"""A copy of a browser tree in lxml, which has XPath.

It is copied node by node: given the markup, lxml would build a different tree.
"""

import re
from collections.abc import Mapping
from typing import Any

from lxml import etree
from selectolax.lexbor import LexborNode

from crawld.selector.document import PLAIN, Match
from crawld.selector.xpath import evaluate

# What HTML allows, and lxml refuses even in an HTML document.
_NOT_IN_TEXT = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_NOT_IN_NAME = re.compile("[\x00-\x20&<>/\"'{}\ufffe\uffff]")


class Mirror:
    """A copy of an HTML tree in lxml, which runs XPath and gives back the original's nodes."""

    def __init__(self, root: LexborNode) -> None:
        top: Any = etree.HTMLParser().makeelement("html", _attributes(root))
        self._copies = {root.mem_id: top}
        self._originals = {top: root}
        pending = [(root, top)]
        while pending:
            node, parent = pending.pop()
            previous = None
            for child in node.iter(include_text=True):
                if child.is_text_node:
                    text = _NOT_IN_TEXT.sub(" ", child.text_content or "")
                    if previous is None:
                        parent.text = text
                    else:
                        previous.tail = text
                    continue
                previous = _copy(child, parent)
                self._copies[child.mem_id] = previous
                self._originals[previous] = child
                pending.append((child, previous))

    def xpath(
        self,
        node: LexborNode,
        query: str,
        namespaces: Mapping[str, str] | None,
        variables: Mapping[str, Any] | None,
    ) -> list[Match]:
        if not node.is_element_node:
            return []
        found = evaluate(self._copies[node.mem_id], query, namespaces, variables)
        return [one if isinstance(one, PLAIN) else self._originals[one] for one in found]


def _copy(node: LexborNode, parent: Any) -> Any:
    if not node.is_element_node:
        comment = etree.Comment()
        comment.text = _NOT_IN_TEXT.sub(" ", node.comment_content or "")
        parent.append(comment)
        return comment
    try:
        attributes = {name: value or "" for name, value in node.attributes.items()}
        return etree.SubElement(parent, node.tag or "_", attributes)
    except ValueError:
        # lxml takes the element out again when it refuses one of its attributes.
        return etree.SubElement(parent, _NOT_IN_NAME.sub("_", node.tag or "_"), _attributes(node))


def _attributes(node: LexborNode) -> dict[str, str]:
    return {
        _NOT_IN_NAME.sub("_", name): _NOT_IN_TEXT.sub(" ", value or "")
        for name, value in node.attributes.items()
    }
