"""JSON Schemas of the TOML files, for editors."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import core_schema

from crawld.config.job import Job, SharedKeys
from crawld.config.settings import DaemonSettings
from crawld.config.table import JsonSchema, Table


class _ForToml(GenerateJsonSchema):
    """Leaves out of a schema what TOML cannot say."""

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchema:
        return self.generate_inner(schema["schema"])  # TOML has no null

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchema:
        described = self.generate_inner(schema["schema"])
        default: Any = schema.get("default")
        return described if default in (None, [], {}) else described | {"default": default}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def job_schema() -> JsonSchema:
    return _schema_of(Job)


def settings_schema() -> JsonSchema:
    schema, defaults = _schema_of(DaemonSettings), _schema_of(SharedKeys)
    del defaults["$schema"]
    schema["$defs"] |= defaults.pop("$defs")
    del schema["$defs"]["Login"]["required"]  # a job may supply the rest
    schema["properties"]["defaults"] = defaults
    return schema


def _schema_of(model: type[Table]) -> JsonSchema:
    return {"$schema": _ForToml.schema_dialect} | model.model_json_schema(schema_generator=_ForToml)
