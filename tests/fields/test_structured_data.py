import json

import pytest

from crawld.selector import DocumentError
from tests.fields.reading import read, value


def script(data):
    return f'<script type="application/ld+json">{json.dumps(data)}</script>'


GRAPH = "<script type='application/ld+json'>{broken</script>" + script(
    {
        "@context": "https://schema.org",
        "@graph": [
            {"@type": "Product", "@id": "#other", "name": "Cup", "gtin": "1"},
            {
                "@type": ["Thing", "https://schema.org/Product"],
                "@id": "#tea",
                "name": {"@value": "Tea &amp; pot", "@language": "en"},
                "brand": {"@id": "#brand"},
                "isRelatedTo": [{"@id": "#other"}, {"@type": "Product", "gtin": "2"}],
                "offers": {"@type": "AggregateOffer", "lowPrice": 5},
            },
            {"@type": "Brand", "@id": "#brand", "name": "龙井", "makes": {"@id": "#tea"}},
        ],
    }
)
GRAPH += script([{"@id": "#tea", "sku": "T1"}])
MICRODATA = """<div itemscope itemtype="http://schema.org/Product" itemref="far">
<h1 itemprop=name>绿茶</h1><img itemprop=image src=a.png><img itemprop=image src=b.png>
<p itemprop=offers itemscope itemtype="https://schema.org/Offer">
<b itemprop=price content=9.5>¥9.50</b><time itemprop="validFrom x" datetime=2026-01-05>now</time>
</p></div><meta id=far itemprop=sku content=T2>"""


@pytest.mark.parametrize(
    ("type", "query", "expected"),
    [
        ("Product", "name", "Tea & pot"),
        ("Product", "[sku, brand.name, brand.makes]", ["T1", "龙井", {"@id": "#tea"}]),
        ("Product", "gtin", None),
        ("Offer", "lowPrice", 5),
        ("Recipe", "name", None),
    ],
)
def test_json_ld(type, query, expected):
    assert value(f'{{ data = "{type}", json = "{query}" }}', GRAPH) == expected


def test_microdata_has_the_same_shape():
    assert value('{ data = "Product" }', MICRODATA) == {
        "@type": "Product",
        "name": "绿茶",
        "image": ["http://127.0.0.1/shop/a.png", "http://127.0.0.1/shop/b.png"],
        "offers": {"@type": "Offer", "price": "9.5", "validFrom": "2026-01-05", "x": "2026-01-05"},
        "sku": "T2",
    }


def test_one_microdata_item_adds_to_json_ld_and_a_list_of_them_does_not():
    rule = '{ data = "Product", json = "offers.price", type = "float" }'
    assert value(rule, GRAPH + MICRODATA) == 9.5
    assert value(rule, GRAPH + MICRODATA * 2) is None


def test_rows_of_objects_and_objects_in_rows():
    members = [{"item": {"@type": "Product", "name": name}} for name in "ab"]
    html = script({"@type": "ItemList", "itemListElement": members})
    kind = 'each = { data = "Product" }\nfields.name = { json = "name" }'
    assert read(kind, html).items == [{"name": "a"}, {"name": "b"}]
    kind = 'each = "div"\nfields.name = { data = "Product", json = "name" }'
    html = MICRODATA + MICRODATA.replace("绿", "红")
    assert read(kind, html).items == [{"name": "绿茶"}, {"name": "红茶"}]


def test_references_cannot_multiply_without_bound(monkeypatch):
    monkeypatch.setattr("crawld.extract.structured_data.MAX_VALUES", 10_000)
    nodes = [{"@id": f"{n}", "@type": f"T{n}", "to": [{"@id": f"{n + 1}"}] * 99} for n in range(9)]
    with pytest.raises(DocumentError, match="past the limit"):
        value('{ data = "T0" }', script(nodes))
