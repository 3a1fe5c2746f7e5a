import textwrap

import pytest

from crawld.config import load_job, load_settings
from crawld.exceptions import ConfigError


@pytest.fixture
def load(tmp_path):
    """Loads a job from its text, under the crawld.toml of the same folder."""

    def load(text, name="job"):
        path = tmp_path / f"{name}.toml"
        path.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())
        return load_job(path, load_settings(tmp_path).defaults)

    return load


@pytest.fixture
def problems(load, tmp_path):
    """The lines of the error that a job's text gives, without the folder's name."""

    def problems(text, name="job"):
        with pytest.raises(ConfigError) as caught:
            load(text, name)
        return str(caught.value).replace(f"{tmp_path}/", "").splitlines()

    return problems
