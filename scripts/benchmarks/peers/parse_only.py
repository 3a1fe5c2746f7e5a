"""The floor: parsing each page under a directory and listing its links, with no crawl at all."""

import sys
from pathlib import Path

from selectolax.lexbor import LexborHTMLParser

for path in Path(sys.argv[1]).rglob("*.html"):
    tree = LexborHTMLParser(path.read_bytes())
    links = [anchor.attrs["href"] for anchor in tree.css("a[href]")]
