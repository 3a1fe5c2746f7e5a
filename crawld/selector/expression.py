"""The language of `expr` and `where`: what may be written in it."""

import ast
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from typing import Any

MAX_LENGTH = 2000
MAX_DEPTH = 50

CONSTANTS = {"true": True, "false": False, "null": None}
# With the least and the most arguments that each takes.
FUNCTIONS = {
    **dict.fromkeys(("abs", "float", "int", "len", "md5", "str", "sum"), (1, 1)),
    **dict.fromkeys(("max", "min"), (1, 100)),
    "matches": (2, 2),
    "round": (1, 2),
    "sub": (3, 3),
}
METHODS = """capitalize casefold count endswith find isalnum isalpha isascii isdecimal isdigit
    islower isnumeric isspace isupper join lower lstrip partition removeprefix removesuffix replace
    rfind rpartition rsplit rstrip split splitlines startswith strip swapcase title upper
    zfill""".split()  # noqa: SIM905

_SYNTAX = (
    *(ast.Constant, ast.Name, ast.Attribute, ast.Subscript, ast.Slice, ast.Call, ast.IfExp),
    *(ast.List, ast.Tuple, ast.Dict, ast.ListComp, ast.GeneratorExp, ast.comprehension),
    *(ast.JoinedStr, ast.FormattedValue, ast.expr_context),
    *(ast.BoolOp, ast.boolop, ast.Compare, ast.cmpop, ast.UnaryOp, ast.Not, ast.USub, ast.UAdd),
    *(ast.BinOp, ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow),
)
_ADVICE = {
    r"&&|\|\||!(?!=)": "write and, or and not",
    r"(?<![=!<>])=(?!=)": "write == to compare",
    r"\?.*:": "write a if test else b",
    "[“”‘’（），＞＜＝]": "it needs plain ASCII punctuation",
}


class Expression:
    """A checked expression over JSON values. Raises ValueError, with the cause, if it is none."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._tree = _parse(text)
        _check(self._tree, MAX_DEPTH)
        self.names = list(dict.fromkeys(_free_names(self._tree, frozenset(CONSTANTS))))

    def evaluate(self, names: Mapping[str, Any]) -> Any:
        """A JSON value. A name that is not given is null. Raises ValueError, with the cause."""
        from crawld.selector.evaluator import evaluate

        return evaluate(self._tree, {**names, **CONSTANTS})


def _parse(text: str) -> ast.expr:
    if len(text) > MAX_LENGTH:
        raise ValueError(f"is longer than the limit of {MAX_LENGTH:,} characters")
    try:
        with warnings.catch_warnings(action="ignore"):  # about the backslash in '\d'
            # The parentheses let it run over several lines.
            return ast.parse(f"({text}\n)", mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        code = re.sub(r"'[^']*'|\"[^\"]*\"", "", text)
        advice = (advice for sign, advice in _ADVICE.items() if re.search(sign, code))
        cause = next(advice, getattr(error, "msg", "it nests too deeply"))
        raise ValueError(f"{text!r} is not an expression: {cause}") from None


def _check(node: ast.AST, depth: int) -> None:
    if not depth:
        raise ValueError(f"nests deeper than the limit of {MAX_DEPTH}")
    match node:
        case ast.Call():
            _check_call(node)
        case ast.Attribute(attr=name) if name.startswith("__") and name.endswith("__"):
            raise ValueError(f"cannot reach {name}: an expression sees only JSON values")
        case ast.BinOp(op=ast.BitAnd() | ast.BitOr()):
            raise ValueError("has no & or |; write and, or")
        case ast.Compare() if any(map(_is_identity_of_value, node.ops, node.comparators)):
            raise ValueError("has `is` only for null, true and false; write ==")
        case (
            ast.Constant(value=bytes() | complex())
            | ast.FormattedValue(conversion=97 | 114 | 115)  # !a, !r and !s
            | ast.comprehension(target=ast.Attribute() | ast.Subscript())
        ):
            raise _not_allowed(node)
        case ast.Dict() if None in node.keys:
            raise _not_allowed(node)
    for child in ast.iter_child_nodes(node):
        if isinstance(child, _SYNTAX):
            _check(child, depth - 1)
        else:
            raise _not_allowed(node)
    if not isinstance(node, _SYNTAX):
        raise _not_allowed(node)


def _is_identity_of_value(operator: ast.cmpop, right: ast.expr) -> bool:
    is_constant = ast.unparse(right) in (*CONSTANTS, "None", "True", "False")
    return isinstance(operator, ast.Is | ast.IsNot) and not is_constant


def _not_allowed(node: ast.AST) -> ValueError:
    for part in (node, *ast.iter_child_nodes(node)):
        match part:
            case ast.Set(elts=[ast.Name(id=name)]):
                return ValueError(f"needs no braces around a name; write {name}")
    return ValueError(f"{ast.unparse(node).strip()!r} is not allowed in an expression")


def _check_call(call: ast.Call) -> None:
    match call.func:
        case ast.Attribute(attr="contains" | "includes" as name):
            raise ValueError(f"there is no string method {name!r}; write 'part' in text")
        case ast.Attribute(attr=name):
            _check_known(name, METHODS, "string method")
        case ast.Name(id=name):
            _check_known(name, FUNCTIONS, "function")
            least, most = FUNCTIONS[name]
            if not least <= len(call.args) <= most:
                raise ValueError(f"{name}() cannot take {len(call.args)} arguments")
            if name in ("matches", "sub"):
                _check_regex_call(call.args)
        case _:
            raise _not_allowed(call)


def _check_known(name: str, known: Iterable[str], noun: str) -> None:
    if name not in known:
        nearest = get_close_matches(name.lower(), known, n=1)
        advice = f"did you mean {nearest[0]!r}?" if nearest else f"choose from {', '.join(known)}"
        raise ValueError(f"there is no {noun} {name!r}; {advice}")


def _check_regex_call(arguments: list[ast.expr]) -> None:
    """Python puts the text last, and XPath and SQL first. The quotes show which is meant."""
    quoted = [isinstance(argument, ast.Constant) for argument in arguments]
    if not quoted[0] and all(quoted[1:]):
        arguments.append(arguments.pop(0))
    for argument in arguments[:-1]:
        if isinstance(argument, ast.Constant) and re.search("[\1-\b]", str(argument.value)):
            raise ValueError(r"\b and \1 need an r before their quotes, as in r'\1'")
    if isinstance(pattern := arguments[0], ast.Constant):
        try:
            re.compile(str(pattern.value))
        except (re.error, RecursionError, OverflowError) as error:
            raise ValueError(f"{pattern.value!r} is not a valid regex: {error}") from None


def _free_names(node: ast.AST, bound: frozenset[str]) -> Iterator[str]:
    children = list(ast.iter_child_nodes(node))
    match node:
        case ast.Name(id=name) if name not in bound:
            yield name
        case ast.Call(func=ast.Name()):
            children = children[1:]
        case ast.ListComp() | ast.GeneratorExp():
            for loop in node.generators:
                yield from _free_names(loop.iter, bound)
                bound |= set(_free_names(loop.target, bound))
            children = [node.elt, *(test for loop in node.generators for test in loop.ifs)]
    for child in children:
        yield from _free_names(child, bound)
