"""A real nginx on loopback, and a private certificate authority for it."""

import contextlib
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tests.support.system import free_port, program, wait_until

CONFIG = """
daemon off;
master_process off;
pid {home}/nginx.pid;
events {{ worker_connections 4096; }}
http {{
    types {{ text/html html; text/css css; text/plain txt; text/xml xml; image/svg+xml svg; }}
    default_type application/octet-stream;
    log_format brief '$request_uri $status $connection $ssl_session_reused';
    access_log {home}/access.log brief;
    client_body_temp_path {home}; proxy_temp_path {home}; fastcgi_temp_path {home};
    uwsgi_temp_path {home}; scgi_temp_path {home};
    keepalive_requests 100000;
    server {{
        listen 127.0.0.1:{port} {listen} backlog=2048;
        root "{root}";
        {directives}
    }}
}}
"""


@dataclass
class Certificates:
    authority: Path
    intermediate: Path
    leaf: Path  # for 127.0.0.1 and localhost
    chain: Path  # the leaf, then the intermediate
    key: Path


def make_certificates(directory):
    def issue(name, issuer, *extensions):
        command = [program("openssl"), "req", "-x509", "-nodes", "-days", "2"]
        command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1"]
        command += ["-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.pem"]
        if issuer:
            command += ["-CA", f"{issuer}.pem", "-CAkey", f"{issuer}.key"]
        for extension in extensions:
            command += ["-addext", extension]
        subprocess.run(command, cwd=directory, check=True, capture_output=True)
        return directory / f"{name}.pem"

    authority = issue("authority", None)
    intermediate = issue("intermediate", "authority")
    leaf = issue("leaf", "intermediate", "subjectAltName=IP:127.0.0.1,DNS:localhost")
    chain = directory / "chain.pem"
    chain.write_bytes(leaf.read_bytes() + intermediate.read_bytes())
    return Certificates(authority, intermediate, leaf, chain, directory / "leaf.key")


@dataclass
class Nginx:
    url: str
    port: int
    ca_file: Path | None
    access_log: Path

    @property
    def hits(self):
        """[path, status, connection number, "r" if the TLS session was reused] for each request."""
        return [line.split() for line in self.access_log.read_text().splitlines()]


@contextlib.contextmanager
def nginx(root, tls=False, directives=""):
    """Serves a directory. With `tls`, over HTTPS and HTTP/2, trusted by way of `.ca_file`."""
    with tempfile.TemporaryDirectory() as name:
        home, port, ca_file = Path(name), free_port(), None
        if tls:
            issued = make_certificates(home)
            ca_file = issued.authority
            directives += f"ssl_certificate {issued.chain}; ssl_certificate_key {issued.key};"
        listen = "ssl http2" if tls else ""
        (home / "nginx.conf").write_text(
            CONFIG.format(home=home, port=port, listen=listen, root=root, directives=directives)
        )
        command = [program("nginx"), "-e", "stderr", "-p", home, "-c", home / "nginx.conf"]
        with subprocess.Popen(command) as process:
            try:
                # nginx writes its pid once it listens.
                wait_until(lambda: process.poll() is not None or (home / "nginx.pid").exists())
                assert process.poll() is None, "nginx did not start"
                url = f"{'https' if tls else 'http'}://127.0.0.1:{port}"
                yield Nginx(url, port, ca_file, home / "access.log")
            finally:
                process.kill()
