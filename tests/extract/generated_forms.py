"""Random forms, for comparing with a browser. The form to be sent has the id "f"."""

from html import escape

TEXTS = [
    *("", "a", "b c", " pad ", "x&y=z", "1+1%", "~*'()!", 'say "hi"', "<input name=q>", "</form>"),
    *("one\ntwo", "one\r\ntwo\r", "\n\nlead", "tab\t", "no\xa0break", "zero\u200bwidth"),
    *("中文", "表示", "한글", "Привет", "שלום", "12 مرحبا", "ß", "😀"),
]
NAMES = ["a", "b", "c", "r", "r", "list[]", "名", "a b", 'q"', "x\ny", "", "_charset_", "_CHARSET_"]
NUMBERS = ["0", "7", "-3", "2.5", ".5", "5.", "+4", "1,000", " 8", "007", "0.25", "150", "x"]
VALUES = {
    "number": [*NUMBERS, "1e2", "1e999", "-0", "１２"],
    "range": NUMBERS,
    "color": ["#A0B1C2", "#abc", "#abcd", "#11223344", " #a0b1c2 ", "#12", "a0b1c2", "nonsense"],
    "date": ["2024-02-29", "2023-02-29", "2024-2-9", "0000-01-01", "12024-12-31", "09/02/2024"],
    "month": ["2024-02", "2024-13", "2024-02-01", "24-02"],
    "week": ["2020-W53", "2021-W53", "2024-W01", "2024-W00", "2024-w05"],
    "time": ["09:30", "9:30", "24:00", "09:30:00", "09:30:15.250", "09:30:60", "09:30:"],
    "datetime-local": [
        *("2024-02-09T09:30", "2024-02-09 09:30:00", "2024-02-09T09:30:15.500", "2024-02-09"),
        *("2024-02-09T09:30:00.000", "2024-02-30T09:30", "2024-02-09T09:30Z"),
    ],
    "email": [" a@shop.test ", "a@shop.test , b@shop.test", "a\n@shop.test", "x"],
    "url": [" /a b ", "/a\n/b", "x"],
}
TYPES = [
    *VALUES,
    *("text", "search", "tel", "password", "file", "reset", "button", "datetime", " hidden", ""),
    *["hidden", "HIDDEN", "checkbox", "radio", "Radio", "submit"] * 2,
    "image",
]
WRAPPERS = [
    ("<div>", "</div>"),
    ("<p>", ""),
    ("<div dir=rtl>", "</div>"),
    ("<label hidden>", "</label>"),
    ("<fieldset>", "</fieldset>"),
    ("<fieldset disabled>", "</fieldset>"),
    ("<fieldset disabled><legend>", "</legend><input name=fenced></fieldset>"),
    ("<fieldset disabled><legend></legend><legend>", "</legend></fieldset>"),
    ("<fieldset disabled><div><legend>", "</legend></div></fieldset>"),
    ("<table><tr><td>", "</td></tr></table>"),
    ("<table>", "</table>"),
    ("<noscript>", "</noscript>"),
    ("<template>", "</template>"),
    ("<datalist>", "</datalist>"),
    ("<svg><foreignObject>", "</foreignObject></svg>"),
    ("<!--", "-->"),
    ("<script type=text/template>", "</script>"),
]
STRAYS = ["</div>", "</form>", "</FORM >", "<form id=g>", "<form>", "</table>", "<tr><td>", "<div>"]
# What comes before the start tag, after it, before the end tag, and after that.
LAYOUTS = [
    ("", "", "", ""),
    ("<div>", "", "", "</div>"),
    ("<div>", "<input name=first></div><div>", "", "</div>"),
    ("<table>", "<tr><td>", "</td></tr>", "</table>"),
    ("<table><tr>", "<td>", "</td>", "</tr></table>"),
    ("<table><tr><td>", "</td><td>", "", "</td></tr></table>"),
    ("<table><form id=g><tr><td><input name=g></tr></form>", "<tr><td>", "</tr>", "<tr><td>"),
    ("<center><table>", "<tr><td>", "</table>", "</center>"),
    ("", "<div>", "", "<input name=late></div>"),
]


def page(random, form_attributes="", button_attributes=lambda: ""):
    maker = _Maker(random, button_attributes)
    before, opening, closing, after = random.choice(LAYOUTS)
    return (
        f"<!doctype html><body>{maker.controls(0, 2, strays=False)}{before}"
        f"<form id=f novalidate {form_attributes}>{opening}{maker.controls(2, 8)}{closing}</form>"
        f"{after}{maker.controls(0, 3)}"
    )


def attribute(random, chance, name, values=None):
    if random.random() >= chance:
        return ""
    if values is None:
        return f" {name}"
    return f' {name}="{escape(random.choice(values))}"'.replace("\r", "&#13;")


class _Maker:
    """Writes the controls of one page."""

    def __init__(self, random, button_attributes):
        self.random = random
        self.button_attributes = button_attributes

    def maybe(self, *arguments):
        return attribute(self.random, *arguments)

    def controls(self, least, most, depth=0, strays=True):
        count = self.random.randint(least, most)
        return "".join(self.part(depth, strays) for _ in range(count))

    def part(self, depth, strays):
        random = self.random
        if depth < 2 and random.random() < 0.2:
            start, end = random.choice(WRAPPERS)
            return start + self.controls(1, 3, depth + 1, strays) + end
        if strays and random.random() < 0.08:
            return random.choice(STRAYS)
        makers = [self.input, self.radio, self.select, self.textarea, self.button]
        return random.choices(makers, [8, 2, 3, 1, 1])[0]()

    def common(self, has_direction=True):
        return (
            self.maybe(0.95, "name", NAMES)
            + self.maybe(0.08, "disabled")
            + self.maybe(0.15, "form", ["f", "f", "g", "", "absent"])
            + self.maybe(0.1 * has_direction, "dirname", ["d"])
            + self.maybe(0.1, "dir", ["rtl", "ltr", "auto", "RTL", "up"])
        )

    def input(self):
        kind = self.random.choice(TYPES)
        extra = self.maybe(0.8, "value", VALUES.get(kind, TEXTS)) + self.maybe(0.2, "multiple")
        if kind == "range":
            extra += self.maybe(0.5, "min", NUMBERS) + self.maybe(0.5, "max", NUMBERS)
            extra += self.maybe(0.5, "step", [*NUMBERS, "any"])
        if kind in ("submit", "image"):
            extra += self.button_attributes()
        # Chromium sends the `dirname` of a submit input even if it is not pressed.
        common = self.common(has_direction=kind != "submit")
        return f'<input type="{kind}"{common}{extra}{self.maybe(0.6, "checked")}>'

    def radio(self):
        state = self.maybe(0.7, "checked") + self.maybe(0.1, "disabled")
        return f"<input type=radio name=r value={self.random.randrange(100)}{state}>"

    def select(self):
        shape = self.maybe(0.25, "multiple") + self.maybe(0.25, "size", ["0", "1", "3", "x", "2x"])
        options = "".join(self.option() for _ in range(self.random.randint(0, 4)))
        return f"<select{self.common()}{shape}>{options}</select>"

    def option(self):
        group = self.random.choice([""] * 6 + ["<optgroup>", "<optgroup disabled>", "</optgroup>"])
        state = self.maybe(0.3, "selected") + self.maybe(0.2, "disabled")
        state += self.maybe(0.1, "hidden") + self.maybe(0.1, "label", ["L"])
        text = escape(self.random.choice(TEXTS)) + self.random.choice(["", "", " <b>new</b>"])
        return f"{group}<option{state}{self.maybe(0.5, 'value', TEXTS)}>{text}"

    def textarea(self):
        return f"<textarea{self.common()}>{self.random.choice(TEXTS)}</textarea>"

    def button(self):
        kind = self.maybe(0.5, "type", ["submit", "button", "reset", "odd"])
        extra = self.maybe(0.7, "value", TEXTS) + self.button_attributes()
        return f"<button{self.common()}{kind}{extra}>Go</button>"
