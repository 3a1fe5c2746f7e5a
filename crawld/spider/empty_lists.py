"""Tells a list that is really empty from a page that is not the list at all."""

import re

from crawld.config.pages import Page as PageRule
from crawld.extract.rows import Page
from crawld.selector import DocumentError

_NO_LIST = re.compile("html|error|fault|exception", re.IGNORECASE)


def is_empty_list(rule: PageRule, page: Page) -> bool:
    """For a page with no rows and no links: whether it is JSON or XML with a list of no members.

    HTML cannot say so, since a maintenance page has no rows either.
    """
    import jmespath  # only now, since most jobs never need it

    response = page.response
    if not response.body.strip():
        return False
    finders = [rule.each] if rule.each else [follow.each or follow for follow in rule.follow]
    try:
        if queries := [one.json_ for one in finders if one.json_ and not (one.css or one.xpath)]:
            return any(jmespath.search(query, page.data) in ([], {}) for query in queries)
        return response.is_xml and not _NO_LIST.search(response.xpath("name(/*)").get() or "")
    except (DocumentError, jmespath.exceptions.JMESPathError):
        return False
