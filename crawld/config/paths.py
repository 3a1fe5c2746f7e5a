"""Where the config and state directories are, and which files are jobs."""

import os
from pathlib import Path

from crawld.config.document import Document, suggest
from crawld.exceptions import ConfigError

SETTINGS_FILE = "crawld.toml"
SYSTEM_DIR = Path("/etc/crawld")
MAX_NAME_BYTES = 200


def absolute(path: str | Path, base: Path = Path()) -> Path:
    """Symbolic links are not resolved, since a deployment may point one at a new release."""
    return (base / os.path.expanduser(path)).absolute()  # noqa: PTH111 (Path's raises on "~name")


def config_dir(flag: str | Path | None = None) -> Path:
    if chosen := flag or os.environ.get("CRAWLD_CONFIG"):
        return absolute(chosen)
    return absolute("etc" if Path("etc", SETTINGS_FILE).is_file() else SYSTEM_DIR)


def state_dir(flag: str | Path | None, config_dir: Path) -> Path:
    if chosen := flag or os.environ.get("CRAWLD_STATE"):
        return absolute(chosen)
    configured = read_settings(config_dir).data.get("state_dir")
    if configured and isinstance(configured, str):
        return absolute(configured, config_dir)
    if from_systemd := os.environ.get("STATE_DIRECTORY"):
        return absolute(from_systemd.split(":")[0])
    import platformdirs

    return platformdirs.user_state_path("crawld")


def read_settings(config_dir: Path) -> Document:
    """crawld.toml as written; empty if there is none."""
    path = config_dir / SETTINGS_FILE
    return Document.read(path) if os.path.lexists(path) else Document(str(path), {})


def job_files(config_dir: Path) -> list[Path]:
    """The job files of a directory, by name; none if the directory does not exist."""
    try:
        names = [name for name in os.listdir(config_dir) if _is_job_file(name)]  # noqa: PTH208
    except FileNotFoundError:
        return []
    except OSError as error:
        raise ConfigError(f"{config_dir}: cannot be read: {error.strerror}") from None
    paths = (config_dir / name for name in sorted(names))
    return [path for path in paths if not os.path.isdir(path)]  # noqa: PTH112 (never raises)


def is_path(given: str) -> bool:
    """Whether a command's JOB is the path of a file, and not the name of a job."""
    return given.endswith(".toml") or "/" in given


def job_file(given: str, config_dir: Path) -> Path:
    if is_path(given):
        return Path(given)
    files = {path.stem: path for path in job_files(config_dir)}
    if given not in files:
        raise ConfigError(f"there is no job {given!r} in {config_dir}{suggest(given, files)}")
    return files[given]


def _is_job_file(name: str) -> bool:
    leftover = name.startswith((".", "#", "~"))
    return name.endswith(".toml") and name != SETTINGS_FILE and not leftover


def check_job_name(name: str) -> None:
    """Raises ValueError unless the name is safe as one directory under jobs/."""
    if not name or name != name.strip():
        raise ValueError("a job name cannot be empty, or begin or end with a space")
    if name.startswith((".", "-")):
        raise ValueError(f"a job name cannot begin with {name[0]!r}")
    for character in name:
        if character in "/\\" or not (character.isprintable() or character == "\u3000"):
            raise ValueError(f"a job name cannot hold {character!r}")
    if len(name.encode()) > MAX_NAME_BYTES:
        raise ValueError(f"a job name is at most {MAX_NAME_BYTES} bytes long")
