"""Tuning for crawld's own processes. When crawld is embedded in a program, none of it is done."""

import ctypes
import gc
import resource
import sys
from contextlib import suppress
from importlib import import_module

_MOST_DESCRIPTORS = 2**20
_M_MXFAST, _M_ARENA_MAX = 1, -8


def prepare_process() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _MOST_DESCRIPTORS if hard == resource.RLIM_INFINITY else min(hard, _MOST_DESCRIPTORS)
    if wanted > soft:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    # A page allocates thousands of short-lived objects; at the default of 700 the collector
    # would run several times for each.
    gc.set_threshold(50_000, 10, 10)
    gc.disable()  # until `end_start_up`
    # Otherwise each short-lived thread may leave a heap of its own behind.
    _glibc("mallopt", _M_ARENA_MAX, 1)
    # malloc's fast bins only delay the merging of free blocks, which each large page then forces.
    _glibc("mallopt", _M_MXFAST, 0)


def import_twisted_without_tls() -> None:
    """Twisted loads pyOpenSSL wherever it is installed. A supervisor has no use for those 10 MB."""
    if "OpenSSL" not in sys.modules:
        sys.modules["OpenSSL"] = None  # type: ignore[assignment]
        try:
            import_module("twisted.internet.posixbase")
        finally:
            del sys.modules["OpenSSL"]


def end_start_up() -> None:
    gc.freeze()  # what exists by now lasts as long as the process, so need never be searched
    gc.enable()


def return_free_memory() -> None:
    """malloc keeps the pages that a large page or batch has left, unless it is asked for them."""
    _glibc("malloc_trim", 0)


def _glibc(function: str, *arguments: int) -> None:
    with suppress(AttributeError):  # another C library
        getattr(ctypes.CDLL(None), function)(*arguments)
