import pytest

from tests.daemon.conftest import chain, launch
from tests.daemon.test_resources import small_disk
from tests.fleet.conftest import cluster, database, nodes
from tests.monitoring.helpers import BOOKS, MARKUP, TOKEN, WEB, Hook
from tests.support.daemon import RunningDaemon
from tests.support.project import Project
from tests.support.site import Site, page

__all__ = ["chain", "cluster", "database", "launch", "nodes", "small_disk"]


@pytest.fixture
def hook(serve):
    return Hook(serve)


@pytest.fixture(scope="package")
def settled(tmp_path_factory):
    """A daemon whose jobs have come to rest, each in another way. Tests only look at it."""
    site = Site(
        {
            "/": page("list", "/1", "/2", "/3", f"/4?token={TOKEN}", "/gone"),
            "/1": f"{page('围城')}<b>5</b>",
            "/2": f"{page(MARKUP.replace('<', '&lt;'))}<b>12345678901234567</b>",
            "/3": f"{page('long' * 5000)}<b>7</b>",
            "/4": page("No price"),
        }
    )
    project = Project(tmp_path_factory.mktemp("settled"))
    start = f'start = "{site.url}/"\n'
    books = f"""{start}
        [pages.list]
        follow = {{ kind = "book" }}
        [pages.book.fields]
        title = "h1"
        price = {{ css = "b", type = "int" }}
    """
    project.job(books, BOOKS)
    project.job(f"{start}[checks]\nmin_items = 100", "rotten")
    project.job(f'{start}schedule = "0 0 29 2 *"', "leap")
    project.job(f'{start}"{MARKUP}" = 1', "broken")
    try:
        daemon = RunningDaemon(project, f'{WEB}names = "Crawler.example.org"')
        daemon.wait_for(BOOKS, state="idle", outcome="finished")
        daemon.wait_for("rotten", state="failed")
        yield daemon
        assert "Traceback" not in daemon.output, daemon.output
    finally:
        project.close()
        site.close()
