"""Wording for the terminal."""

from crawld.util.text import printable, printable_json

__all__ = ["counted", "printable", "printable_json"]


def counted(count: float, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
