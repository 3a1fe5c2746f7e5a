"""Who may read the state."""

import stat

from crawld.store.layout import close_state_directory
from crawld.store.sqlite.store import SqliteStore
from tests.support.site import page


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_new_state_is_closed_to_others_and_an_output_keeps_the_umask(project, serve):
    job = project.job(f'start = "{serve({"/": page("home")}).url}/"')
    assert project.start("run", job, "-o", "out.csv", umask=0o022).wait() == 0
    directories = (project.state, project.state / "jobs", project.directory())
    assert list(map(mode, directories)) == [0o750] * 3
    assert mode(project.directory() / "state.db") == 0o640
    assert mode(project.root / "out.csv") == 0o644


def test_state_that_was_open_is_closed_and_its_group_keeps_its_rights(tmp_path):
    directory = tmp_path / "state/jobs/job"
    store = SqliteStore(directory)
    store.open(0)
    store.close()
    for path, wide in [(directory, 0o2775), (directory.parent, 0o755), (store.path, 0o664)]:
        path.chmod(wide)
    store.open(0)
    assert {mode(path) for path in directory.glob("state.db*")} == {0o660}
    store.close()
    assert (mode(directory), mode(directory.parent)) == (0o2770, 0o750)


def test_a_directory_that_holds_other_things_stays_open_around_the_state(tmp_path):
    tmp_path.chmod(0o755)
    for name in ("notes.txt", "crawld.log.1"):
        (tmp_path / name).touch()
        (tmp_path / name).chmod(0o644)
    close_state_directory(tmp_path)
    paths = (tmp_path, tmp_path / "notes.txt", tmp_path / "crawld.log.1")
    assert list(map(mode, paths)) == [0o755, 0o644, 0o640]
