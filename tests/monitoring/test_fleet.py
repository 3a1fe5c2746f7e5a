"""A fleet's job, as each of its nodes reports it."""

from tests.monitoring.helpers import WEB, details, get, metrics, port_of
from tests.support.system import wait_until


def test_every_node_has_the_fleets_figures_and_an_outage_is_told(nodes, cluster, chain, hook):
    first, second = nodes.start(), nodes.start()
    fleet = f'{WEB}[fleet]\ndatabase = "{nodes.database}"\n'
    for daemon, alerts in ((first, hook.settings), (second, "")):
        daemon.configure(fleet + alerts)
        daemon.ask("reload")
    for daemon in (first, second):
        daemon.project.job(chain.job("fleet = true"))
        daemon.wait_for(items=bool)

    cluster.stop()
    hook.wait_for("fleet jobs are held up")
    wait_until(lambda: "problem" in details(first))
    assert get(port_of(first), "/healthz").status == 200
    cluster.start()
    hook.wait_for("fleet jobs go on again")

    count = len(chain.finish())
    for daemon in (first, second):
        daemon.wait_for(state="idle", outcome="finished")
        wait_until(lambda node=daemon: details(node)["runs"][0]["items"] == count)
        assert metrics(daemon)["items_total"] == count
        assert "Traceback" not in daemon.output
    assert len(hook.titles) == 2
