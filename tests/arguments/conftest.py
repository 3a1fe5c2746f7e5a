import os

import pytest

from crawld.config.job import Job
from tests.support import simulation
from tests.support.site import page


@pytest.fixture
def site(sim, monkeypatch):
    """`sim`, whose every page is titled by its URL, and whose jobs take `sim.given` as -a."""
    load = simulation.job_from_dict

    def with_given(*arguments) -> Job:
        return load(*arguments).with_arguments(sim.given)

    def write(name, content):
        path = sim.directory / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        os.utime(path, (0, 0))  # long finished, so that no run waits for it

    monkeypatch.setattr(simulation, "job_from_dict", with_given)
    monkeypatch.setattr("crawld.spider.url_list.read_on_thread", lambda _, entries: entries)
    sim.given, sim.write = [], write
    sim.pages["*"] = lambda fetch: page(fetch.path)
    return sim
