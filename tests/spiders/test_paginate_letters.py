from urllib.parse import quote

from tests.support.site import page


def test_the_regex_may_be_written_as_a_browser_shows_the_url(sim):
    paths = [quote(f"/第{number}页") + "?q=%CA%D6%2F" for number in (1, 2, 3)]
    sim.pages = {path.partition("?")[0]: page(path) for path in paths[:2]}
    sim.crawl(
        f"""start = "http://site.test{paths[0]}"
        [pages.list]
        paginate = {{ re = '第(\\d+)页' }}
        fields.title = "h1"
        """
    )
    assert sim.paths == paths
