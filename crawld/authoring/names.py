"""What the names in markup say: whether they will outlast a redesign, and what they are about."""

import re
from functools import lru_cache

# What it costs to rely on a name. The selector with the lowest sum is the one that is written.
MEANINGFUL, LOOKS, GENERATED = 1.0, 4.0, 6.0

_LOOKS = re.compile(
    r"""(?x) -?[mp][trblxyse]?-?\d.* | (?:col|span|grid|gap|[wh]|z|fs|fw|f|order|offset)[-_]?\d.*
    | (?:col|text|font|bg|border|flex|align|justify|items|float|pull|d|is|has|rounded|shadow
        |[wh]|[mp][trblxy]?|min|max|space|leading|tracking|gap|grid|overflow|ng|v)-.*
    | row | col | flex | grid | block | inline | relative | absolute | container | wrap(?:per)?
    | inner | outer | clear(?:fix)? | cf | f[lr] | left | right | center | bold | small | large
    | red | green | blue | gr[ae]y | rounded | shadow | border | truncate | nowrap | pre
    | notranslate | docutils | .*[:\[/].*"""
)
# These differ from one row to the next.
_STATE = re.compile(
    r"(?i)(?:.*[-_])?(?:odd|even|first|last|active|selected|current|alt|hover|open|on)(?:[-_]?row)?"
    r"|dark|light|striped?|zebra|(?:row|alt|line|bg)[-_]?(?:[012ab]|odd|even|color)"
)
_GENERATED = re.compile(r"(?:css|sc|jsx|svelte|emotion|jss|astro)-.*|_.*|.*\d{3}.*")
_MODULE = re.compile(r"(.*[A-Za-z]{3}(?:__+|--|[_-]))([\w-]{5,10})")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\d_A-Za-z]+")
_FILLER = frozenset(
    {"a", "the", "of", "css", "data", "div", "span", "td", "th", "dt", "dd", "li", "tr", "p"}
    | {"attr", "text", "contains", "nth", "child", "type", "class", "value", "content", "js"}
)
_SYNONYMS = {
    word: group[0]
    for group in map(
        str.split,
        (
            "title name headline heading 标题 標題 名称 名稱 书名 品名 题目 タイトル название",
            "price cost amount 价格 價格 售价 售價 现价 价钱 单价 価格 цена preis prix precio",
            "author by byline writer 作者 著者 автор",
            "date published time 日期 时间 時間 发布时间 日付 дата",
            "description desc summary 简介 描述 摘要 介绍",
            "stock availability 库存 庫存 在庫",
            "image img photo cover 图片 封面",
            "link url href 链接",
            "sku code 编号 货号",
        ),
    )
    for word in group
}
# Beside "price" or "date", these make it another price or date than the one that was meant.
_QUALIFIER = re.compile(
    r"""(?ix) \b(?: old | was | before | prev(?:ious)? | orig(?:inal)? | former | regular | rrp
        | msrp | compare | strike\w* | through | member | vip | shipping | delivery | related
        | recommended | similar | lowest | highest | (?:list|market|retail|low|high)\ price
        | deposit | updated | modified | yesterday | стар(?:ая|ый) )\b
    | 原价 | 原價 | 定价 | 定價 | 市场价 | 市場價 | 划线 | 会员 | 會員 | 运费 | 運費 | 参考价
    | 押金 | 更新 | 昨 | 上[月周次期]"""
)


def class_cost(name: str) -> float:
    if is_generated(name):
        return GENERATED
    return LOOKS if _LOOKS.fullmatch(name) or is_state(name) else MEANINGFUL


def is_state(name: str) -> bool:
    return bool(_STATE.fullmatch(name))


@lru_cache(maxsize=4096)
def is_generated(name: str) -> bool:
    """Whether a build tool or a database made it up, like `css-1x9f2k` or `post-4711`."""
    if _GENERATED.fullmatch(name):
        return True
    return name.isascii() and any(map(_is_hash, re.split(r"[-_]+", name)))


def _is_hash(part: str) -> bool:
    if len(part) < 4:
        return False
    mixes_digits = re.search(r"\d[A-Za-z]", part) or re.fullmatch(r"[A-Za-z]{1,2}\d+", part)
    return bool(mixes_digits) or len(re.findall(r"[A-Z][a-z]?(?![a-z])", part[1:])) >= 2


def lasting_part(name: str) -> str | None:
    """What stays of a name like `Card_price__x8Zk2` when the site is built again."""
    found = _MODULE.fullmatch(name)
    return found[1] if found and is_generated(name) and not is_generated(found[1]) else None


def words(text: str) -> frozenset[str]:
    """The words of a name or a label, with one spelling for the commonest synonyms."""
    found = (word.lower() for word in _WORD.findall(text))
    return frozenset(_SYNONYMS.get(word, word) for word in found if word not in _FILLER)


def qualifiers(text: str) -> frozenset[str]:
    """Such as "old" in `price-old`."""
    return frozenset(_QUALIFIER.findall(" ".join(_WORD.findall(text)).lower()))


def lasting_words(text: str) -> frozenset[str]:
    """Without those of generated names, and of names for looks."""
    kept = (lasting_part(one) or one * (class_cost(one) == MEANINGFUL) for one in text.split())
    return words(" ".join(kept))
