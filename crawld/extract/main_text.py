"""Finds the element that holds a page's main text, and what is clutter inside it.

Each block of text scores for its prose and against for its links. The main text is the element
whose blocks add up highest.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from selectolax.lexbor import LexborNode

from crawld.selector.text import BLOCKS, is_shown

_CLUTTER_TAGS = frozenset({"aside", "button", "dialog", "footer", "nav", "select", "svg", "label"})
_CLUTTER_ROLES = frozenset(
    {"banner", "complementary", "contentinfo", "dialog", "menu", "navigation", "search"}
)
_CLUTTER_WORDS = re.compile(
    r"""\b(?: nav\w* | \w*nav | menu\w* | \w*breadcrumbs? | crumbs? | \w*footer | foot | masthead
    | side-?bar\w* | aside | widgets? | related\w* | recommend\w* | popular | teasers? | promo\w*
    | share\w* | sharing | social\w* | newsletter | subscri\w+ | cookies? | consent | modal | popup
    | ads? | advert\w* | banner | sponsor\w* | pagination | pager | toc | tags | toolbar | tools
    | login | signup | copyright | disclaimer | byline | meta | postmeta\w* | bio | author\w*
    | headerlink | editsection | skip | noprint | sr | qrcode | ewm | fenxiang | xiangguan | tuijian
    )\b""",
    re.VERBOSE,
)
_COMMENT_WORDS = re.compile(r"\b(?:comments?|comment(?:list|s?area)|respond|disqus|pinglun)\b")
_SECTION_WORDS = re.compile(r"sect|chapter|refentry|appendix")
# Classes that say what a text is about or what lies beside it, and not what the element is.
_DESCRIBING = re.compile(r"(?<!\S)(?:tag|category|has|with|no|format|post_tag|elementor)[-_]\S+")
_LEAD = re.compile("(?i)intro|lead\\b|excerpt|summary|standfirst|deck|abstract|sub-?(?:title|head)")
_MAIN = 'h1, main, [role="main"], [itemprop~="articleBody"]'
_STEP = re.compile(
    r"(?:[上下前后後]一?[篇页頁条條章]|\w{0,5}位置[:：]|"
    r"prev(?:ious)?\b|next\b|read (?:more|also))",
    re.I,
)
_WIDE = re.compile("[\u3040-\u9fff\uac00-\ud7af]")
_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
_CONTAINERS = frozenset({"div", "section", "ul", "ol", "dl", "table", "header", "form", "center"})

_HOLDERS = frozenset({"article", "blockquote", "center", "div", "form", "main", "section", "td"})

_PARTS = frozenset({*_HEADINGS, "p", "ul", "ol", "dl", "figure", "blockquote"})
_BLOCK_COST = 15  # so that a label or a caption of a button counts against its surroundings
_PARAGRAPH = 200
_LONGEST_LABEL = 40  # such as "You may also like:"
_NEARLY_ALL = 0.75


@dataclass(slots=True)
class _Box:
    """An element, with the amounts of text in it, in Latin letters or what equals them."""

    node: LexborNode
    parent: _Box | None
    in_link: bool = False
    is_verbatim: bool = False  # it is in code or in a table of data, where nothing is clutter
    children: list[_Box] = field(default_factory=list)
    loose: float = 0  # text that is in no block below it
    loose_links: float = 0
    text: float = 0
    links: float = 0
    score: float = 0
    has_verbatim: bool = False
    is_clutter: bool = False


def find_main(top: LexborNode) -> tuple[LexborNode, set[int]] | None:
    """The element, and the `mem_id` of each element in it that is to be left out."""
    boxes = _boxes(top)
    _add_up(boxes)
    for box in boxes[1:]:
        box.is_clutter = _is_clutter(box, boxes[0])
    _add_up(boxes)
    candidates = [boxes[0]]
    for box in candidates:
        candidates += [one for one in box.children if not (one.is_clutter or one.is_verbatim)]
    blocks = [box for box in candidates if box.node.tag in _HOLDERS or box is boxes[0]]
    # Of equals, the innermost.
    main = _narrowed(_widened(max(reversed(blocks), key=lambda box: box.score)))
    if main.text <= main.links:
        return None
    skipped, inside = set(), [main]
    for box in inside:
        for before, child in zip([None, *box.children], box.children, strict=False):
            if child.is_clutter:
                skipped.add(child.node.mem_id)
            elif not _is_list_of_links(child):
                inside.append(child)
            elif not (before and _introduces_list(before)):
                skipped.add(child.node.mem_id)
    return main.node, skipped


def _boxes(top: LexborNode) -> list[_Box]:
    """Each comes after its parent."""
    boxes = [_Box(top, None)]
    for box in boxes:
        for node in box.node.iter():
            if node.is_element_node and is_shown(node):
                in_link = box.in_link or (node.tag == "a" and "href" in node.attributes)
                child = _Box(node, box, in_link, box.is_verbatim or _is_verbatim(node))
                box.children.append(child)
                boxes.append(child)
    return boxes


def _is_verbatim(node: LexborNode) -> bool:
    if node.tag == "table":
        first_row = node.css_first("tr")
        has_header = first_row is not None and sum(c.tag == "th" for c in first_row.iter()) > 1
        return has_header or any(child.tag == "thead" for child in node.iter())
    if node.tag == "dl" and len(terms := node.css("dt")) > 5:  # a glossary, unless it is a menu
        return not any(term.css_first("a[href]") is not None for term in terms)
    return node.tag == "pre"


def _add_up(boxes: list[_Box]) -> None:
    for box in reversed(boxes):
        own = " ".join(box.node.text(deep=False).split())
        size = len(own) + (0 if own.isascii() else 1.5 * len(_WIDE.findall(own)))
        box.loose = box.text = size
        box.loose_links = box.links = size * (box.in_link and not own.startswith("http"))
        box.score, box.has_verbatim = 0, box.is_verbatim
        for child in box.children:
            if child.is_clutter:
                box.score -= min(child.text / 5, _BLOCK_COST)
                continue
            box.text += child.text
            box.links += child.links
            box.loose += child.loose
            box.loose_links += child.loose_links
            box.score += child.score
            box.has_verbatim |= child.has_verbatim
        if box.loose and (box.node.tag in BLOCKS or box.parent is None):
            box.score += _score_of_block(box)
            box.loose = box.loose_links = 0


def _score_of_block(box: _Box) -> float:
    prose = box.loose - box.loose_links
    if box.is_verbatim or box.node.tag in _HEADINGS:
        return prose - box.loose_links * (not box.is_verbatim)
    if prose > box.loose_links:
        return prose - _BLOCK_COST * (box.node.tag not in ("p", "li", "td", "dt", "dd"))
    return prose - box.loose_links - _BLOCK_COST


def _is_clutter(box: _Box, page: _Box) -> bool:
    """By its tag or its name. A wrapper round the whole text may have such a name too."""
    node, attributes = box.node, box.node.attributes
    if box.is_verbatim and box.parent and box.parent.is_verbatim:
        return False
    names = _DESCRIBING.sub("", attributes.get("class") or "")
    if node.tag not in BLOCKS and node.tag not in _CLUTTER_TAGS:
        return (
            bool(names) and box.text < 40 and bool(re.search("headerlink|editsect|sr-only", names))
        )
    # The id of a section or a heading is its subject, such as "comments" in a manual.
    anchor = attributes.get("id") or ""
    is_subject = anchor.isupper() or _SECTION_WORDS.search(names or node.tag or "")
    if node.tag in _CONTAINERS and not is_subject:
        names += f" {anchor}"
    words = re.sub(r"[\W_\d]+|(?<=[a-z])(?=[A-Z][a-z])", " ", names).lower()
    share = (box.text - box.links) / max(page.text - page.links, 1)
    if box.links and box.text < _PARAGRAPH:  # on a page of links, a footer may be all the prose
        share = min(share, box.text / page.text)
    if _COMMENT_WORDS.search(words):
        return share < 0.98 and node.css_first(_MAIN) is None
    is_marked = node.tag in _CLUTTER_TAGS or attributes.get("role") in _CLUTTER_ROLES
    if not (is_marked or _CLUTTER_WORDS.search(words)) or share > (0.8 if is_marked else 0.4):
        return False
    if box.has_verbatim and node.css_first("pre") is not None:
        return False
    return share < 0.15 or node.css_first(_MAIN) is None


def _widened(box: _Box) -> _Box:
    """Takes in the rest of a text whose links, such as its contents, have kept its score down."""
    widest = box
    while (parent := box.parent) and parent.node.tag != "html":
        others = [one for one in parent.children if one is not box and not one.is_clutter]
        if any(_is_part_of_text(one, box) or _is_lead(one) for one in others):
            widest = parent
        elif sum(one.text for one in others) > _PARAGRAPH:
            break
        box = parent
    return widest


def _narrowed(box: _Box) -> _Box:
    """Goes down to a child that has nearly all the score, unless more of the text is beside it."""
    while children := [one for one in box.children if not one.is_clutter]:
        best = max(children, key=lambda one: one.score)
        if best.score < _NEARLY_ALL * box.score or best.is_verbatim:
            break
        if any(_is_part_of_text(one, best) or _is_lead(one) for one in children if one is not best):
            break
        if len(box.node.text(deep=False).strip()) > 40 or best.node.tag in _PARTS:
            break
        box = best
    return box


def _is_part_of_text(box: _Box, main: _Box) -> bool:
    name = box.node.attributes.get("class")
    is_alike = box.node.tag == main.node.tag and name == main.node.attributes.get("class")
    is_section = box.node.tag == "section" or bool(name and _SECTION_WORDS.search(name))
    is_more = is_section or (bool(name) and box.score > _PARAGRAPH and box.links < box.text / 5)
    is_text = box.has_verbatim or box.node.tag == "p"
    is_alike |= is_section and main.has_verbatim  # as the parts of a reference page are
    return (is_text and box.score > 0) or (is_alike and is_more and box.text > 2 * box.links)


def _is_lead(box: _Box) -> bool:
    """Whether it is the summary above a text, or the header that holds that."""
    if not 60 < box.text < 1000 or box.links > box.text / 5:
        return False
    return bool(_LEAD.search(box.node.attributes.get("class") or "")) or any(
        map(_is_lead, box.children)
    )


def _introduces_list(box: _Box) -> bool:
    """A sentence that ends in a colon makes the links after it part of the text."""
    is_sentence = box.node.tag == "p" and box.text > _LONGEST_LABEL and not box.is_clutter
    return is_sentence and box.node.text().rstrip().endswith((":", "："))


def _is_list_of_links(box: _Box) -> bool:
    if box.has_verbatim or not box.links or box.node.tag not in BLOCKS:
        return False
    if box.text < 60 and re.search("打印.*关闭|字[号体].*大.*小", box.node.text(), re.DOTALL):
        return True
    if (
        box.text < _PARAGRAPH
        and box.links > 0.4 * box.text
        and _STEP.match(box.node.text().strip())
    ):
        return True
    return box.node.tag in _CONTAINERS and box.links > 0.6 * box.text
