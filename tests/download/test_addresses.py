import pytest

from crawld.download.addresses import is_plainly_private, is_public
from crawld.http.request import Request
from tests.download.wire import OK, fetch, fetch_all

PRIVATE = """
    127.0.0.1 127.9.9.9 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.0.1 100.64.0.1 192.0.0.192
    198.18.0.1 224.0.0.1 255.255.255.255 :: ::1 fe80::1 fe80::1%eth0 fd00::1 fec0::1 ff02::1
    ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1 2002:a00:1:: 2001::1
"""
PUBLIC = "11.0.0.1 172.32.0.1 100.128.0.1 2400::1 ::ffff:11.0.0.1 64:ff9b::11.0.0.1"


def test_only_addresses_of_the_internet_at_large_are_public():
    addresses = (PRIVATE + PUBLIC).split()
    assert [address for address in addresses if is_public(address)] == PUBLIC.split()


def test_a_host_is_plainly_private_by_its_address_or_as_localhost():
    private = ["10.0.0.1", "[::1]", "localhost", "a.localhost."]
    others = ["11.0.0.1", "[2400::1]", "example.org", "localhost.example.org"]
    assert [host for host in private + others if is_plainly_private(host)] == private


@pytest.mark.parametrize("host", ["127.0.0.1", "shop.localhost", "0x7f.1", "[::ffff:127.0.0.1]"])
def test_a_private_address_is_not_connected_to_however_it_is_named(wire, host):
    server = wire(OK)
    error = fetch(Request(f"http://{host}:{server.port}/"))
    assert (error.code, error.retryable) == ("private_address", False)
    assert "[scope] private" in str(error)
    assert server.connections == 0


def test_a_connection_kept_from_an_allowed_request_does_not_serve_another(wire):
    server = wire(OK, keep_open=True)
    allowed, refused, again = fetch_all(server.url, Request(server.url + "/no"), server.url)
    assert (allowed.body, refused.code, again.body) == (b"ok", "private_address", b"ok")
    assert [head[0] for head in server.requests] == [b"GET / HTTP/1.1"] * 2
