"""A cookie, as the jar and the browser exchange it."""

from typing import NamedTuple


class Cookie(NamedTuple):
    """Its text is Latin-1, so that it keeps its bytes.

    A jar stores it as a list of these fields. Lists that end at `secure` are read too.
    """

    name: str
    value: str
    domain: str
    path: str = "/"
    expires: float | None = None
    host_only: bool = True
    secure: bool = False
    http_only: bool | None = None  # None: it was stored without this flag
    same_site: str = ""  # "Strict", "Lax" or "None", if the site named one
    is_pinned: bool = False  # the login or the spider set it, so it is among the last to go

    @property
    def size(self) -> int:
        """The bytes that it takes in a Cookie header."""
        return len(self.name) + len(self.value) + len("=; ")
