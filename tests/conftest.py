import pytest
from hypothesis import settings

from tests.support.project import Project
from tests.support.simulation import Simulation
from tests.support.site import Site

settings.register_profile("default", deadline=None)
settings.load_profile("default")


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    yield project
    project.close()


@pytest.fixture
def serve():
    """Starts a Site for the length of the test."""
    sites = []

    def start(pages, host="127.0.0.1", port=0):
        sites.append(Site(pages, host, port))
        return sites[-1]

    yield start
    for site in sites:
        site.close()


@pytest.fixture
def sim(tmp_path):
    simulation = Simulation(tmp_path)
    yield simulation
    simulation.kill()
