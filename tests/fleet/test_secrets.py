"""Each node sends its own copy of a secret, and the shared database holds none."""

from tests.fleet.nodes import exported, hosts_of
from tests.support.postgres import query
from tests.support.site import Reply, page
from tests.support.system import wait_until

KEY = "f3A9c27Be61d40aa"


def test_secrets_are_sent_by_every_node_and_are_not_in_the_database(nodes, database, serve):
    last = [10**6]

    def answer(hit):
        number = int(hit.path[1:].partition("?")[0])
        links = [f"/{number + 1}?api_key={KEY}"] if number < last[0] else []
        return Reply(page(number, *links), delay=0.05)

    sites = [serve({"*": answer, "/robots.txt": ""}, f"127.0.0.{n}") for n in (2, 3)]
    job = f"""
        fleet = true
        start = {[f"{site.url}/0?api_key={KEY}" for site in sites]}
        pages.p.fields.title = "h1"
        pages.p.follow = {{ css = "a", post_json.token.file = "token" }}
        [http]
        delay = 0
        params.k.file = "token"
    """
    tokens = [f"{KEY}node{n}" for n in (1, 2)]
    first, _ = (nodes.start(files={"token": token}, job=job) for token in tokens)
    wait_until(lambda: hosts_of(first.jobs()["job"]) == [1, 1])
    wait_until(lambda: any(tokens[1].encode() in hit.body for site in sites for hit in site.hits))
    assert all(node["agrees"] for node in first.jobs()["job"]["nodes"])
    listing = "SELECT table_schema, table_name FROM information_schema.tables"
    tables = query(database, f"{listing} WHERE table_schema !~ '^(pg_|information)'")
    rows = str([query(database, f"SELECT * FROM {'.'.join(table)}") for table in tables])
    assert "api_key=***" in rows and KEY not in rows
    last[0] = 0
    first.wait_for(outcome="finished")
    assert {item["_url"].partition("?")[2] for item in exported(first)} == {"api_key=***"}
    queries = {path.partition("?")[2] for site in sites for path in site.paths}
    assert queries == {f"api_key={KEY}&k={token}" for token in tokens}
