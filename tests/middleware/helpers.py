from crawld.spider.base import Spider


def in_turn(*replies):
    """A page that gives these replies one after another, and then the last for ever."""
    left = list(replies)
    return lambda hit: left.pop(0) if len(left) > 1 else left[0]


def header_of(site, path, name):
    """What each request for a path had in this header."""
    return [hit.headers[name] for hit in site.hits if hit.path == path]


class Titles(Spider):
    def parse(self, response):
        yield {"title": response.css("title::text").get(), "status": response.status}
        for link in response.css("a::attr(href)").getall():
            yield response.follow(link)
