"""The base of the models, and the ways in which a value may be written."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, TypeAlias, TypeVar

from pydantic import BaseModel, ConfigDict, Field, GetCoreSchemaHandler, GetJsonSchemaHandler
from pydantic_core import CoreSchema, core_schema

from crawld.config.document import listed
from crawld.config.secret import mask_written

T = TypeVar("T")
JsonSchema: TypeAlias = dict[str, Any]

REQUIRED: Any = ...


def key(default: Any, description: str, **options: Any) -> Any:
    """Declares a key. Its default is given as a user would write it."""
    return Field(default, description=description, validate_default=default is not None, **options)


class Table(BaseModel):
    """A TOML table. Attributes are named as its keys are."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    # If true, `dump` omits the keys that the file does not set. A rule sets few of its many keys.
    terse: ClassVar[bool] = False

    def dump(self) -> dict[str, Any]:
        """The table as a user would write it, with defaults filled in and secrets masked."""
        dumped: dict[str, Any] = mask_written(_prune(self, self.model_dump(by_alias=True)))
        return dumped

    def __repr_args__(self) -> Iterable[tuple[str, Any]]:
        return self.dump().items()


def _prune(value: Any, dumped: Any) -> Any:
    if isinstance(dumped, list):
        value = getattr(value, "alternatives", value)  # one field, written as a list of tables
    if isinstance(value, list):
        return [_prune(*pair) for pair in zip(value, dumped, strict=True)]
    if isinstance(value, dict):
        return {name: _prune(value[name], dumped[name]) for name in value}
    if not isinstance(value, Table):
        return dumped
    kept = {}
    for attribute, field in type(value).model_fields.items():
        name = field.alias or attribute
        member = _prune(getattr(value, attribute), dumped[name])
        implied = value.terse or member in ([], {})
        if member is not None and (attribute in value.model_fields_set or not implied):
            kept[name] = member
    return kept


@dataclass(frozen=True, eq=False)
class Parsed:
    """Annotates a type whose values come from a function, which raises ValueError."""

    parse: Callable[..., Any]
    json_schema: JsonSchema
    write: Callable[[Any], Any] = lambda value: value
    with_base_dir: bool = False  # whether `parse` also takes the file's directory

    def __get_pydantic_core_schema__(self, source: Any, _: GetCoreSchemaHandler) -> CoreSchema:
        writer = core_schema.plain_serializer_function_ser_schema(self.write)
        return core_schema.with_info_plain_validator_function(self._read, serialization=writer)

    def __get_pydantic_json_schema__(self, *_: Any) -> JsonSchema:
        return dict(self.json_schema)

    def _read(self, value: Any, info: core_schema.ValidationInfo) -> Any:
        if self.json_schema.get("type") == "string":
            value = str(value) if isinstance(value, Path) else value
            if not isinstance(value, str):
                raise ValueError("must be text, in quotes")
            if not value.strip():
                raise ValueError("cannot be empty")
        if self.with_base_dir:
            return self.parse(value, info.context or Path())
        return self.parse(value)


@dataclass(frozen=True)
class Shorthand:
    """Annotates a table that may be written as the text of one of its keys."""

    key: str
    takes_list: bool = False

    def __get_pydantic_core_schema__(self, source: Any, build: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_before_validator_function(self._expand, build(source))

    def __get_pydantic_json_schema__(
        self, schema: CoreSchema, describe: GetJsonSchemaHandler
    ) -> JsonSchema:
        spellings: list[JsonSchema] = [{"type": "string"}]
        if self.takes_list:
            spellings.append({"type": "array", "items": {"type": "string"}, "minItems": 1})
        return {"anyOf": [*spellings, describe(schema)]}

    def _expand(self, value: Any) -> Any:
        is_short = isinstance(value, str) or (self.takes_list and isinstance(value, list) and value)
        return {self.key: value} if is_short else value


class _OneOrMany:
    """Annotates a list that may be written as its only member."""

    def __get_pydantic_core_schema__(self, source: Any, build: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_before_validator_function(listed, build(source))

    def __get_pydantic_json_schema__(
        self, schema: CoreSchema, describe: GetJsonSchemaHandler
    ) -> JsonSchema:
        many = describe(schema)
        return {"anyOf": [many["items"], many]}


Many: TypeAlias = Annotated[list[T], _OneOrMany()]
