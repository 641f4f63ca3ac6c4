"""A page of runs must cost the same however long the history is."""

import pytest

from bythebook import Engine


@pytest.mark.parametrize(
    "wanted",
    [{"held": True}, {"deviated": True}, {"params": {"env": "prod"}, "approved_by": "ben"}],
    ids=str,
)
def test_sqlite_reads_no_whole_table_for_a_filtered_page(tmp_path, monkeypatch, wanted):
    with Engine(tmp_path / "store.db") as engine:
        database, steps = engine._repository.store, []
        query = database.query

        def explained(statement, values=()):
            steps.extend(row[-1] for row in query(f"EXPLAIN QUERY PLAN {statement}", values))
            return query(statement, values)

        monkeypatch.setattr(database, "query", explained)
        engine.audit.runs(**wanted)
    assert any("bythebook_attention" in step for step in steps)
    assert [step for step in steps if step.startswith("SCAN")] == []
