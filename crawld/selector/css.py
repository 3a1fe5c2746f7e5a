"""Takes apart the CSS that lexbor does not know: ::text, ::attr(), :contains() and :scope.

The last two become attribute selectors, for marks that are on the tree only during a query.
"""

import re
from dataclasses import dataclass
from functools import lru_cache

SCOPE_MARK = "crawld-scope"
CONTAINS_MARK = "crawld-contains-"

_STRING = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_TOKEN = re.compile(
    rf"""::attr\(\s*(?P<attribute>{_STRING}|[^\s()]+)\s*\)
    | :contains\(\s*(?P<needle>{_STRING}|[^()"']*?)\s*\)
    | ::text\b | :scope\b | \[(?:{_STRING}|[^\]"'])*\] | \\[0-9a-fA-F]{{1,6}}\s? | \\.
    | \s*[>+~,]\s* | \s+ | .""",
    re.VERBOSE | re.DOTALL,
)
_COMBINATORS = ("", ">", "+", "~")
_STARTS = (*_COMBINATORS, ",", "(")  # what a compound selector can come after
_FUNCTION = re.compile(r"[\w-]+\(")


@dataclass(frozen=True, slots=True)
class Branch:
    """Selectors for elements, and the part that is taken of each."""

    anywhere: str
    within: str  # the same, but unable to lean on elements outside the marked scope
    text: str = ""  # "own" for `p::text`, "all" for `p ::text`
    attribute: str = ""


@dataclass(frozen=True, slots=True)
class Query:
    """A CSS selector, as the searches that lexbor is to make for it."""

    branches: tuple[Branch, ...]
    needles: tuple[str, ...]  # of each :contains(), in the order of their marks
    names_scope: bool
    plain: bool  # lexbor takes it as it is


@lru_cache(maxsize=1024)
def parse(query: str) -> Query:
    groups: list[list[str]] = [[]]
    needles: list[str] = []
    depth, is_mended, before = 0, False, ""
    for match in _TOKEN.finditer(query.strip()):
        token = match[0]
        if token in ("[", '"', "'"):
            raise ValueError(f"{token} is not closed")
        if match["needle"] is not None:
            token = f"[{CONTAINS_MARK}{len(needles)}]"
            needles.append(_unquote(match["needle"]))
        elif match["attribute"]:
            token = f"::attr({_unquote(match['attribute'])})"
        elif token == ":scope":
            token = f"[{SCOPE_MARK}]"
        elif token == ":" and before in _STARTS and _FUNCTION.match(match.string, match.end()):
            # lexbor finds nothing for `:is(ul, ol) a`, and all that it should for `*:is(ul, ol) a`.
            token, is_mended = "*:", True
        before = token.strip()
        if depth:
            groups[-1][-1] += token
        elif token.strip() == ",":
            groups.append([])
        else:
            groups[-1].append(token)
        depth += (token == "(") - (token == ")")
    if depth:
        raise ValueError("its parentheses do not pair up")
    branches = _merged([_branch(tokens) for group in groups for tokens in _with_itself(group)])
    names_scope = any(SCOPE_MARK in branch.anywhere for branch in branches)
    first = branches[0]
    special = needles or names_scope or first.text or first.attribute or len(branches) > 1
    return Query(branches, tuple(needles), names_scope, plain=not (special or is_mended))


def _with_itself(tokens: list[str]) -> list[list[str]]:
    """`a ::attr(href)` looks at the element itself too, as `a ::text` does."""
    if len(tokens) > 2 and tokens[-2].isspace() and tokens[-1].startswith("::attr("):
        return [[*tokens[:-2], tokens[-1]], tokens]
    return [tokens]


def _merged(branches: list[Branch]) -> tuple[Branch, ...]:
    """Those that take the same part of an element are one search, which lexbor keeps in order."""
    alike: dict[tuple[str, str], list[Branch]] = {}
    for branch in branches:
        alike.setdefault((branch.text, branch.attribute), []).append(branch)
    return tuple(
        Branch(",".join(b.anywhere for b in group), ",".join(b.within for b in group), *part)
        for part, group in alike.items()
    )


def _branch(tokens: list[str]) -> Branch:
    text = attribute = ""
    if tokens and tokens[-1].startswith("::"):
        pseudo = tokens.pop()
        if tokens[-2:] == [" ", "*"]:
            tokens.pop()
        after_space = bool(tokens) and tokens[-1].isspace()
        if pseudo == "::text":
            text = "all" if after_space or tokens in ([], ["*"]) else "own"
        else:
            attribute = pseudo.removeprefix("::attr(")[:-1]
        if after_space and text:
            tokens.pop()
        elif not tokens and text:
            tokens.append(f"[{SCOPE_MARK}]")
        elif not tokens or tokens[-1].strip() in _COMBINATORS:
            tokens.append("*")
    if tokens and tokens[0].strip() in _COMBINATORS:
        tokens.insert(0, f"[{SCOPE_MARK}]")
    anywhere = within = "".join(tokens)
    joint = next((i for i, token in enumerate(tokens) if token.strip() in _COMBINATORS), None)
    if joint is not None and SCOPE_MARK not in anywhere:
        inside = f":is([{SCOPE_MARK}], [{SCOPE_MARK}] *)"
        within = "".join([*tokens[:joint], inside, *tokens[joint:]])
    return Branch(anywhere, within, text, attribute)


def _unquote(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text[1:-1] if text.startswith(('"', "'")) else text)
