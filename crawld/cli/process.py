"""What a process that crawls does for itself. The library leaves all this to its host."""

import gc
import resource
from contextlib import suppress

_MOST_DESCRIPTORS = 2**20


def prepare_process() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _MOST_DESCRIPTORS if hard == resource.RLIM_INFINITY else min(hard, _MOST_DESCRIPTORS)
    if wanted > soft:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    # A page allocates thousands of short-lived objects; at the default of 700 the collector
    # would run several times for each.
    gc.set_threshold(50_000, 10, 10)
