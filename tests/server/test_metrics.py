from bythebook import Engine
from support.server import Served


def test_with_the_store_down_a_known_scraper_gets_the_other_metrics(tmp_path):
    (folder := tmp_path / "disk").mkdir()
    with Engine(folder / "store.db") as engine, Served(engine) as server:
        known, revoked, new = (server.http(name, "auditor") for name in ("cho", "dee", "eve"))
        agent = server.http()
        assert "bythebook_store_up 1.0" in known.get("/metrics").text
        assert revoked.get("/metrics").is_success
        engine.tokens.revoke(next(t.id for t in engine.tokens.list() if t.person == "dee"))
        assert [each.get("/metrics").status_code for each in (revoked, agent)] == [401, 403]

        folder.rename(tmp_path / "unmounted")

        text = known.get("/metrics").text
        assert "bythebook_store_up 0.0" in text
        assert "bythebook_request_seconds_count" in text
        assert "bythebook_open_holds" not in text
        assert {each.get("/metrics").status_code for each in (revoked, agent, new)} == {503}
        assert known.get("/v1/me").status_code == 503
