import pytest

from crawld.download.chromium import find_chromium


@pytest.fixture
def install(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}/early:{tmp_path}/late")

    def install(name, script=""):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
        return str(path)

    return install


@pytest.mark.parametrize("other", ["late/google-chrome", "late/chromium"])
def test_a_snap_is_chosen_only_if_there_is_nothing_else(install, tmp_path, other):
    assert find_chromium() is None
    wrapper = install("early/chromium-browser", 'exec /snap/bin/chromium "$@"')
    assert find_chromium() == wrapper
    (tmp_path / "early/chromium").symlink_to(install("usr/snap"))
    real = install(other)
    assert find_chromium() == real
