import gzip
import random
import tracemalloc
import zlib

import brotli
import pytest

from crawld.download.decoding import decode_body
from crawld.exceptions import DownloadError

TEXT = "新闻 ".encode() * 20_000 + random.Random(1).randbytes(150_000)
CODERS = {
    "gzip": gzip.compress,
    "deflate": zlib.compress,
    "Deflate": lambda data: zlib.compress(data, wbits=-15),
    "br": lambda data: brotli.compress(data, quality=1),
}
CASES = {
    **{coding: (coding, code(TEXT)) for coding, code in CODERS.items()},
    "old name": (" X-GZIP ", gzip.compress(TEXT)),
    "twice": ("gzip, gzip", gzip.compress(gzip.compress(TEXT))),
    "in order": ("deflate,identity,br", CODERS["br"](zlib.compress(TEXT))),
    "two members": ("gzip", gzip.compress(TEXT[:99]) + gzip.compress(TEXT[99:])),
    "bytes after gzip": ("gzip", gzip.compress(TEXT) + b"\n<!-- cached -->"),
    "no coding": ("UTF-8", TEXT),
    "none": ("", TEXT),
}


def refusal(body, coding, max_size=10**6):
    with pytest.raises(DownloadError) as raised:
        decode_body(body, coding.encode(), max_size)
    return raised.value


@pytest.mark.parametrize("case", CASES)
def test_a_body_is_decoded_or_passed_through(case):
    coding, body = CASES[case]
    assert decode_body(body, coding.encode(), 10**6) == TEXT


@pytest.mark.parametrize("coding", CODERS)
def test_the_limit_is_exact(coding):
    body = CODERS[coding](TEXT)
    assert decode_body(body, coding.encode(), len(TEXT)) == TEXT
    assert refusal(body, coding, len(TEXT) - 1).code == "too_large"


@pytest.mark.parametrize("coding", CODERS)
def test_a_bomb_is_refused_without_being_inflated(coding):
    bomb = CODERS[coding](bytes(20_000_000))
    tracemalloc.start()
    error = refusal(bomb, coding, 100_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (error.code, error.retryable) == ("too_large", False)
    assert peak < 2_000_000


@pytest.mark.parametrize("coding", CODERS)
def test_a_cut_stream_is_never_taken_for_whole(coding):
    error = refusal(CODERS[coding](TEXT)[:-20], coding)
    assert (error.code, error.retryable) == ("cut_short", True)


@pytest.mark.parametrize("coding", ["gzip", "deflate", "br", "zstd"])
def test_a_body_that_cannot_be_decoded_names_its_coding(coding):
    error = refusal(b"\xff" * 50, coding)
    assert error.code == "decoding"
    assert coding in str(error)


def test_an_empty_body_needs_no_decoding():
    assert decode_body(b"", b"gzip", 10) == b""


def test_a_tower_of_codings_is_refused():
    assert "more than 4 codings" in str(refusal(b"x", "gzip," * 5))
