"""Large bodies, which go to disk as they arrive."""

import gzip
import hashlib
import random
import threading
from contextlib import suppress
from pathlib import Path

import brotli
import pytest

from crawld.config import job_from_dict
from crawld.download import spool
from crawld.download.decoding import decoded
from crawld.download.downloader import Downloader
from crawld.util.clock import sleep
from tests.download.test_decoding import CASES, TEXT
from tests.download.wire import local
from tests.support.nginx import nginx
from tests.support.project import read_lines
from tests.support.reactor import react
from tests.support.site import Reply, redirect
from tests.support.system import wait_until

MB = 2**20
NOISE = random.Random(1).randbytes(3 * MB + 5)
FILES = """
    start = "SITE/"
    [pages.p.fields]
    files = { css = "a", type = "file", many = true }
    [http]
    delay = 0
    max_size = "300MB"
    """


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("step", [1, 4097])
def test_a_body_decodes_the_same_in_any_pieces(case, step):
    coding, body = CASES[case]
    pieces = [body[at : at + step] for at in range(0, 300, step)]
    pieces += [b"", body[sum(map(len, pieces)) : -1], body[-1:]]
    assert b"".join(decoded(pieces, coding.encode(), len(TEXT) + 999)) == TEXT


@pytest.mark.parametrize("is_http2", [False, True])
def test_a_slow_disk_slows_the_transfer_down(tmp_path, monkeypatch, is_http2):
    (site := tmp_path / "site").mkdir()
    (site / "large").write_bytes(body := NOISE * 12)
    disk, write = threading.Event(), spool.Spool._write
    monkeypatch.setattr(spool.Spool, "_write", lambda *given: disk.wait(60) and write(*given))
    monkeypatch.setattr(spool, "MAX_BACKLOG", 2 * MB)

    async def main(reactor):
        data = {"start": "http://127.0.0.1/", "http": {"verify": False, "max_size": "1GB"}}
        client = Downloader(reactor, job_from_dict(data, "test", tmp_path), directory=tmp_path)
        fetch = client.fetch(local(f"{server.url}/large"))
        while client._spooler._backlog <= 2 * MB:
            await sleep(reactor, 0.01)
        await sleep(reactor, 0.3)
        backlog = client._spooler._backlog
        disk.set()
        response = await fetch
        whole = await response.spool.read()
        await client.close()
        return backlog, response.protocol, whole

    with nginx(site, is_http2) as server:
        backlog, protocol, whole = react(main)
    assert backlog < 16 * MB
    assert (protocol == "HTTP/2", whole == body) == (is_http2, True)
    assert list(tmp_path.iterdir()) == [site]


def test_a_large_page_reaches_its_spider_whole(project, serve):
    text = NOISE.hex()
    packed = Reply(gzip.compress(f"<p>{text}".encode(), 1), headers={"Content-Encoding": "gzip"})
    site = serve({"/plain": f"<p>{text}", "/packed": packed})
    run = project.run(f'start = ["{site.url}/plain", "{site.url}/packed"]\npages.p.fields.p = "p"')
    assert run.values("p") == [text, text]


def stored(project, path):
    with (project.directory() / path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def test_files_are_streamed_however_they_are_sent(project, serve):
    huge = bytes(160 * MB)

    def coded(coding, body):
        return Reply(body, headers={"Content-Encoding": coding})

    files = {
        "/plain.bin": (Reply(huge), huge),
        "/small-until-decoded.bin": (coded("br", brotli.compress(huge, quality=1)), huge),
        "/gzip.bin": (coded("gzip", gzip.compress(NOISE, 1)), NOISE),
        "/moved.bin": (redirect("/gzip.bin"), NOISE),
        "/tiny.bin": (coded("gzip", gzip.compress(b"tiny")), b"tiny"),
        "/empty.bin": (coded("gzip", gzip.compress(b"")), b""),
    }
    pages = {path: reply for path, (reply, _) in files.items()}
    site = serve(pages | {"/": "".join(f"<a href={path}>a</a>" for path in files)})
    process = project.start("run", project.job(FILES.replace("SITE", site.url)))
    peak = 0

    def has_ended():
        nonlocal peak
        status = Path(f"/proc/{process.pid}/status").read_text()
        peak = max(peak, int((status.partition("VmHWM:")[2] or "0").split()[0]) * 1024)
        return process.poll() is not None

    wait_until(has_ended, 120)
    assert 0 < peak < 150 * MB
    [item] = read_lines(project.directory() / "latest/items.jsonl")
    digests = [hashlib.sha256(content).hexdigest() for _, content in files.values()]
    assert [stored(project, path) for path in item["files"]] == digests
    assert [Path(path).stem for path in item["files"]] == digests


def test_a_file_that_breaks_off_or_is_too_large_is_not_stored(project, serve):
    coded = {"Content-Encoding": "gzip"}
    site = serve(
        {
            "/": "<a href=/cut.bin>a</a><a href=/bomb.bin>a</a>",
            "/cut.bin": Reply(gzip.compress(NOISE, 1)[:-99], headers=coded),
            "/bomb.bin": Reply(gzip.compress(bytes(9 * MB)), headers=coded),
        }
    )
    run = project.run(FILES.replace("SITE", site.url).replace("300MB", "8MB") + "retries = 0")
    assert (run.values("files"), run.stats["files/failed"]) == ([[]], 2)
    assert "the gzip body was cut short" in run.log
    assert not (project.directory() / "files").exists()


def test_a_kill_during_a_download_leaves_nothing(project, serve):
    # It never sends the rest, and keeps the connection open.
    site = serve(
        {"/": "<a href=/a.bin>a</a>", "/a.bin": Reply(NOISE, 200, {"Content-Length": 10**7})}
    )
    process = project.start("run", project.job(FILES.replace("SITE", site.url)))

    def spooled():
        for descriptor in Path(f"/proc/{process.pid}/fd").iterdir():
            with suppress(OSError):
                if (
                    descriptor.readlink().name.endswith("(deleted)")
                    and descriptor.stat().st_size > MB
                ):
                    return True
        return False

    wait_until(spooled)
    process.kill()
    process.wait()
    assert max(path.stat().st_size for path in project.directory().rglob("*")) < MB
    site.pages["/a.bin"] = Reply(NOISE)
    [[path]] = project.run().values("files")
    assert stored(project, path) == hashlib.sha256(NOISE).hexdigest()


def test_a_middleware_and_an_archive_get_the_whole_of_a_file(project, serve):
    site = serve({"/": "<a href=/a.bin>a</a>", "/a.bin": Reply(NOISE)})
    project.write(
        "own.py",
        """
        class Reverse:
            def process_response(self, request, response):
                is_file = request.url.endswith(".bin")
                return response.replace(body=response.body[::-1]) if is_file else response
        """,
    )
    job = FILES.replace("SITE", site.url)
    [[path]] = project.run(f'middlewares = ["own:Reverse"]\n{job}').values("files")
    assert stored(project, path) == hashlib.sha256(NOISE[::-1]).hexdigest()
    archive = project.root / "site.warc"
    project.run(f'outputs = [{{ format = "warc", path = "{archive}" }}]\n{job}', name="other")
    assert NOISE in archive.read_bytes()
