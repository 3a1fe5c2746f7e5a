"""A copy of the project in project/ for each of Scrapy and crawld, and the site that it crawls."""

import json
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from tests.scrapy_bridge import shop
from tests.support.project import read_lines
from tests.support.site import Site

SOURCE = Path(__file__).with_name("project")


def in_order(items):
    """Without crawld's own fields."""
    bare = [{key: value for key, value in one.items() if key[0] != "_"} for one in items]
    return sorted(bare, key=lambda item: json.dumps(item, sort_keys=True))


class Teashop:
    def __init__(self, project):
        self.project = project
        self.site = Site(shop.pages())
        self.folder = shutil.copytree(SOURCE, project.root / "under-crawld")
        self.scrapys_folder = shutil.copytree(SOURCE, project.root / "under-scrapy")
        project.env["SHOP_PASSWORD"] = shop.PASSWORD

    def job(self, spider, scrapy="", top="", name="job"):
        return self.project.write(
            f"{name}.toml",
            f'{top}\n[scrapy]\nproject = "{self.folder}"\nspider = "{spider}"\n{scrapy}\n'
            f'[args]\nbase = "{self.site.url}"\n',
        )

    def under_crawld(self, spider, scrapy="", top=""):
        self.job(spider, scrapy, top)
        return self.project.run()

    def under_scrapy(self, spider, *settings, flags=()):
        command = [sys.executable, "-m", "scrapy", "crawl", spider, "-a", f"base={self.site.url}"]
        command += [*flags, *(f"--set={one}" for one in settings)]
        env = os.environ | {"TLDEXTRACT_PUBLIC_SUFFIX_LIST_URLS": ""}
        subprocess.run(command, cwd=self.scrapys_folder, env=env, check=True, capture_output=True)
        return in_order(read_lines(self.scrapys_folder / "feed.jsonl"))

    def kill_at(self, path):
        """Runs the job until it asks for this page, and what came before has been committed."""
        usual, asked, killed = self.site.pages[path], threading.Event(), threading.Event()
        self.site.pages[path] = lambda hit: (asked.set(), killed.wait(60), "")[-1]
        process = self.project.start("run", "job")
        assert asked.wait(60), process.communicate()[0]
        killed.wait(0.6)
        process.kill()
        process.communicate()
        self.site.pages[path] = usual
        killed.set()

    def written(self, name):
        return in_order(read_lines(self.folder / name))

    def edit(self, name, old, new):
        path = self.folder / "teashop" / name
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))


@pytest.fixture
def teashop(project):
    teashop = Teashop(project)
    yield teashop
    teashop.site.close()
