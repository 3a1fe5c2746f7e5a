"""The job of `crawld demo`."""

_JOB = """\
# Walks the practice shop, slowly enough to watch, pause and resume.
start = "{base_url}/shop/"

[pages.list]
follow = [
  {{ css = "a.next" }},
  {{ css = "article h3 a", kind = "book" }},
]

[pages.book.fields]
title = {{ css = "h1", required = true }}
price = {{ css = ".price", type = "float" }}
tags = {{ css = ".tag", many = true }}

[http]
delay = "250ms"
"""


def demo_job(base_url: str) -> str:
    """The TOML of a job for the practice site at this address."""
    return _JOB.format(base_url=base_url.rstrip("/"))
