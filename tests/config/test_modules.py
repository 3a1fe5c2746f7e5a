import os
import sys

import pytest

from crawld.config import job_from_dict
from crawld.exceptions import ConfigError


def folder(path, **files):
    for name, text in files.items():
        file = path / f"{name.replace('__', '/', 1)}.py"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        os.utime(file, (0, 0))  # an edit must be noticed even with the same time and size
    return job_from_dict({"start": "http://a/"}, "job", path)


def test_two_folders_each_get_their_own_modules(tmp_path):
    shop = "import helpers\ndef late():\n    from parts.deep import N\n    return helpers.N, N"
    one = folder(tmp_path / "1", shop=shop, helpers="N = 1", parts__deep="N = 10")
    two = folder(tmp_path / "2", shop=shop, helpers="N = 2", parts__deep="N = 20")
    functions = [one.load("shop:late"), two.load("shop:late")]
    assert [function() for function in functions] == [(1, 10), (2, 20)]
    assert "helpers" not in sys.modules


def test_a_module_is_loaded_once_until_it_or_a_neighbour_is_edited(tmp_path):
    job = folder(tmp_path, shop="from .helpers import N\nclass A: n = N", helpers="N = 1")
    assert job.load("shop:A") is job.load("shop:A")
    folder(tmp_path, helpers="N = 2")
    assert job.load("shop:A").n == 2


def test_a_file_named_like_a_standard_module_replaces_nothing(tmp_path):
    job = folder(tmp_path, queue="from queue import Queue\nclass Mine(Queue): pass")
    assert job.load("queue:Mine").__base__ is sys.modules["queue"].Queue


def test_installed_modules_are_found_after_the_folder(tmp_path):
    (tmp_path / "html").mkdir()
    assert folder(tmp_path).load("html:unescape")("&amp;") == "&"


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("import json\n\njson.loads('')", "shop.py:3: JSONDecodeError"),
        ("\ndef (", "shop.py:2: SyntaxError"),
        ("import not_installed", "shop.py:1: ModuleNotFoundError"),
        ("raise SystemExit(1)", "shop.py:1: SystemExit"),
        ("class Spiders: pass", "shop has no 'Spider'; did you mean 'Spiders'"),
    ],
)
def test_a_broken_module_is_named_with_its_line_and_can_be_mended(tmp_path, source, expected):
    job = folder(tmp_path, shop=source)
    with pytest.raises(ConfigError, match=expected):
        job.load("shop:Spider")
    assert folder(tmp_path, shop="Spider = 1").load("shop:Spider") == 1


def test_a_missing_module_says_where_it_was_looked_for(tmp_path):
    with pytest.raises(ConfigError, match=f"there is no {tmp_path}/shop.py"):
        folder(tmp_path).load("shop:Spider")
