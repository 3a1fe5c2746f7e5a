"""TLS servers that browsers accept and OpenSSL 3 does not. GnuTLS can still behave like them."""

import contextlib
import socket
import subprocess

import pytest

from tests.support.system import free_port, program, wait_until

FAULTS = {
    "no secure renegotiation": "%DISABLE_SAFE_RENEGOTIATION",
    "a small DH key as well": (
        "%DISABLE_SAFE_RENEGOTIATION:-KX-ALL:+DHE-RSA:+RSA:-GROUP-ALL:%SERVER_PRECEDENCE"
    ),
}


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    directory = tmp_path_factory.mktemp("keys")
    for arguments in (
        "genpkey -genparam -algorithm DH -pkeyopt group:dh_1024_160 -out dh.pem",
        "req -x509 -nodes -newkey rsa:2048 -subj /CN=old -addext subjectAltName=IP:127.0.0.1"
        " -keyout key.pem -out certificate.pem",
    ):
        command = [program("openssl"), *arguments.split()]
        subprocess.run(command, cwd=directory, check=True, capture_output=True)
    return directory


@contextlib.contextmanager
def old_server(keys, fault):
    port = free_port()
    command = [program("gnutls-serv"), "--http", "--disable-client-cert", f"--port={port}"]
    command += ["--x509certfile=certificate.pem", "--x509keyfile=key.pem", "--dhparams=dh.pem"]
    command += [f"--priority=NORMAL:-VERS-TLS1.3:{fault}"]

    def is_listening():
        assert process.poll() is None, "gnutls-serv did not start"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(command, cwd=keys) as process:
        try:
            wait_until(is_listening)
            yield f"https://127.0.0.1:{port}"
        finally:
            process.kill()


@pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)
def test_an_old_server_loads_and_its_certificate_is_still_checked(project, keys, fault):
    with old_server(keys, fault) as url:
        job = f"""
            start = "{url}/{{1..3}}"
            pages.page.fields.title = "h1"
            [http]
            delay = 0
            retries = 0
            robots = false
        """
        refused = project.run(job)
        trusted = project.run(f'{job}ca_file = "{keys}/certificate.pem"')
    assert "the certificate was refused" in refused.output
    assert ["GnuTLS" in title for title in trusted.values("title")] == [True] * 3, trusted.output
