import os
import subprocess
import sys

SCRIPT = """
import logging, pathlib
from crawld.cli import daemon_log
daemon_log.MAX_BYTES = 300
handler = daemon_log.DaemonLog()
log = logging.getLogger("crawld.daemon")
for number in range(100):
    log.info("line %d", number)
log.info("routine", extra={"job": "新闻"})
log.error("two\\nlines", extra={"job": "新闻"})
handler.open(pathlib.Path())
writer = handler._writer
handler.close()
writer.join()
"""


def test_the_log_rotates_and_the_journal_gets_priorities(tmp_path):
    journal = tmp_path / "journal"
    with journal.open("w") as stream:
        facts = journal.stat()
        env = os.environ | {"JOURNAL_STREAM": f"{facts.st_dev}:{facts.st_ino}"}
        command = [sys.executable, "-c", SCRIPT]
        subprocess.run(command, cwd=tmp_path, env=env, stderr=stream, check=True)
    assert len(list(tmp_path.glob("crawld.log*"))) == 6
    assert (tmp_path / "crawld.log").read_text().endswith("ERROR   新闻: two\nlines\n")
    assert journal.read_text().endswith("<6>line 99\n<3>新闻: two\n<3>lines\n")
