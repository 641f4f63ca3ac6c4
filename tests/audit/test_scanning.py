"""Reading chosen streams a page at a time, as `stats`, `log` and `export` do."""

import uuid
from contextlib import closing

import pytest

from bythebook import wiring
from bythebook.persistence.store import ChainedEvent


def stream_id(number):
    return str(uuid.UUID(int=number))


def events(lengths):
    return [
        ChainedEvent(stream_id(number), version, "Any.Topic", b"{}", b"{}", b"link")
        for number, length in lengths.items()
        for version in range(1, length + 1)
    ]


@pytest.mark.parametrize("lengths", [(7, 7), (6, 1, 1), (1, 20, 1), (14,), (3, 3, 3, 3, 3)])
def test_each_event_comes_once_and_in_order_wherever_a_page_ends(db, lengths):
    wanted = {2 * number + 1: length for number, length in enumerate(lengths)}
    with closing(wiring.open_store(db, 30)) as store:
        archive = wiring.archive_of(store)
        archive.add_events(events(wanted | dict.fromkeys(range(0, 12, 2), 2)))
        pages = list(archive.scan([stream_id(number) for number in reversed(wanted)]))
    assert [row[:2] for page in pages for row in page] == [
        (event.originator_id, event.originator_version) for event in events(wanted)
    ]
    assert all(0 < len(page) <= 7 for page in pages)


def test_postgres_reads_the_chosen_streams_and_not_those_between(postgres, monkeypatch):
    """Counted in blocks of the store, as Postgres reports them."""

    def blocks_read(streams):
        blocks = []
        with closing(wiring.open_store(postgres.new_store(), 30)) as store:
            query = store.query
            query(
                "INSERT INTO bythebook_events (originator_id, originator_version, topic, state,"
                " link) SELECT lpad(to_hex(number), 32, '0')::uuid, version, '', '', ''"
                f" FROM generate_series(1, {streams}) number, generate_series(1, 5) version"
            )
            query("ANALYZE bythebook_events")

            def counted(statement, values=()):
                ((found,),) = query(f"EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) {statement}", values)
                blocks.extend(found[0]["Plan"][f"Shared {how} Blocks"] for how in ("Hit", "Read"))
                return query(statement, values)

            monkeypatch.setattr(store, "query", counted)
            chosen = [stream_id(number) for number in range(1, streams, streams // 10)]
            assert sum(map(len, wiring.archive_of(store).scan(chosen))) == 50
        return sum(blocks)

    assert blocks_read(20_000) <= 2 * blocks_read(1_000)
