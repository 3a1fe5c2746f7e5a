"""Where a fleet's database is, and how to speak of it without giving its password away."""

from dataclasses import dataclass, field

import psycopg
from psycopg.conninfo import conninfo_to_dict

from crawld.exceptions import ConfigError

_MALFORMED = (
    "crawld.toml: [fleet] database is not a PostgreSQL URL such as "
    "postgresql://user:password@host/name "
    "(in a password, write @ as %40, / as %2F, % as %25 and a space as %20)"
)


@dataclass(frozen=True)
class Address:
    """The URL of a fleet's database, and how long a node's lease lasts."""

    url: str = field(repr=False)
    lease: float  # seconds

    def __post_init__(self) -> None:
        # What libpq says about a URL that it cannot read quotes the URL. It also takes the rest
        # of a password with a bare @ or / for the host, port or name, which are shown.
        try:
            parts = self.parts
            for host in parts.get("host", "").split(","):
                if not host.startswith("/"):  # else the directory of a socket
                    host.encode("idna")  # as looking it up will
        except (psycopg.Error, UnicodeError):
            raise ConfigError(_MALFORMED) from None
        port = parts.get("port", "0").replace(",", "") or "0"
        misread = "@" in parts.get("host", "") + parts.get("dbname", "") or not port.isdecimal()
        if misread or not parts:
            raise ConfigError(_MALFORMED)

    @property
    def parts(self) -> dict[str, str]:
        return {key: str(value) for key, value in conninfo_to_dict(self.url).items()}

    def explain(self, error: Exception) -> str:
        """One line. Of a URL that it could read, libpq quotes only the user and the name."""
        parts = self.parts
        first, *rest = str(error).strip().split("\n")
        # Where several addresses were tried, psycopg adds a line for each.
        attempts = [line for line in rest if line.startswith("- host")] or [first]
        causes = (line.rpartition("failed: ")[2].removeprefix("FATAL:") for line in attempts)
        cause = "; ".join(dict.fromkeys(map(str.strip, causes)))
        place = ":".join(parts[key] for key in ("host", "port") if key in parts) or "this machine"
        return f"cannot use the fleet's database at {place}: {cause}"
