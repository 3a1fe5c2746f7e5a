import shutil
import ssl
import subprocess

import pycurl
import pytest

from crawld.config.fetching import Http
from crawld.download.tls import trust_options
from tests.download.wire import OK, downloader, fetch, fetch_all, local
from tests.support.nginx import make_certificates, nginx
from tests.support.reactor import react
from tests.support.system import program, wait_until


@pytest.fixture(scope="module")
def issued(tmp_path_factory):
    return make_certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture
def secure(wire, issued):
    def start(reply=OK, certificate=issued.chain):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, issued.key)
        return wire(reply, tls=context)

    return start


def assert_refused(error):
    assert (error.code, error.retryable) == ("certificate", False)
    assert "ca_file" in str(error)
    assert "verify" in str(error)


def test_http2_is_spoken_on_one_connection(tmp_path):
    (tmp_path / "index.html").write_text("ok")
    with nginx(tmp_path, tls=True) as server:
        responses = fetch_all(*[server.url] * 3, ca_file=str(server.ca_file))
        wait_until(lambda: len(server.hits) == 3)
        assert len({connection for _, _, connection, _ in server.hits}) == 1
    assert {(each.protocol, each.body) for each in responses} == {("HTTP/2", b"ok")}


def test_a_new_connection_resumes_the_tls_session(tmp_path):
    directives = "keepalive_requests 1; ssl_protocols TLSv1.3; return 204;"
    with nginx(tmp_path, tls=True, directives=directives) as server:
        fetch_all(*[server.url] * 2, ca_file=str(server.ca_file))
        wait_until(lambda: len(server.hits) == 2)
        assert [reused for *_, reused in server.hits] == [".", "r"]


def test_an_unknown_authority_is_refused_unless_verify_is_off(secure):
    url = secure().url
    assert_refused(fetch(url))
    assert fetch(url, verify=False).body == b"ok"


def test_the_systems_authorities_are_trusted(secure, issued, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(issued.authority))
    assert fetch(secure().url).body == b"ok"


@pytest.mark.parametrize("has_bundle", [True, False])
def test_the_directories_in_ssl_cert_dir_are_trusted(
    secure, issued, tmp_path, monkeypatch, has_bundle
):
    directory = tmp_path / "证书"
    directory.mkdir()
    shutil.copy(issued.authority, directory)
    subprocess.run([program("openssl"), "rehash", directory], check=True)
    other = make_certificates(tmp_path)
    monkeypatch.setenv("SSL_CERT_FILE", str(other.leaf) if has_bundle else "/nowhere")
    url = secure().url
    assert_refused(fetch(url))
    for named in (directory, f"{tmp_path / 'absent'}:{directory}"):
        monkeypatch.setenv("SSL_CERT_DIR", str(named))
        assert fetch(url).body == b"ok"
    assert_refused(fetch(url, ca_file=str(other.leaf)))
    if has_bundle:
        monkeypatch.setenv("SSL_CERT_FILE", str(issued.authority))
        monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
        assert fetch(url).body == b"ok"


def test_pycurl_finds_the_authorities_if_python_has_no_paths_for_them(secure, monkeypatch):
    missing = ssl.get_default_verify_paths()._replace(cafile=None, capath=None)
    monkeypatch.setattr(ssl, "get_default_verify_paths", lambda: missing)
    monkeypatch.delenv("SSL_CERT_DIR", raising=False)
    # No loopback server has a certificate from a public authority, so the options are looked at.
    assert not trust_options(Http()).keys() & {pycurl.CAINFO, pycurl.CAPATH}
    assert_refused(fetch(secure().url))


def test_a_certificate_for_another_name_is_refused(secure, issued):
    url = f"https://other.localhost:{secure().port}/"
    assert_refused(fetch(url, ca_file=str(issued.authority)))


def test_a_missing_intermediate_is_refused_until_ca_file_supplies_it(secure, issued):
    url = secure(certificate=issued.leaf).url
    assert_refused(fetch(url, ca_file=str(issued.authority)))
    assert fetch(url, ca_file=str(issued.intermediate)).body == b"ok"


def test_a_ca_file_without_certificates_is_named(secure, tmp_path):
    (tmp_path / "empty.pem").write_text("nothing")
    error = fetch(secure().url, ca_file=str(tmp_path / "empty.pem"))
    assert (error.code, error.retryable) == ("certificate", False)
    assert "empty.pem" in str(error)


def test_the_bundle_is_read_once_for_all_connections(secure, issued, tmp_path):
    bundle = tmp_path / "证书.pem"
    bundle.write_bytes(issued.authority.read_bytes())
    first, second = secure(), secure()

    async def main(reactor):
        client = downloader(reactor, ca_file=str(bundle))
        await client.fetch(local(first.url))
        bundle.unlink()
        response = await client.fetch(local(second.url))
        await client.close()
        return response

    assert react(main).body == b"ok"


def test_a_body_ended_by_closing_needs_no_tls_farewell(secure, issued):
    url = secure(b"HTTP/1.0 200 OK\r\n\r\nok").url
    assert fetch(url, ca_file=str(issued.authority)).body == b"ok"


def test_a_body_cut_short_under_tls_is_not_delivered(secure, issued):
    url = secure(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nok").url
    assert fetch(url, ca_file=str(issued.authority)).code == "cut_short"
