"""Runs crawld, and writes to sampler.json how much of its CPU time went on keeping samples.

Two crawls differ by more than the sampler costs, so it is timed within one. Reading the clock
counts against it.
"""

import atexit
import json
import time
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

from crawld.authoring.sampler import Sampler
from crawld.cli import main

_seconds: dict[str, float] = {}


def _timed(function: Callable[..., Any]) -> Callable[..., Any]:
    name = function.__name__
    _seconds[name] = 0

    @wraps(function)
    def timed(*arguments: Any) -> Any:
        began = time.thread_time()
        result = function(*arguments)
        _seconds[name] += time.thread_time() - began
        return result

    return timed


def _report() -> None:
    Path("sampler.json").write_text(json.dumps({"all": time.process_time(), "own": _seconds}))


if __name__ == "__main__":
    for method in ("__init__", "process_spider_output", "_store"):
        setattr(Sampler, method, _timed(getattr(Sampler, method)))
    atexit.register(_report)
    main(prog_name="crawld")
