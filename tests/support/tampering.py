"""What somebody with write access to the database can do, behind the engine's back."""

from hashlib import sha256

from bythebook.domain import chain
from support.helpers import sql

ONE_EVENT = "WHERE originator_id = ? AND originator_version = ?"


def stored(db, column, stream_id, version):
    return sql(db, f"SELECT {column} FROM bythebook_events {ONE_EVENT}", stream_id, version)[0][0]


def put(db, column, value, stream_id, version):
    sql(db, f"UPDATE bythebook_events SET {column} = ? {ONE_EVENT}", value, stream_id, version)


def edit(db, column, old, new, stream_id, version):
    value = stored(db, column, stream_id, version)
    assert old in value
    put(db, column, value.replace(old, new), stream_id, version)


def delete(db, stream_id, first, last=1000):
    between = "originator_id = ? AND originator_version BETWEEN ? AND ?"
    sql(db, f"DELETE FROM bythebook_events WHERE {between}", stream_id, first, last)


def swap(db, stream_id, one, other):
    for old, new in ((one, 9999), (other, one), (9999, other)):
        put(db, "originator_version", new, stream_id, old)


def forge(db, column, old, new, stream_id, version):
    """An edit, with every digest and link after it made anew."""
    digest = sha256(stored(db, "free_text", stream_id, version)).hexdigest().encode()
    edit(db, column, old, new, stream_id, version)
    fresh = sha256(stored(db, "free_text", stream_id, version)).hexdigest().encode()
    edit(db, "state", digest, fresh, stream_id, version)
    link = chain.NO_LINK
    every = "SELECT originator_version, topic, state FROM bythebook_events WHERE originator_id = ?"
    for number, topic, state in sorted(sql(db, every, stream_id)):
        link = chain.link(stream_id, number, topic, state, link)
        put(db, "link", link, stream_id, number)


def found(verdict):
    """Where a verdict says that the record is broken."""
    assert (verdict.status == "broken") == bool(verdict.findings)
    return [(finding.stream_id, finding.version) for finding in verdict.findings]
