"""What the practice site has to show. It is the same on every run."""

from dataclasses import dataclass
from itertools import product

_MOODS = ("Quiet", "Crooked", "Last", "Hidden", "Patient", "Northern")
_PLACES = (
    *("Harbour", "Orchard", "Lighthouse", "Market", "Bridge"),
    *("Library", "Garden", "Station", "Island", "Mill"),
)
_GENRES = ("mystery", "travel", "history", "poetry")


@dataclass(frozen=True)
class Book:
    """A book of the shop."""

    number: int
    title: str
    pence: int
    stock: int
    tags: tuple[str, ...]

    @property
    def path(self) -> str:
        return f"/shop/book/{self.number}"

    @property
    def price(self) -> str:
        return f"£{self.pence / 100:,.2f}"


@dataclass(frozen=True)
class Story:
    """An article of the news section."""

    headline: str
    day: int  # of January 2026
    text: str


BOOKS = [
    Book(
        number,
        f"The {mood} {place}",
        pence=500 + number * 737 % 4000,
        stock=number * 3 % 8,
        tags=(_GENRES[number % 4], "paperback" if number % 3 else "hardback"),
    )
    for number, (place, mood) in enumerate(product(_PLACES, _MOODS), 1)
]

STORIES = [
    Story("河畔图书馆延长开放时间", 5, "自本周起，阅览室每晚开放至十点。"),
    Story("老石桥修缮完工", 9, "工程历时八个月，桥面保留了原有的青石板。"),
    Story("冬季集市周六开张", 12, "六十个摊位将出售茶叶、糕点和旧书。"),
    Story("灯塔迎来百岁生日", 18, "当天可免费登塔，每次限二十人。"),
    Story("果园试种新品种柑橘", 23, "第一批果实预计明年秋天上市。"),
]
