"""A small web site on loopback, for trying jobs without troubling anyone."""

from crawld.practice.demo import demo_job
from crawld.practice.server import listen

__all__ = ["demo_job", "listen"]
