"""A PostgreSQL URL, and how to speak of it without giving its password away."""

_MALFORMED = (
    "is not a PostgreSQL URL such as postgresql://user:password@host/name "
    "(in a password, write @ as %40, / as %2F, % as %25 and a space as %20)"
)

# Options that the URL may overrule.
CONNECTION_DEFAULTS = {
    # For a connection that is being made, or whose other end has vanished.
    "connect_timeout": "5",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "tcp_user_timeout": "15000",
    # Of several hosts, libpq would otherwise take the first that answers, though it is a standby.
    "target_session_attrs": "primary",
}


def parts_of(url: str) -> dict[str, str]:
    """Its libpq options. Raises ValueError with a message that quotes nothing of it."""
    import psycopg
    from psycopg.conninfo import conninfo_to_dict

    # What libpq says about a URL that it cannot read quotes the URL. It also takes the rest
    # of a password with a bare @ or / for the host, port or name, which are shown.
    try:
        parts = {key: str(value) for key, value in conninfo_to_dict(url).items()}
        for host in parts.get("host", "").split(","):
            if not host.startswith("/"):  # else the directory of a socket
                host.encode("idna")  # as looking it up will
    except (psycopg.Error, UnicodeError):
        raise ValueError(_MALFORMED) from None
    port = parts.get("port", "0").replace(",", "") or "0"
    misread = "@" in parts.get("host", "") + parts.get("dbname", "") or not port.isdecimal()
    if misread or not parts:
        raise ValueError(_MALFORMED)
    return parts


def server_of(parts: dict[str, str]) -> str:
    return ":".join(parts[key] for key in ("host", "port") if key in parts) or "this machine"


def cause_of(error: Exception) -> str:
    """One line. Of a URL that it could read, libpq quotes only the user and the name."""
    first, *rest = str(error).strip().split("\n")
    # Where several addresses were tried, psycopg adds a line for each.
    attempts = [line for line in rest if line.startswith("- host")] or [first]
    causes = (line.rpartition("failed: ")[2].removeprefix("FATAL:") for line in attempts)
    return "; ".join(dict.fromkeys(map(str.strip, causes)))
