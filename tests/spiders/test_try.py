import pytest

from tests.support.site import page


@pytest.fixture
def shop(project, serve):
    site = serve({"/": page("List", "/1", "/2"), "/1": page("三体"), "/2": "<p>"})
    job = f"""
        start = "{site.url}/"
        [pages.list]
        follow = {{ kind = "book", carry.list = "h1" }}
        [pages.book.fields]
        title = {{ css = "h1", required = true }}
        [checks]
        min_items = 5
        """
    path = project.job(job)
    return site, lambda *arguments: project.crawld("try", path, *arguments)


def test_try_shows_the_links_of_the_first_page_and_follows_none(project, shop):
    site, try_page = shop
    done = try_page()
    assert (done.returncode, done.stderr) == (0, "")
    assert f'2 links\nbook  {site.url}/1  {{"carried":{{"list":"List"}}}}\n' in done.stdout
    assert site.paths == ["/"]
    assert not project.state.exists()


def test_try_reads_a_url_as_the_kind_that_is_named(shop):
    site, try_page = shop
    done = try_page(f"{site.url}/1", "--kind", "book")
    assert (
        done.stdout == f'200 {site.url}/1 (book)\n\n1 item\n{{\n  "title": "三体"\n}}\n\n0 links\n'
    )


def test_try_says_why_a_page_fails(shop):
    site, try_page = shop
    done = try_page(f"{site.url}/2", "--kind", "book")
    assert done.returncode == 1
    assert "1 dropped item" in done.stdout
    assert "no value for the required field 'title'" in done.stderr


def test_try_names_the_kinds_that_there_are(shop):
    done = shop[1]("--kind", "boook")
    assert done.returncode == 2
    assert "it has list, book" in done.stderr
