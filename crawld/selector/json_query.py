"""JMESPath over data whose types vary from one row to the next."""

from collections.abc import Callable
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathTypeError
from jmespath.visitor import TreeInterpreter


class WrongType(ValueError):
    """A function was given data that it cannot take, as in length(`null`)."""


class _Interpreter(TreeInterpreter):
    """The library raises when it orders a number and a text. Its specification says null."""

    def visit_comparator(self, node: Any, value: Any) -> Any:
        try:
            return super().visit_comparator(node, value)
        except TypeError:
            return None


_interpreter = _Interpreter()


def compile_query(expression: str) -> Callable[[Any], Any]:
    """The function that it returns may raise WrongType."""
    tree = jmespath.compile(expression).parsed
    if tree["type"] == "field":  # a bare key, which is most queries, needs no interpreter
        key = tree["value"]
        return lambda data: data.get(key) if isinstance(data, dict) else None

    def search(data: Any) -> Any:
        try:
            return _interpreter.visit(tree, data)
        except (JMESPathTypeError, TypeError, OverflowError) as error:
            raise WrongType(f"{expression!r} does not fit the data: {error}") from None

    return search
