from tests.fleet.test_store import Member


def test_a_fresh_run_drops_the_cookies_and_the_login_and_no_other_shelf(database, tmp_path):
    member = Member(database, tmp_path)
    keys = [("cookies", "site.test"), ("login", "account"), ("checks", "cookies")]
    member.commit(shelves=dict.fromkeys(keys, "1"))
    member.store.close()
    member.store.open(2)
    member.store.begin(2, 2, "fresh")
    assert [member.store.shelf_value(*key) for key in keys] == [None, None, "1"]
    member.store.close()
