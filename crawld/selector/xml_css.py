"""CSS for XML documents, translated to XPath."""

import re
from functools import lru_cache
from typing import Any

import cssselect
from cssselect.xpath import XPathExpr

# A combinator that starts one of the selectors of a list, or else a part that may hide a comma.
_OPEN_START = re.compile(r"""("[^"]*"|'[^']*'|\([^()]*\))|(^|,)\s*(?=[>+~])""")
_IN_SCOPE = "[ancestor-or-self::*[count(. | $scope) = 1]]"


class _Translator(cssselect.GenericTranslator):
    """Gives names and text the meaning that they have in HTML."""

    def xpath_element(self, selector: Any) -> XPathExpr:
        if selector.namespace or not selector.element:
            return super().xpath_element(selector)
        # As in a browser, a bare name finds elements of the default namespace too.
        named = XPathExpr(element="*")
        return named.add_condition(f"name() = {self.xpath_literal(selector.element)}")

    def xpath_contains_function(self, xpath: XPathExpr, function: Any) -> XPathExpr:
        super().xpath_contains_function(XPathExpr(), function)  # it checks the argument
        needle = self.xpath_literal(re.sub(r"\s+", " ", function.arguments[0].value))
        text = "normalize-space(translate(., '\xa0\u202f\u3000', '   '))"
        return xpath.add_condition(f"contains(concat(' ', {text}, ' '), {needle})")


@lru_cache(maxsize=1024)
def translate(query: str) -> str:
    """The XPath may use $scope, the element that it is asked of. Raises ValueError."""
    anchored = _OPEN_START.sub(lambda found: found[1] or f"{found[2]}:scope ", query)
    try:
        return " | ".join(_path(selector) for selector in cssselect.parse(anchored))
    except cssselect.SelectorError as error:
        raise ValueError(f"{query!r} is not a CSS selector for XML: {error}") from None


def _path(selector: Any) -> str:
    path = _Translator().selector_to_xpath(selector)
    pseudo = selector.pseudo_element
    if pseudo and path.endswith("::*/*"):  # `p ::text` takes in p's own
        path = path.removesuffix("/*")
    if "following-sibling::" in path and ":scope" not in selector.canonical():
        path = f"({path}){_IN_SCOPE}"  # the row itself may match what stands before the "+"
    if pseudo is None:
        return path
    if pseudo == "text":
        return f"{path}/text()"
    if getattr(pseudo, "name", "") == "attr":
        return f"{path}/@{''.join(token.value for token in pseudo.arguments)}"
    raise cssselect.ExpressionError("only ::text and ::attr() are known")
