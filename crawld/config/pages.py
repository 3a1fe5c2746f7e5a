"""The tables that say what to fetch and what to take from it."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import GetCoreSchemaHandler, GetJsonSchemaHandler
from pydantic_core import CoreSchema, core_schema

from crawld.config.fetching import FormValue, HeaderName, HeaderValue, Method, UrlPattern
from crawld.config.table import REQUIRED, JsonSchema, Many, Parsed, Shorthand, Table, key
from crawld.config.values import (
    TEXT,
    Css,
    DateFormat,
    Flag,
    Integer,
    JmesPath,
    Json,
    JsonBody,
    Line,
    Locale,
    Positive,
    Reference,
    Regex,
    Replacement,
    Revisit,
    Status,
    Template,
    Timezone,
    XPath,
)

FieldType: TypeAlias = Literal[
    "str", "int", "float", "bool", "url", "date", "html", "text", "markdown", "file"
]


def _expression(text: str) -> str:
    from crawld.selector.expression import Expression

    return Expression(text).text


def _column(value: object) -> str | int:
    if (isinstance(value, str) and value.strip()) or (type(value) is int and value >= 1):
        return value
    raise ValueError("must be a heading, in quotes, or a number from 1 up")


Expr: TypeAlias = Annotated[str, Parsed(_expression, TEXT)]
Column: TypeAlias = Annotated[
    str | int, Parsed(_column, {"type": ["string", "integer"], "minimum": 1})
]


class RequestOptions(Table):
    """How a URL is requested."""

    terse = True

    kind: Line | None = key(None, "The kind of the page that is fetched")
    method: Method | None = key(None, "The HTTP method: POST if there is a body, else GET")
    post_form: dict[str, FormValue] | None = key(
        None, "A form to send as the body; a list repeats its name, and a value may be a secret"
    )
    post_json: JsonBody = key(None, "A value to send as a JSON body; a member may be a secret")
    headers: dict[HeaderName, HeaderValue] = key({}, "Headers for these requests alone")


class Start(RequestOptions):
    """A request that every run begins with."""

    url: UrlPattern = key(REQUIRED, "The URL; it may hold {1..50} and {today-7d:%Y-%m-%d}")
    dont_filter: Flag = key(False, "Fetch it even if the run has already seen the same request")


class Rows(Table):
    """Selects the rows of a page."""

    terse = True

    css: Css | None = key(None, "A CSS selector")
    xpath: XPath | None = key(None, "An XPath expression")
    table: Css | None = key(None, "The CSS selector of a table, whose body rows are taken")
    csv: Flag = key(False, "The body is CSV, with headings in its first line")
    data: Many[Line] = key([], "The schema.org objects of this type")
    json_: JmesPath | None = key(None, "A JMESPath expression that gives a list", alias="json")
    then: Annotated["Rows", Shorthand("css")] | None = key(
        None, "Takes each match as a document, and selects the rows in that"
    )

    @property
    def last(self) -> "Rows":
        """The rule that selects the rows in the end."""
        return self.then.last if self.then else self


Each: TypeAlias = Annotated[Rows, Shorthand("css")]


class ValueRule(Table):
    """Where a value comes from, and the steps that it passes through."""

    terse = True

    css: Many[Css] = key([], "CSS selectors, tried in order")
    xpath: Many[XPath] = key([], "XPath expressions, tried in order")
    data: Many[Line] = key([], "The schema.org objects of this type, from JSON-LD or microdata")
    article: Literal["body", "title", "author", "date"] | None = key(
        None, "A part of the page's main text, found with no selector"
    )
    column: Column | None = key(None, "In a table's row: the cell with this heading or number")
    header: HeaderName | None = key(None, "The name of a response header")
    value: Json = key(None, "A constant")
    from_: Literal["url", "page", "parent"] | None = key(
        None, "The page's URL as the source, or where to look in place of the row", alias="from"
    )
    re: Regex | None = key(None, "A regex: keeps group 1, or else the whole match")
    json_: JmesPath | None = key(None, "JMESPath over the value, or else the body", alias="json")
    replace: Replacement | None = key(None, "[old, new]: replaces plain text")
    template: Template | None = key(None, "Text in which {} is the value and {name} a field")
    call: Reference | None = key(None, '"module:function": takes the value and returns another')
    type: FieldType | None = key(None, "What the value is converted to")
    format: DateFormat | None = key(None, 'For dates: a strptime format, such as "%d.%m.%Y"')
    locale: Locale | None = key(None, 'For dates and numbers: a locale, such as "zh" or "en-GB"')
    timezone: Timezone | None = key(None, "For dates: the zone of a time that names none")
    expr: Expr | None = key(None, "An expression over value and the earlier fields")

    @property
    def has_source(self) -> bool:
        """Without one, its steps start from the row itself."""
        named = self.css or self.xpath or self.data or self.article or self.column or self.header
        return bool(named or self.from_ == "url" or self.value is not None)


class _FieldSpellings:
    """Annotates a field: a selector, a list of selectors, a table, or a list of alternatives.

    Alternatives become the last of them, which has the keys of the field as a whole, such as
    `required`. So a field is a FieldRule however it is written.
    """

    def __get_pydantic_core_schema__(self, source: Any, build: GetCoreSchemaHandler) -> CoreSchema:
        one = build(source)
        writer = core_schema.wrap_serializer_function_ser_schema(self._write, schema=one)
        return core_schema.no_info_wrap_validator_function(self._read, one, serialization=writer)

    def __get_pydantic_json_schema__(
        self, schema: CoreSchema, describe: GetJsonSchemaHandler
    ) -> JsonSchema:
        one = [TEXT, describe(schema)]
        return {"anyOf": [*one, {"type": "array", "items": {"anyOf": one}, "minItems": 1}]}

    def _read(self, value: Any, read: core_schema.ValidatorFunctionWrapHandler) -> Any:
        if not isinstance(value, list) or not value:
            return read({"css": value} if isinstance(value, str) else value)
        if not any(isinstance(member, dict) for member in value):
            return read({"css": value})
        *earlier, last = (
            read({"css": member} if isinstance(member, str) else member, index)
            for index, member in enumerate(value)
        )
        last._earlier = tuple(earlier)
        return last

    def _write(self, rule: "FieldRule", write: core_schema.SerializerFunctionWrapHandler) -> Any:
        return list(map(write, rule.alternatives)) if rule._earlier else write(rule)


class FieldRule(ValueRule):
    """One field of an item."""

    then: Annotated["FieldRule", _FieldSpellings()] | None = key(
        None, "Takes the value as a document, and reads that with another source and steps"
    )
    many: Flag = key(False, "Give a list of all matches, not the first")
    join: str | None = key(None, "Join all matches with this text")
    default: Json = key(None, "The value when nothing matches")
    required: Flag = key(False, "Without a value, drop the item and list its page as failed")
    keep: Flag = key(True, "false leaves it out of the item; later fields and where still see it")
    compare: Flag = key(True, "false: a difference in this field alone is no change")
    each: Each | None = key(None, "Rows: gives a list, or with name a table by label")
    name: Annotated[ValueRule, Shorthand("css")] | None = key(None, "With each: a row's label")
    where: Expr | None = key(None, "With each: keeps the rows for which this is true")
    fields: dict[Line, Annotated["FieldRule", _FieldSpellings()]] = key(
        {}, "Gives an object with these fields; with each, a list of them"
    )

    _earlier: tuple["FieldRule", ...] = ()

    @property
    def alternatives(self) -> list["FieldRule"]:
        """In the order in which they are tried, so this rule comes last."""
        return [*self._earlier, self]

    def walk(self) -> Iterator["FieldRule"]:
        """Its alternatives, and every rule inside them."""
        for rule in self.alternatives:
            yield rule
            for inner in filter(None, (rule.then, *rule.fields.values())):
                yield from inner.walk()


Field: TypeAlias = Annotated[FieldRule, _FieldSpellings()]
Fields: TypeAlias = dict[Line, Field]


class FollowRule(RequestOptions, ValueRule):
    """Links to follow. With no source, every link of the page."""

    then: Field | None = key(None, "Takes the value as a document, and finds the links in that")
    allow: Many[Regex] = key([], "Regexes, one of which the absolute URL must hold")
    deny: Many[Regex] = key([], "Regexes, none of which the absolute URL may hold")
    where: Expr | None = key(None, "Keeps the links for which this is true")
    limit: Positive | None = key(None, "Takes only the first so many links of a page")
    priority: Integer = key(0, "Requests with a higher number are fetched first")
    each: Each | None = key(None, "Rows, in each of which the rule is applied")
    carry: Fields = key({}, "Fields of the row or page, added to the next page's item")
    submit: Css | None = key(None, "The selector of a form to send, with its hidden inputs")


class Paginate(Table):
    """Counts a page number up, until a page has no rows and no new links."""

    param: Line | None = key(None, "The query or body parameter")
    re: Regex | None = key(None, "A regex whose group 1 is the number in the URL")
    template: Template | None = key(None, "The URL of the further pages, with {} for the number")
    start: Integer = key(1, "The number of the first page")
    step: Integer = key(1, "What is added for each further page")


class Action(Table):
    """Something that the browser does on a page before it is read."""

    terse = True

    scroll: Positive | None = key(None, "Scroll to the end, at most so many times")
    click: Css | None = key(None, "A CSS selector to click")
    times: Positive = key(1, "With click: at most so many times")
    wait_for: Css | None = key(None, "A CSS selector to wait for")


class Page(Table):
    """A kind of page."""

    match: Regex | None = key(None, "A regex that gives this kind to sitemap and start_file URLs")
    revisit: Revisit | None = key(None, "When a page that is done is fetched again")
    accept_status: Many[Status] = key([], "Statuses besides 2xx that reach extraction")
    render: Flag = key(False, "Load the page in a browser")
    wait_for: Css | None = key(None, "With render: a CSS selector to wait for")
    actions: Many[Action] = key([], "With render: what to scroll, click and wait for, in order")
    each: Each | None = key(None, "Rows: each gives one item, with fields relative to it")
    follow: Many[Annotated[FollowRule, Shorthand("css")]] = key([], "Rules for links to follow")
    paginate: Annotated[Paginate, Shorthand("param")] | None = key(None, "A number to count up")
    fields: Fields = key({}, "The fields of the item; with none, the kind gives no item")
    all_fields: Flag = key(False, "The row's own keys or columns are fields too")
    where: Expr | None = key(None, "Keeps the items for which this is true")
    key: Many[Line] = key([], "The fields that identify an item across runs; else its URL")

    @property
    def has_items(self) -> bool:
        return bool(self.fields or self.all_fields)

    @property
    def item_fields(self) -> dict[str, FieldRule]:
        """The declared fields that its items have."""
        return {name: rule for name, rule in self.fields.items() if rule.keep}
