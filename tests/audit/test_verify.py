from support.stories import release


def test_an_honest_store_verifies(engine, tmp_path):
    run = release(engine, tmp_path)
    verdict = engine.audit.verify()
    assert (verdict.status, verdict.findings, verdict.streams) == ("intact", [], 3)
    assert engine.audit.verify(run.id).ok
