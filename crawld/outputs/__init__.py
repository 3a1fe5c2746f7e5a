"""Delivery of committed items to files, tables and webhooks."""

from crawld.outputs.plan import for_file

__all__ = ["for_file"]
