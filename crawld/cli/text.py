"""Wording for the terminal."""


def printable(text: str) -> str:
    """Text from a site must not be able to steer the terminal."""
    return "".join(c if c.isprintable() or c == "\u3000" else ascii(c)[1:-1] for c in text)


def counted(count: float, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
