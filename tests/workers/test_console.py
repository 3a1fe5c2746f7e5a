"""Which process a line of the console runs in."""

from tests.support.daemon import Telnet


def test_python_runs_in_the_selected_worker_and_ctrl_c_ends_only_that(project, launch, chain):
    project.job(chain.job())
    daemon = launch()
    worker = daemon.wait_for(pages=bool)["pid"]
    with Telnet(daemon.console_port) as console:
        run = console.log_in(daemon.password).run
        run("import os")
        assert run("os.getpid()") == str(worker)
        assert "use(daemon)" in run("daemon.registry")

        console.send("print('spin' + 'ning'); [0 for _ in iter(int, 1) if 0]\r")
        console.read_until("spinning")
        console.send("\x03")
        console.read_until(">>> ")
        assert run("engine.running").endswith("True")
        daemon.wait_for(pid=worker, restarts=0)

        assert run("use(daemon)") == "using the daemon"
        assert run("__import__('os').getpid()") == str(daemon.process.pid)
        run("use('job')")
        assert "its process exited with status 4" in run("os._exit(4)")
        daemon.wait_for(restarts=1, pid=lambda pid: pid not in (None, worker))
        assert "NameError" in run("os")

    titles = chain.finish()
    daemon.wait_for(outcome="finished", failed=0)
    assert daemon.titles() == titles
