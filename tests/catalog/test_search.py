"""Search and match, which must find the same on both stores."""

from hypothesis import given
from hypothesis import strategies as st

from bythebook.domain.catalog.entries import ENTRY
from bythebook.persistence.store import Query
from bythebook.projections import search_terms
from bythebook.projections.tables import rows_of
from support.documents import names, skill
from support.helpers import protocol, refused, sql


def test_a_hit_counts_for_more_the_nearer_it_is_to_the_name(catalog):
    padding = [f"Step about topic{n}" for n in range(60)]
    catalog.add(protocol("Feed the walrus", name="A step"))
    catalog.add(protocol(name="B description", description="For a walrus."))
    catalog.add(protocol(name="C trigger", triggers=["walrus escaped"]))
    catalog.add(protocol(*padding, name="D walrus care"))
    catalog.add(protocol(name="Walrus"))
    catalog.add(protocol(name="Unrelated"))

    ranked = ["Walrus", "D walrus care", "C trigger", "B description", "A step"]
    assert names(catalog.search("walrus")) == ranked
    assert names(catalog.search("walrus", limit=2)) == ranked[:2]


def test_filters_narrow_a_search_or_a_list(catalog):
    catalog.add(protocol(name="Rotate keys", area="Security", tags=["vault"]))
    catalog.add(protocol(name="Rotate logs", area="ops"))
    catalog.add(skill("Rotation advice", area="ops"))

    assert names(catalog.search("rotate", area="security")) == ["Rotate keys"]
    assert names(catalog.search("rotate", area="ops", kind="skill")) == ["Rotation advice"]
    assert names(catalog.search(kind="protocol")) == ["Rotate keys", "Rotate logs"]
    assert names(catalog.list(area="OPS")) == ["Rotate logs", "Rotation advice"]
    assert names(catalog.search("vault")) == ["Rotate keys"]
    with refused("invalid_argument", "protocol, skill or policy"):
        catalog.search("rotate", kind="runbook")


def test_every_word_is_wanted_until_nothing_has_them_all(catalog):
    catalog.add(protocol(name="Restore PostgreSQL"))
    catalog.add(protocol(name="Restore a file"))
    assert names(catalog.search("how do I restore postgres?")) == ["Restore PostgreSQL"]
    assert names(catalog.search("restore my lost file")) == ["Restore a file", "Restore PostgreSQL"]
    assert catalog.search("unheard of") == []


def test_words_are_found_in_any_script(catalog):
    queries = {
        "数据库备份流程": ["备份", "数据库", "库", "如何备份数据库"],
        "サーバーを再起動する": ["再起動", "サーバー", "ｻｰﾊﾞｰ"],
        "인증서를 갱신합니다": ["인증서", "갱신"],
        "สำรองข้อมูลทุกวัน": ["ข้อมูล"],
        "Перезапуск Сервера": ["сервер", "ПЕРЕЗАПУСК"],
        "डेटाबेस बैकअप": ["बैकअप"],
        "نَسْخ احتياطي": ["نسخ"],
        "Déployer à la Straße": ["deployer", "STRASSE"],
        "更新nginx配置": ["nginx", "配置"],
        "Fix disk_usage in /var/log-2": ["usage", "/var/log-2"],
    }
    for name in queries:
        catalog.add(protocol(name=name))
    for name, asked in queries.items():
        assert [names(catalog.search(query)) for query in asked] == [[name]] * len(asked), name


def test_a_query_is_only_ever_words(catalog):
    entry = catalog.add(protocol())
    for query in ['"', "a' OR '1'='1", "NEAR(x y)", "x:* & !y", "%", "\0", "\\", entry.id[:8]]:
        assert catalog.search(query) == catalog.match(query) == []
    assert names(catalog.search('"deploy* -(')) == ["Deploy"]
    assert catalog.search(" ".join(f"w{n}" for n in range(9000))) == []


@given(st.text())
def test_whatever_is_sought_is_present_and_plain(text):
    assert set(search_terms.sought(text)) <= set(search_terms.present(text))
    assert all(term.isascii() and term.isalnum() for term in search_terms.present(text))


def test_only_the_latest_version_is_searched(catalog, db):
    catalog.add(protocol("Feed the walrus"))
    catalog.add(protocol("Feed the otter"))
    assert catalog.search("walrus") == []
    assert [hit.version for hit in catalog.search("otter")] == [2]
    sql(db, "DELETE FROM bythebook_search")
    assert catalog.search("otter") == []


def test_an_entrys_rows_follow_from_its_events_alone(catalog, reopen):
    catalog.add(protocol("Feed the walrus"))
    entry = catalog.add(protocol("喂养海象", triggers=["feeding time"], area="Zoo"))
    repository = reopen()._repository
    rows = rows_of(ENTRY, repository.streams.replay(ENTRY, entry.id, None).state)
    assert [repository.store.select(Query(type(row))) for row in rows] == [[rows[0]], [rows[1]]]


def test_a_document_with_more_words_than_an_index_holds_is_added(catalog):
    body = "".join(chr(0x4E00 + (n * n + n // 97) % 20000) for n in range(40_000))
    catalog.add(skill("Long", f"walrus {body}"))
    assert names(catalog.search("walrus")) == ["Long"]


def test_match_suggests_protocols_whose_trigger_is_in_one_sentence(catalog):
    catalog.add(protocol(name="Release", triggers=["release", "发布新版本"]))
    catalog.add(protocol(name="Undo", triggers=["roll back the release"]))
    catalog.add(protocol("Release the lock", name="No trigger"))
    catalog.add(skill(triggers=["release"]))

    assert names(catalog.match("Could you try rolling our releases back?")) == ["Undo", "Release"]
    assert names(catalog.match("Roll the dice. Then come back. Release it")) == ["Release"]
    assert names(catalog.match("请帮我发布新版本吧")) == ["Release"]
    assert names(catalog.match("log line\n" * 50_000 + "now release")) == ["Release"]
    assert catalog.match("roll back") == catalog.match("") == []
