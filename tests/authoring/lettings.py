"""A letting agency, and redesigns of it that are drawn from a seed.

It is a second site beside the shop, with other markup and with decoys that often equal the value:
a deposit that is one month's rent, and a date of last update that is the date of posting.
"""

import json
import random
from datetime import date, timedelta

LAYOUTS = ("bem", "utility", "terms", "cells", "state", "microdata", "swapped")
DECOYS = ("deposit", "updated", "similar", "former", "weekly", "owner")
FIELDS = ("name", "rent", "area", "posted", "agent", "photo", "tags")

_NAMES = ("rent", "area", "posted", "agent", "deposit", "updated", "former", "weekly", "owner")
_LABELS = {
    "en": "Rent,Size,Listed,Agent,Deposit,Updated,Last month,Per week,Owner",
    "zh": "月租,面积,发布,经纪人,押金,更新,上月租金,周租,房东",
    "ru": "Аренда,Площадь,Размещено,Агент,Залог,Обновлено,Старая цена,В неделю,Владелец",
}
_WORDS = {
    "en": "Oak Mill Canal Bridge Abbey Park Quay Hill Market Castle",
    "zh": "朝阳 望京 静安 西湖 天河 南山 锦江 鼓楼 滨江 和平",
    "ru": "Арбат Сокол Невский Лесная Речной Садовая Южная Полянка Динамо Охта",
}

JOB = """\
[pages.list]
each = "div.offer"
follow = [{ css = ".paging .fwd" }, { css = "div.offer h2 a", kind = "flat" }]
fields = { name = "h2", rent = { css = ".rent", type = "int" } }

[pages.flat.fields]
name = "#head"
rent = { css = "#facts .rent", type = "int" }
area = { css = "#facts .area", type = "int" }
posted = { css = "#facts .posted", type = "date" }
agent = "#facts .agent"
photo = { css = "img.photo", type = "url" }
tags = { css = ".tags a", many = true }
"""


class Agency:
    """The site before its redesign, or after it."""

    def __init__(self, seed, *, redesigned):
        draw = random.Random(f"lettings {seed}")
        self.language = draw.choice(list(_LABELS))
        self._labels = dict(zip(_NAMES, _LABELS[self.language].split(","), strict=True))
        self.flats = [self._flat(draw, number) for number in range(100, 119)]
        self._decoys = {one for one in ("deposit", "updated") if draw.random() < 0.4}
        self.layout, self.removed, self._order = "first", None, list(_NAMES)
        if not redesigned:
            del self.flats[0]
            return
        self.layout = draw.choice(LAYOUTS)
        self._decoys |= set(draw.sample(DECOYS, draw.randint(0, 3)))
        self.removed = draw.choice([None, None, draw.choice(FIELDS[1:])])
        draw.shuffle(self._order)
        for flat in draw.sample(self.flats, draw.choice([0, 2, 4, 6])):
            flat["rent"] += draw.choice([-150, -50, 75, 200])

    def _flat(self, draw, number):
        words, rent = _WORDS[self.language].split(), draw.randrange(800, 9000, 25)
        posted = date(2026, 1, 1) + timedelta(draw.randrange(300))
        agent = " ".join(draw.sample(words, 2))
        return {
            "number": number,
            "name": f"{' '.join(draw.sample(words, 2))} {draw.randint(1, 99)}-{number % 100}",
            "rent": rent,
            "area": draw.randint(18, 160),
            "posted": str(posted),
            "agent": agent if number % 6 else None,
            "photo": f"/img/{draw.getrandbits(32):x}.jpg",
            "tags": draw.sample(words, draw.randint(1, 3)),
            "deposit": rent * draw.choice([1, 1, 1, 2]),
            "updated": str(posted + timedelta(draw.choice([0, 0, 0, 9]))),
            "former": rent,
            "weekly": rent * 12 // 52,
            "owner": agent if number % 3 == 0 else " ".join(draw.sample(words, 2)),
        }

    def _shown(self, flat, name):
        value = flat[name]
        if name in ("posted", "updated"):
            day = date.fromisoformat(value)
            forms = {"en": f"{day:%d %b %Y}", "zh": f"{day.year}年{day.month}月{day.day}日"}
            return forms.get(self.language, f"{day:%Y.%m.%d}")
        if name in ("agent", "owner"):
            return value
        if name == "area":
            return f"{value} m²"
        forms = {"en": f"£{value:,}", "zh": f"{value}元"}
        return forms.get(self.language, f"{value:,} ₽".replace(",", "\xa0"))

    def _present(self, flat, among=_NAMES):
        wanted = {*FIELDS, *self._decoys} & set(among) - {self.removed}
        return [name for name in self._order if name in wanted and flat[name] is not None]

    def _facts(self, flat, among=_NAMES):
        line, around = {
            "first": ("<p>{label}: <b class={name}>{value}</b></p>", "{}"),
            "swapped": ("<p>{label}: <b class={other}>{value}</b></p>", "{}"),
            "bem": ("<span class='fact fact--{name}'>{value}</span> ", "<p class=fact-list>{}</p>"),
            "utility": ("<div class='flex gap-2'><span class=text-sm>{label}</span>"
                        "<span class=font-bold>{value}</span></div>", "<div class=grid>{}</div>"),
            "terms": ("<dt>{label}</dt><dd>{value}</dd>", "<dl>{}</dl>"),
            "cells": ("<tr><td>{label}</td><td>{value}</td></tr>", "<table>{}</table>"),
            "microdata": ("<li>{label}: <span itemprop={name}>{value}</span>", "<ul>{}</ul>"),
            "state": ("<li>{label}: {value}", "<ul>{}</ul>"),
        }[self.layout]  # fmt: skip
        others = {"rent": "area", "area": "rent", "posted": "agent", "agent": "posted"}
        lines = (
            line.format(name=n, other=others.get(n, n), label=self._labels[n], value=value)
            for n in self._present(flat, among)
            for value in [self._shown(flat, n)]
        )
        return around.format("".join(lines))

    def _card(self, flat):
        link = f"<a href=/flat/{flat['number']}>{flat['name']}</a>"
        facts = self._facts(flat, ("rent", "area", "former", "weekly"))
        if self.layout in ("first", "swapped"):
            return f"<div class=offer><h2>{link}</h2>{facts}</div>"
        return f"<section class='p-4 shadow'><header><h4>{link}</h4></header>{facts}</section>"

    def flat_page(self, flat):
        is_first = self.layout in ("first", "swapped")
        photo = f"<img class={'photo' if is_first else 'w-full'} src={flat['photo']}>"
        tags = "".join(f"<a href=/tag>{tag}</a>" for tag in flat["tags"])
        tags = f"<p class={'tags' if is_first else 'chips'}>{tags}</p>"
        body = f"<h1{' id=head' * is_first}>{flat['name']}</h1>"
        body += photo * (self.removed != "photo") + tags * (self.removed != "tags")
        if self.layout == "state":
            state = {name: flat[name] for name in ["name", *self._present(flat)]}
            body += f"<script>window.__STATE__ = {json.dumps({'flat': state})}</script>"
        else:
            body += f"<div{' id=facts' * is_first}>{self._facts(flat)}</div>"
        if "similar" in self._decoys:  # before the flat's own facts, and not marked as an aside
            others = random.Random(flat["number"]).sample(self.flats, 2)
            cards = "".join(self._card(one) for one in others if one is not flat)
            body = f"<div class=strip>{cards}</div><div class=detail>{body}</div>"
        return f"<title>{flat['name']}</title><a href=/><img src=/logo.png></a>{body}"

    def on_page(self, number):
        return self.flats[7 * (number - 1) : 7 * number]

    def list_page(self, number):
        word = {"en": "Next", "zh": "下一页", "ru": "Далее"}[self.language]
        pager = f"<a href=/list/{number - 1}>&lt;</a>" * (number > 1)
        if self.on_page(number + 1):
            pager += (
                f"<a{' class=fwd' * (self.layout == 'first')} href=/list/{number + 1}>{word}</a>"
            )
        cards = "".join(map(self._card, self.on_page(number)))
        return f"<a href=/>Home</a><div>{cards}</div><div class=paging>{pager}</div>"

    def pages(self):
        lists = {f"/list/{number}": self.list_page(number) for number in (1, 2, 3)}
        return lists | {f"/flat/{flat['number']}": self.flat_page(flat) for flat in self.flats}
