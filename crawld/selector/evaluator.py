"""Evaluates a checked expression with simpleeval, over JSON values only and within limits."""

import ast
import hashlib
import math
import operator
import re
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any

import orjson
from simpleeval import EvalWithCompoundTypes, InvalidExpression

MAX_SECONDS = 1.0  # of CPU time, so that a busy machine does not change a result
MAX_SIZE = 10_000_000  # of all that one evaluation builds, in characters

_MEMBER_SIZE = 10  # what a member of a list or object counts as, besides its text
_MAX_PATTERN = 2000
_MAX_REPEATS = 100_000
_BUILDERS = (ast.BinOp, ast.Call, ast.List, ast.Tuple, ast.Dict, ast.JoinedStr)
_LOOPS = (ast.ListComp, ast.GeneratorExp)
_FORMAT = re.compile(r"(?:.?[<>^])?[-+ ]?\d{0,3},?(?:\.\d\d?)?[defsx%]?")
_TYPE_NAMES = {
    **dict.fromkeys(("str", "Argument"), "text"),
    **dict.fromkeys(("int", "float"), "number"),
    "dict": "object",
}
_NEEDS_NUMBERS = 'give the field type = "int" or "float", or write float(...)'
_ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_OTHER_DAY = re.compile(r"(?!\d{4}-\d\d-\d\d)\d{4}[-/.年]\d\d?[-/.月]\d\d?(?![\d/.-])")

Binary = Callable[[Any, Any], Any]


def evaluate(tree: ast.expr, names: Mapping[str, Any]) -> Any:
    """Raises ValueError, with the cause."""
    try:
        return _local.evaluator.run(tree, names)
    except TypeError as error:
        cause = re.sub(r"'(\w+)'", lambda name: _TYPE_NAMES.get(name[1], name[1]), str(error))
    except TimeoutError:
        cause = f"it takes longer than the limit of {MAX_SECONDS:g} s"
    except (ArithmeticError, LookupError, RecursionError, InvalidExpression) as error:
        cause = str(error)
    raise ValueError(cause)


def _unless_null(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *values: None if None in values else function(*values)


def _of_numbers(function: Binary) -> Binary:
    """On text and lists, `*` and `%` could build a value of any size in one step."""

    def apply(left: Any, right: Any) -> Any:
        if not (isinstance(left, int | float) and isinstance(right, int | float)):
            raise ValueError(f"it needs numbers; {_NEEDS_NUMBERS}")
        return function(left, right)

    return apply


def _is_equal(left: Any, right: Any) -> bool:
    """Python would quietly find that "12" is not 12."""
    text, number = (left, right) if isinstance(left, str) else (right, left)
    if isinstance(text, str) and type(number) in (int, float):
        try:
            looks_equal = float(text) == number
        except ValueError:
            return False
        if looks_equal:
            raise ValueError(f"{text!r} is text and {number} a number; {_NEEDS_NUMBERS}")
    return bool(left == right)


def _in_order(function: Binary) -> Binary:
    """Dates are compared as text, which is right only if both are written alike."""

    def apply(left: Any, right: Any) -> Any:
        for one, other in ((left, right), (right, left)):
            if isinstance(one, str) and type(other) in (int, float):
                raise ValueError(f"{one!r:.40} is text and {other} a number; {_NEEDS_NUMBERS}")
            is_day = isinstance(one, str) and isinstance(other, str) and _ISO_DAY.match(one)
            if is_day and _OTHER_DAY.match(other):
                raise ValueError(f'{other!r:.40} needs the form 2026-01-05, as type = "date" gives')
        return function(left, right)

    return apply


def _power(base: Any, exponent: Any) -> Any:
    rough = math.pow(base, exponent)  # which overflows at once, where ** would work for hours
    return base**exponent if abs(rough) < 2**64 else rough


def _round(number: Any, digits: int | None = None) -> Any:
    return round(number) if digits is None else round(number, max(min(digits, 300), -300))


def _of_members(function: Callable[[list[Any]], Any], if_empty: Any) -> Callable[..., Any]:
    def apply(*values: Any) -> Any:
        members = values[0] if len(values) == 1 else list(values)
        if not isinstance(members, list):
            raise ValueError(f"{function.__name__}() needs a list")
        return None if None in members else function(members) if members else if_empty

    return apply


def _text(value: Any) -> str:
    return value if isinstance(value, str) else orjson.dumps(value).decode()


def _regex(pattern: str) -> Any:
    import regex  # unlike re, it can be given a timeout

    # It writes repeats out in full, so nested ones multiply.
    counts = [int(count) or 1 for count in re.findall(r"\{(\d+)", pattern[:_MAX_PATTERN])]
    repeats = math.prod(counts) if re.search(r"\)\s*\{", pattern) else sum(counts)
    if len(pattern) > _MAX_PATTERN or repeats > _MAX_REPEATS:
        raise ValueError("its regex is too large")
    try:
        return regex.compile(pattern)
    except regex.error as error:
        raise ValueError(f"{pattern!r} is not a valid regex: {error}") from None


def _member(holder: Any, key: Any) -> Any:
    if isinstance(holder, dict):
        return holder.get(key)
    if holder is None or key is None:
        return None
    if isinstance(key, str):
        raise ValueError(f"only an object has a key such as {key!r}")
    try:
        return holder[key]
    except IndexError:
        return None


_ARITHMETIC: dict[type, Binary] = {
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
}
_NULL_GIVES_NULL: dict[type, Callable[..., Any]] = {
    **{node: _of_numbers(function) for node, function in _ARITHMETIC.items()},
    ast.Add: operator.add,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Lt: _in_order(operator.lt),
    ast.LtE: _in_order(operator.le),
    ast.Gt: _in_order(operator.gt),
    ast.GtE: _in_order(operator.ge),
}


def _is_in(member: Any, holder: Any) -> bool | None:
    if isinstance(holder, list):
        return member in holder or any(_is_equal(member, one) for one in holder)
    is_unknown = holder is None or (member is None and isinstance(holder, str))
    return None if is_unknown else member in holder


_OPERATORS: dict[type, Callable[..., Any]] = {
    **{node: _unless_null(function) for node, function in _NULL_GIVES_NULL.items()},
    ast.Not: operator.not_,
    ast.Eq: _is_equal,
    ast.NotEq: lambda left, right: not _is_equal(left, right),
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: _is_in,
    ast.NotIn: lambda member, holder: not _is_in(member, holder),
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": abs,
    "float": float,
    "int": int,
    "len": len,
    "matches": lambda pattern, text: bool(_regex(pattern).search(text, timeout=MAX_SECONDS)),
    "max": _of_members(max, None),
    "md5": lambda value: hashlib.md5(_text(value).encode(), usedforsecurity=False).hexdigest(),
    "min": _of_members(min, None),
    "round": _round,
    "str": _text,
    "sum": _of_members(sum, 0),
}


class _Evaluator(EvalWithCompoundTypes):  # type: ignore[misc]
    """Reads `a.b` as a key, and counts the time and the size that an expression takes."""

    def __init__(self) -> None:
        functions = _FUNCTIONS | {"sub": self._sub}
        super().__init__(_OPERATORS, {name: _unless_null(one) for name, one in functions.items()})
        self.nodes[ast.Tuple] = self._eval_list

    def run(self, tree: ast.expr, names: Mapping[str, Any]) -> Any:
        self.names, self._room = names, MAX_SIZE
        self._deadline = time.thread_time() + MAX_SECONDS
        try:
            return self.eval("", tree)
        finally:
            self.names = {}  # they may hold a whole page

    def _eval(self, node: ast.expr) -> Any:
        value = self.nodes[type(node)](node)
        if isinstance(value, str | list | dict):
            if isinstance(node, _BUILDERS + _LOOPS):
                self._count(value)
        elif isinstance(value, float) and not math.isfinite(value):
            raise ValueError(f"JSON cannot hold {value}")
        elif isinstance(value, int) and not -(2**63) <= value < 2**64:
            raise ValueError("a whole number must fit in 64 bits")
        elif value is ...:
            raise ValueError("JSON cannot hold ...")
        if not isinstance(node, ast.Name | ast.Constant) and time.thread_time() > self._deadline:
            raise TimeoutError
        return value

    def _count(self, value: Any) -> None:
        """Counts a value that is in a list twice as two, since it is stored as two."""
        if isinstance(value, str):
            value.encode()  # refuses half a surrogate pair
            self._take(len(value))
        elif isinstance(value, list | dict):
            self._take(_MEMBER_SIZE * len(value))
            for member in [*value, *value.values()] if isinstance(value, dict) else value:
                self._count(member)

    def _take(self, size: int) -> None:
        self._need(size)
        self._room -= size

    def _need(self, size: int) -> None:
        if size > self._room:
            raise ValueError(f"it builds more than the limit of {MAX_SIZE:,} characters")

    def _eval_name(self, node: ast.Name) -> Any:
        return self.names.get(node.id)

    def _eval_attribute(self, node: ast.Attribute) -> Any:
        return _member(self._eval(node.value), node.attr)

    def _eval_subscript(self, node: ast.Subscript) -> Any:
        value = _member(self._eval(node.value), key := self._eval(node.slice))
        if isinstance(key, slice):
            self._count(value)
        return value

    def _eval_dict(self, node: ast.Dict) -> dict[str, Any]:
        return {_text(key): value for key, value in super()._eval_dict(node).items()}

    def _eval_comprehension(self, node: ast.ListComp) -> Any:
        first = node.generators[0].iter
        return None if self._eval(first) is None else super()._eval_comprehension(node)

    def _eval_joinedstr(self, node: ast.JoinedStr) -> str | None:
        parts = [self._eval(part) for part in node.values]
        return None if None in parts else self._call_method("", "join", [parts])

    def _eval_formattedvalue(self, node: ast.FormattedValue) -> str | None:
        value = self._eval(node.value)
        if value is None or not node.format_spec:
            return None if value is None else _text(value)
        if not _FORMAT.fullmatch(spec := self._eval(node.format_spec)):
            raise ValueError(f"{spec!r} is not a format such as 03d or .2f")
        return format(value, spec)

    def _eval_call(self, node: ast.Call) -> Any:
        if not isinstance(node.func, ast.Attribute):
            return super()._eval_call(node)
        text, *arguments = map(self._eval, [node.func.value, *node.args])
        # null is also how split() is told to split at any white space.
        if text is None or (None in arguments and not node.func.attr.endswith("split")):
            return None
        if not isinstance(text, str):
            raise ValueError(f"{node.func.attr}() needs text")
        return self._call_method(text, node.func.attr, arguments)

    def _call_method(self, text: str, name: str, arguments: list[Any]) -> Any:
        """A method that can build much from little is refused before it has done so."""
        match name, arguments:
            case "replace", [str(old), str(new), *_]:
                self._need(text.count(old) * len(new))
            case "zfill", [int(width)]:
                self._need(width)
            case "join", [members]:
                if None in list(members):
                    return None
                arguments = [list(map(_text, members))]
                self._need(len(text) * len(members) + sum(map(len, arguments[0])))
            case "startswith" | "endswith", [list(choices), *rest]:
                arguments = [tuple(choices), *rest]
            case "strip" | "lstrip" | "rstrip", [str(characters)]:
                arguments = ["".join(set(characters))]
        value = getattr(text, name)(*arguments)
        return list(value) if isinstance(value, tuple) else value

    def _sub(self, pattern: str, replacement: str, text: str) -> str:
        import regex

        groups = replacement.count("\\")

        def replace(found: Any) -> Any:
            longest = max(map(len, [found[0], *found.groups("")])) if groups else 0
            self._take(len(replacement) + groups * longest)
            return found.expand(replacement)

        try:
            return str(_regex(pattern).sub(replace, text, timeout=MAX_SECONDS))
        except regex.error as error:
            raise ValueError(f"{replacement!r} is not a valid replacement: {error}") from None


class _PerThread(threading.local):
    """An evaluator is costly to make, and outputs evaluate on threads of their own."""

    def __init__(self) -> None:
        self.evaluator = _Evaluator()


_local = _PerThread()
