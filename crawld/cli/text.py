"""Wording for the terminal."""

from crawld.util.text import counted, printable, printable_json

__all__ = ["counted", "printable", "printable_json"]
