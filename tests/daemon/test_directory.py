import os
import signal

from crawld.daemon.job_files import Changes, look
from tests.support.site import page
from tests.support.system import wait_until


def test_a_change_counts_once_two_looks_agree(tmp_path):
    path, changes = tmp_path / "job.toml", Changes()
    path.write_text("start = ")
    assert changes.settle(look(tmp_path)) == set()
    path.write_text('start = "http://a/"')
    assert changes.settle(look(tmp_path)) == set()
    assert changes.settle(look(tmp_path)) == {path}
    assert changes.settle(look(tmp_path)) == set()


def test_a_file_that_an_editor_moves_aside_is_never_seen_as_removed(tmp_path):
    path, changes = tmp_path / "job.toml", Changes()
    path.write_text("old")
    changes.accept(look(tmp_path))
    path.rename(tmp_path / "job.toml~")
    assert changes.settle(look(tmp_path)) == set()
    path.write_text("new")
    changes.settle(look(tmp_path))
    assert changes.settle(look(tmp_path)) == {path}
    assert list(changes.accepted) == [path]


def test_a_look_follows_links_and_a_directory_that_is_swapped_whole(tmp_path):
    for release in ("a", "b"):
        (tmp_path / release).mkdir()
        (tmp_path / release / "job.toml").symlink_to(tmp_path / f"{release}.txt")
    etc = tmp_path / "etc"
    etc.symlink_to("a")
    looks = [look(etc)]
    (tmp_path / "a.txt").write_text("the link's target appears")
    looks.append(look(etc))
    etc.unlink()
    assert look(etc) == {}
    etc.symlink_to("b")
    (tmp_path / "b.txt").write_text("another release")
    looks.append(look(etc))
    assert len({listing[etc / "job.toml"] for listing in looks}) == 3


def test_files_are_picked_up_edited_and_removed_while_the_daemon_runs(project, launch, serve):
    site = serve({"/": page("首页"), "/other": page("other")})
    daemon = launch()
    text = f'start = "{site.url}/"\n[http]\ndelay = 0\n'
    target = project.root / "elsewhere.txt"
    target.write_text(text)
    (project.etc / "link.toml").symlink_to(target)
    (project.etc / "新闻.toml").write_text(text, encoding="utf-8-sig")
    project.write(".#新闻.toml", "an editor's lock")
    project.write("broken.toml", "strat = 1")
    for name in ("link", "新闻"):
        daemon.wait_for(name, outcome="finished")
        assert daemon.titles(name) == ["首页"]
    assert "strat" in daemon.wait_for("broken", state="invalid")["error"]

    target.write_text(text.replace('/"', '/other"'))
    project.write("broken.toml", text)
    (project.etc / "新闻.toml").unlink()
    daemon.wait_for("link", run=2, outcome="finished")
    assert daemon.titles("link") == ["other"]
    daemon.wait_for("broken", outcome="finished", error=None)
    wait_until(lambda: list(daemon.jobs()) == ["broken", "link"])
    assert daemon.titles("新闻") == ["首页"]

    daemon.restart()
    assert [(job["state"], job["run"]) for job in daemon.jobs().values()] == [
        ("idle", 1),
        ("idle", 2),
    ]


def test_a_running_crawl_keeps_its_queue_through_edits_breakage_and_removal(project, launch, chain):
    path = project.job(chain.job())
    daemon = launch()
    daemon.wait_for(pages=lambda pages: pages)

    for broken in ("start = [", chain.job('pipelines = "missing:Class"')):
        project.job(broken)
        daemon.ask("reload")
        job = daemon.wait_for(state="running", invalid=True, error=bool)
        daemon.wait_for(pages=lambda pages, before=job["pages"]: pages > before)

    project.job(chain.job() + 'user_agent = "edited"\n')
    wait_until(lambda: chain.site.hits[-1].headers["User-Agent"] == "edited")

    text = path.read_text()
    path.unlink()
    wait_until(lambda: not daemon.jobs())
    path.write_text(text)
    daemon.wait_for(state="running")
    titles = chain.finish()
    daemon.wait_for(run=1, outcome="finished")
    assert daemon.titles() == titles
    assert sorted(chain.site.paths) == sorted(set(chain.site.paths))


def test_an_edit_that_comes_as_a_run_is_ending_gets_a_run_of_its_own(project, launch, serve):
    site = serve({"*": page("only")})
    project.write(
        "slow.py",
        f"""
        import os
        from crawld.util.clock import sleep

        class Slow:
            @classmethod
            def from_crawler(cls, crawler):
                cls.crawler = crawler
                return cls()

            def process_item(self, item):
                return item

            async def close_spider(self, spider):
                self.crawler.log.error("closing")
                while not os.path.exists("{project.root}/go"):
                    await sleep(self.crawler.reactor, 0.05)
        """,
    )
    project.job(f'start = "{site.url}/old"\npipelines = "slow:Slow"')
    daemon = launch()
    wait_until(lambda: "job: closing" in daemon.output)
    project.job(f'start = "{site.url}/new"\npipelines = "slow:Slow"')
    daemon.ask("reload")
    (project.root / "go").touch()
    daemon.wait_for(run=2, state="idle")
    assert site.paths == ["/old", "/new"]


def test_sighup_reads_edited_python_again(project, launch, chain):
    pipeline = "class Mark:\n def process_item(self, item):\n  return item | {'mark': %d}\n"
    project.write("marks.py", pipeline % 1)
    project.job(chain.job('pipelines = "marks:Mark"'))
    daemon = launch()
    daemon.wait_for(items=lambda items: items)
    project.write("marks.py", pipeline % 2)
    os.kill(daemon.process.pid, signal.SIGHUP)
    wait_until(lambda: {item["mark"] for item in daemon.items()} == {1, 2})


def test_a_log_that_was_moved_aside_is_begun_anew(project, launch):
    daemon, log = launch(), project.state / "crawld.log"
    wait_until(lambda: log.exists() and "ready" in log.read_text())
    log.rename(log.with_suffix(".old"))
    daemon.ask("reload")
    wait_until(lambda: log.exists() and "reload (command)" in log.read_text())


def test_a_bad_crawld_toml_leaves_the_old_settings_in_force(project, launch, chain):
    project.job(chain.job(), "a")
    project.job(chain.job(), "b")
    daemon = launch("max_running = 1")
    daemon.configure("max_runing = 2")
    done = project.crawld("reload")
    assert (done.returncode, "max_runing" in done.stderr) == (2, True)
    assert "max_runing" in daemon.ask("status")["error"]
    assert daemon.jobs()["b"]["state"] == "waiting"

    daemon.configure("max_running = 2\n[defaults.http]\nuser_agent = 'shared'")
    daemon.wait_for("b", state="running")
    wait_until(lambda: "shared" in [hit.headers["User-Agent"] for hit in chain.site.hits])
    assert daemon.ask("status")["error"] is None
