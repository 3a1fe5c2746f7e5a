"""Sample pages of a job's last run that passed, and the zip file that holds them."""

import io
import re
import zipfile
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import orjson

from crawld.config import Job
from crawld.exceptions import ConfigError, CrawldError
from crawld.http.encoding import encode
from crawld.http.request import Request
from crawld.http.response import Response
from crawld.masking import SEALED
from crawld.spider.arguments import META_KEY
from crawld.store import layout

VERSION = 1
FILE = "samples.zip"
# The key of `meta` for all the arguments that a page's rules saw, such as that day's date.
ARGUMENTS_AS_READ = "args_as_read"

_KEPT_META = (META_KEY, ARGUMENTS_AS_READ)
_INDEX = "index.json"
_PRIVATE_HEADER = re.compile(rb"(?i)cookie|auth|token|session|csrf|xsrf|secret|key")
_SHORTEST_SESSION_ID = 12


class DamagedSamples(CrawldError):
    """The file of samples cannot be read."""


@dataclass
class Sample:
    """A response and its request, with no secret in either."""

    request: dict[str, Any]
    url: str
    status: int
    headers: dict[str, list[str]]
    encoding: str
    filled: list[str]  # the fields that had a value
    # Only where a field has a `call`: the rules alone cannot say what edited Python once gave.
    items: list[dict[str, Any]] | None
    body: bytes = field(repr=False)

    @classmethod
    def of(
        cls,
        response: Response,
        job: Job,
        filled: list[str],
        items: list[dict[str, Any]] | None = None,
    ) -> "Sample":
        request, secrets = response.request, job.secrets
        sent = {
            "url": request.url,
            "method": request.method,
            "body": request.body.decode("latin-1"),
            "headers": _as_text(request.headers.items()),
            "cb_kwargs": request.cb_kwargs,
            "kind": request.kind,
            "meta": {key: one for key, one in request.meta.items() if key in _KEPT_META},
        }
        public = (pair for pair in response.headers.items() if not _PRIVATE_HEADER.search(pair[0]))
        return cls(
            secrets.seal(sent) if secrets else sent,
            secrets.mask_data(response.url),
            response.status,
            secrets.mask_data(_as_text(public)),
            response.encoding,
            filled,
            items and secrets.mask_data(items),
            _masked_body(response, job),
        )

    def to_request(self, job: Job) -> Request:
        """The request again, with the secrets that the job has now."""
        sent = dict(self.request)
        if SEALED in sent:
            sent = job.secrets.unseal(sent)
        sent |= {"body": sent["body"].encode("latin-1"), "headers": _as_bytes(sent["headers"])}
        return Request(**sent)

    def to_response(self, job: Job) -> Response:
        headers = _as_bytes(self.headers)
        request = self.to_request(job)
        return Response(self.url, self.status, headers, self.body, request, self.encoding)


@dataclass
class KindSamples:
    """The samples of one kind of page, and the rules by which they were read."""

    rules: dict[str, Any]
    run: int
    time: float
    pages: list[Sample]


def load(path: Path) -> dict[str, KindSamples]:
    """By kind; none if there is no file. A newer format raises ConfigError."""
    try:
        with zipfile.ZipFile(path) as archive:
            index = orjson.loads(archive.read(_INDEX))
            if index["version"] > VERSION:
                raise ConfigError(
                    f"{path} has format {index['version']}, and this crawld reads up to "
                    f"{VERSION}: upgrade it"
                )
            for kind in index["kinds"].values():
                for page in kind["pages"]:
                    page["body"] = archive.read(page["body"])
                kind["pages"] = [Sample(**page) for page in kind["pages"]]
            return {name: KindSamples(**kind) for name, kind in index["kinds"].items()}
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise CrawldError(f"{path} cannot be read: {error.strerror}") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError) as error:
        raise DamagedSamples(
            f"{path} is damaged ({error}); the next run that passes replaces it"
        ) from None


def save(path: Path, kinds: dict[str, KindSamples]) -> None:
    content, index = io.BytesIO(), {}
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for place, (name, kind) in enumerate(kinds.items(), 1):
            pages = []
            for number, page in enumerate(kind.pages, 1):
                archive.writestr(member := f"pages/{place}-{number}", page.body)
                pages.append(vars(page) | {"body": member})
            index[name] = vars(kind) | {"pages": pages}
        archive.writestr(_INDEX, orjson.dumps({"version": VERSION, "kinds": index}, default=str))
    layout.replace_file(path, content.getvalue())


def _masked_body(response: Response, job: Job) -> bytes:
    body, secrets = response.body, job.secrets
    if job.login:  # a page may repeat its session's cookie, in its links or its forms
        for pair in response.request.attempt.headers.get(b"Cookie", b"").split(b";"):
            if len(value := pair.partition(b"=")[2]) >= _SHORTEST_SESSION_ID:
                body = body.replace(value, b"*" * len(value))
    if not secrets:
        return body

    def masked(utf8: bytes) -> bytes:
        return secrets.mask_bytes(secrets.mask_page(utf8, response.url))

    body = masked(body)
    if response.encoding.lower() != "utf-8":  # secrets are looked for as UTF-8
        utf8 = response.replace(body=body, encoding=response.encoding).text.encode()
        if (clean := masked(utf8)) != utf8:
            text = clean.decode(errors="replace")
            is_wide = response.encoding.lower().startswith("utf-16")
            return text.encode("utf-16") if is_wide else encode(text, response.encoding)
    return body


def _as_text(headers: Any) -> dict[str, list[str]]:
    return {
        name.decode("latin-1"): [value.decode("latin-1") for value in values]
        for name, values in headers
    }


def _as_bytes(headers: dict[str, list[str]]) -> dict[Any, list[bytes]]:
    return {name: [value.encode("latin-1") for value in values] for name, values in headers.items()}
