"""Where a fleet's database is, and how to speak of it without giving its password away."""

from dataclasses import dataclass, field

from crawld.config import database_url
from crawld.exceptions import ConfigError


@dataclass(frozen=True)
class Address:
    """The URL of a fleet's database, and how long a node's lease lasts."""

    url: str = field(repr=False)
    lease: float  # seconds

    def __post_init__(self) -> None:
        try:
            database_url.parts_of(self.url)
        except ValueError as error:
            raise ConfigError(f"crawld.toml: [fleet] database {error}") from None

    @property
    def parts(self) -> dict[str, str]:
        return database_url.parts_of(self.url)

    def explain(self, error: Exception) -> str:
        server = database_url.server_of(self.parts)
        return f"cannot use the fleet's database at {server}: {database_url.cause_of(error)}"
