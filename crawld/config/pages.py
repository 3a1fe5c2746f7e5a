"""The tables that say what to fetch and what to take from it."""

from typing import Annotated, Literal, TypeAlias

from crawld.config.fetching import FormValue, HeaderName, HeaderValue, Method, UrlPattern
from crawld.config.table import REQUIRED, Many, Shorthand, Table, key
from crawld.config.values import (
    Css,
    DateFormat,
    Flag,
    Integer,
    JmesPath,
    Json,
    JsonBody,
    Line,
    Locale,
    Reference,
    Regex,
    Replacement,
    Revisit,
    Status,
    Template,
    XPath,
)

FieldType: TypeAlias = Literal["str", "int", "float", "bool", "url", "date", "html", "file"]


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
    json_: JmesPath | None = key(None, "A JMESPath expression that gives a list", alias="json")


Each: TypeAlias = Annotated[Rows, Shorthand("css")]


class ValueRule(Table):
    """Where a value comes from, and the steps that it passes through."""

    terse = True

    css: Many[Css] = key([], "CSS selectors, tried in order")
    xpath: Many[XPath] = key([], "XPath expressions, tried in order")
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


class FieldRule(ValueRule):
    """One field of an item."""

    many: Flag = key(False, "Give a list of all matches, not the first")
    join: str | None = key(None, "Join all matches with this text")
    default: Json = key(None, "The value when nothing matches")
    required: Flag = key(False, "Without a value, drop the item and list its page as failed")
    each: Each | None = key(None, "Rows: gives a list, or with name a table by label")
    name: Annotated[ValueRule, Shorthand("css")] | None = key(None, "With each: a row's label")


Fields: TypeAlias = dict[Line, Annotated[FieldRule, Shorthand("css", takes_list=True)]]


class FollowRule(RequestOptions, ValueRule):
    """Links to follow. With no source, every link of the page."""

    allow: Many[Regex] = key([], "Regexes, one of which the absolute URL must hold")
    deny: Many[Regex] = key([], "Regexes, none of which the absolute URL may hold")
    priority: Integer = key(0, "Requests with a higher number are fetched first")
    each: Each | None = key(None, "Rows, in each of which the rule is applied")
    carry: Fields = key({}, "Fields of the row or page, added to the next page's item")
    submit: Css | None = key(None, "The selector of a form to send, with its hidden inputs")


class Paginate(Table):
    """Counts a parameter up, until a page has no rows and no new links."""

    param: Line = key(REQUIRED, "The query or body parameter")
    start: Integer = key(1, "Its value on the first page")
    step: Integer = key(1, "What is added for each further page")


class Page(Table):
    """A kind of page."""

    match: Regex | None = key(None, "A regex that gives this kind to sitemap and start_file URLs")
    revisit: Revisit | None = key(None, "When a page that is done is fetched again")
    accept_status: Many[Status] = key([], "Statuses besides 2xx that reach extraction")
    render: Flag = key(False, "Load the page in a browser")
    wait_for: Css | None = key(None, "With render: a CSS selector to wait for")
    each: Each | None = key(None, "Rows: each gives one item, with fields relative to it")
    follow: Many[Annotated[FollowRule, Shorthand("css")]] = key([], "Rules for links to follow")
    paginate: Annotated[Paginate, Shorthand("param")] | None = key(None, "A parameter to count up")
    fields: Fields = key({}, "The fields of the item; with none, the kind gives no item")
    key: Many[Line] = key([], "The fields that identify an item across runs; else its URL")
