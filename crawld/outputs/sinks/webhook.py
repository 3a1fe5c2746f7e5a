"""Posts items to a URL. A batch that is sent again has the same key and the same body."""

from pathlib import Path

import orjson

from crawld.config import Job
from crawld.config.fetching import Http
from crawld.config.outputs import Output
from crawld.download.downloader import Downloader
from crawld.exceptions import DownloadError
from crawld.http.headers import Headers
from crawld.http.request import Request
from crawld.outputs.cursor import Batch
from crawld.outputs.sinks.base import Checkpoint, OutputError, Sink
from crawld.util.clock import Reactor
from crawld.util.threads import BlockingThread

TIMEOUT_SECONDS = 30.0
LONGEST_RETRY_AFTER = 3600.0


class Webhook(Sink):
    """A URL that has accepted a batch once it has answered with 2xx."""

    batch_bytes = 64 * 2**10  # web frameworks often refuse more than 100 kB
    closing_seconds = 10.0

    def __init__(self, output: Output, job: Job, job_directory: Path, reactor: Reactor) -> None:
        super().__init__(output, job, job_directory, reactor)
        # The job's proxy and its trust in certificates are meant for the site that it crawls.
        self._downloader = Downloader(reactor, job.model_copy(update={"http": Http()}))

    async def send(self, batch: Batch, checkpoint: Checkpoint, thread: BlockingThread) -> None:
        if not batch.content:
            return
        await thread.call(checkpoint)
        try:
            response = await self._downloader.fetch(self._request(batch))
        except DownloadError as error:
            raise OutputError(f"no answer: {error}") from None
        if not 200 <= response.status < 300:
            asked = response.headers.get("Retry-After", b"")
            wait = min(float(asked), LONGEST_RETRY_AFTER) if asked.isdigit() else 0
            hint = "; redirects are not followed" if 300 <= response.status < 400 else ""
            raise OutputError(f"answered HTTP {response.status}{hint}", wait)

    def _request(self, batch: Batch) -> Request:
        assert self.output.url is not None
        body = b'{"job":%b,"run":%d,"items":[%b]}' % (
            orjson.dumps(self.job.name),
            batch.run,
            b",".join(batch.lines),
        )
        headers = Headers({"Content-Type": "application/json", "User-Agent": "crawld"})
        headers.update({name: value.reveal() for name, value in self.output.headers.items()})
        headers["Idempotency-Key"] = batch.key
        meta = {"download_timeout": TIMEOUT_SECONDS}
        request = Request(self.output.url.reveal(), None, "POST", headers, body, meta=meta)
        request.attempt.allow_private = True  # the operator named it
        return request

    async def close(self) -> None:
        await self._downloader.close()
