"""Holds docs/job-files.md and etc/crawld.toml to the models."""

import json
import re
import tomllib
from pathlib import Path

import jsonschema
import pytest

from crawld.config import cross_checks, job_from_dict, load_settings
from crawld.config.schema import job_schema, settings_schema

ROOT = Path(__file__).parents[2]
MANUAL = (ROOT / "docs/job-files.md").read_text()
SETTINGS = (ROOT / "etc/crawld.toml").read_text()
SCHEMA = job_schema()

SECTIONS = {
    "Job": ["Top level"],
    "Start": ["start", "Requests"],
    "StartTable": ["start_file"],
    "StartFrom": ["start_from"],
    "Page": ["pages.KIND"],
    "Rows": ["each"],
    "Action": ["actions"],
    "ValueRule": ["Sources and steps"],
    "FieldRule": ["Sources and steps", "Fields"],
    "FollowRule": ["Sources and steps", "Requests", "Follow rules"],
    "Output": ["outputs"],
    "Component": ["middlewares, pipelines, extensions"],
}


def documented(title):
    """The keys under a heading, with their defaults."""
    for section in re.split(r"^#+ ", MANUAL, flags=re.M):
        if re.sub(r"[][`]", "", section.partition("\n")[0]) == title:
            table = section.split("| Key | Default |")[1].split("\n\n")[0]
            return dict(re.findall(r"^\| `(\w+)` \| `?(.*?)`? \|", table, re.M))
    raise AssertionError(f"no section {title}")


@pytest.mark.parametrize("name", ["Job", *SCHEMA["$defs"]])
def test_the_manual_lists_every_key_with_its_default(name):
    model = SCHEMA["$defs"].get(name, SCHEMA)
    expected = dict.fromkeys(model["properties"], "")
    expected |= dict.fromkeys(model.get("required", ()), "required")
    for key, described in model["properties"].items():
        assert described["description"]
        assert all(
            f'"{choice}"' in MANUAL for choice in described.get("enum", ()) if key != "level"
        )
        if "default" in described and key != "events":
            expected[key] = json.dumps(described["default"])
    titles = SECTIONS.get(name, [name.lower()])
    assert {key: value for title in titles for key, value in documented(title).items()} == expected


@pytest.mark.parametrize("example", re.findall(r"```toml\n(.*?)```", MANUAL, re.S), ids=len)
def test_the_manuals_examples_are_valid(example, monkeypatch):
    monkeypatch.setenv("MEMBERS_PASSWORD", "x")
    data = tomllib.loads(example)
    jsonschema.Draft202012Validator(SCHEMA).validate(data)
    assert job_from_dict(data, "example", ROOT).start


def test_crawld_toml_shows_the_true_defaults(tmp_path):
    unset = load_settings(tmp_path)
    (tmp_path / "crawld.toml").write_text(re.sub(r"(?m)^#(?=\w)(?!.*# example)", "", SETTINGS))
    shown = load_settings(tmp_path)
    assert shown.model_dump() == unset.model_dump()
    jobs = [job_from_dict({"start": "http://a/"}, "a", ROOT, s.defaults) for s in (shown, unset)]
    assert jobs[0].dump() == jobs[1].dump()


def test_crawld_toml_shows_every_key_with_a_valid_value(tmp_path, monkeypatch):
    monkeypatch.setenv("CRAWLD_PASSWORD", "x")
    monkeypatch.setattr(cross_checks, "find_spec", lambda name: True)
    text = re.sub(r"(?m)^#(?=\w)", "", SETTINGS)
    (tmp_path / "crawld.toml").write_text(text)
    jsonschema.validate(tomllib.loads(text), settings_schema())
    settings = load_settings(tmp_path)
    for table in (settings, *(value for _, value in settings if hasattr(value, "dump"))):
        assert table.model_fields_set == set(type(table).model_fields)
