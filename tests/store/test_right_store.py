"""A bandit gets the store that was meant, or none; and a copy is known for one."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psycopg
import pytest

from benchmarks.servers import PgBouncer, Postgres, free_port
from quietarm.errors import InvalidInput, StoreError
from quietarm.store.address import database_at
from quietarm.store.tracker import stored_settings
from quietarm.study.serving import load_service
from tests.store.toy import budgeted, call, new_tracker, tape


def is_restored(store):
    tracker = new_tracker(store)
    with tracker.reading:
        restored = tracker.restored
    tracker.close()
    return restored


def use(store):
    tracker = new_tracker(store)
    id = call(tracker, "open", b"a")
    tracker.close()
    return id


def execute(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(statement)


@pytest.mark.parametrize("copy", [shutil.copyfile, shutil.copy2])
def test_a_backup_copied_over_the_file_is_noticed_until_it_is_confirmed(tmp_path, copy):
    store, backup = tmp_path / "campaign.db", tmp_path / "backup.db"
    use(store)
    copy(store, backup)
    use(store)
    assert (is_restored(store), is_restored(backup)) == (False, True)
    copy(backup, store)
    for _ in range(3):
        assert is_restored(store)
        use(store)
    running = new_tracker(store)
    call(new_tracker(store), "confirm_move")
    call(running, "open", b"a")
    assert not is_restored(store)


def test_a_backup_from_just_before_the_last_call_is_noticed(tmp_path, monkeypatch):
    monkeypatch.setattr("quietarm.store.sqlite._NOTE_EVERY", 3600)
    store, backup = tmp_path / "campaign.db", tmp_path / "backup.db"
    early, late = new_tracker(store), new_tracker(store)
    for tracker in (early, early, late):
        call(tracker, "open", b"a")
    late.backup(backup)
    call(late, "open", b"a")
    late.close(), early.close()
    shutil.copyfile(backup, store)
    assert is_restored(store)


def test_a_copy_says_so_in_its_guarantee(tmp_path):
    budgeted(store=tmp_path / "a.db").close()
    shutil.copy(tmp_path / "a.db", tmp_path / "b.db")
    said = [
        "was copied" in str(budgeted(store=tmp_path / name).guarantee) for name in ("a.db", "b.db")
    ]
    assert said == [False, True]


def test_a_new_campaign_in_an_old_ones_place_is_no_copy(tmp_path):
    store = tmp_path / "campaign.db"
    use(store), use(store)
    store.unlink()
    assert not is_restored(store)


def test_a_dump_is_noticed_on_a_new_server_and_in_its_own_database(tmp_path, postgres):
    dump = tmp_path / "backup.dump"
    with Postgres(fsync=False) as old, Postgres(fsync=False) as new:
        url, twin = old.new_database(), new.new_database()  # of the same name and oid
        use(url)
        old.client("pg_dump", "--format=custom", f"--file={dump}", url)
        new.client("pg_restore", f"--dbname={twin}", dump)
        assert (is_restored(url), is_restored(twin)) == (False, True)
        old.client("pg_restore", "--clean", f"--dbname={url}", dump)
        assert use(url) == 2 and is_restored(url)


def test_each_schema_has_its_own_campaign(postgres):
    url = postgres.new_database()
    spring = f"{url}?options=-csearch_path=spring,public"
    use(url)
    with pytest.raises(StoreError, match="schema 'spring'"):
        use(spring)
    execute(url, "CREATE SCHEMA spring")
    assert [use(spring), use(url), use(spring)] == [1, 2, 2]
    execute(url, "CREATE SCHEMA quietarm")  # the user's own, which comes first by default
    with pytest.raises(StoreError, match="Say which is meant"):
        use(url)


def test_every_form_of_address_leads_to_the_same_store(postgres, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    url = postgres.new_database()
    name, port, down = url.rpartition("/")[2], postgres.port, free_port()
    forms = [
        f"host=127.0.0.1 port={port} dbname={name} user=quietarm password='a b/c'",
        f" dbname = {name} user=quietarm host=127.0.0.1,127.0.0.1 port={down},{port}",
        f"postgres://quietarm:a%2Cb@127.0.0.1:{down},127.0.0.1:{port}/{name}?sslmode=disable",
        f"postgresql+psycopg2://quietarm:a,b/c@127.0.0.1:{port}/{name}",
        f"postgresql://quietarm@/{name}?host=127.0.0.1:{down}&host=127.0.0.1:{port}",
    ]
    assert all(database_at(form).name.startswith("postgresql://quietarm@127.") for form in forms)
    assert [use(form) for form in forms] == [1, 2, 3, 4, 5]
    assert not list(tmp_path.iterdir())
    (spec := tmp_path / "s.toml").write_text(f'job = "contextual"\ndim = 2\nstore = "{forms[0]}"')
    assert load_service(spec).store == forms[0]


def test_a_bad_address_never_shows_its_password_or_becomes_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for store in (
        f"host=127.0.0.1 port={free_port()} password=hunter2",
        "host=127.0.0.1 password='hunter2",
        "Host=127.0.0.1;Password=hunter2",
        "postgresql://me:hunter2@127.0.0.1:port/db",
    ):
        with pytest.raises((InvalidInput, StoreError)) as refusal:
            use(store)
        assert "hunter2" not in str(refusal.value)
    assert not list(tmp_path.iterdir())
    use(tmp_path / "dbname=shop")
    with pytest.raises(InvalidInput, match="a file has that very name"):
        use("dbname=shop")


def test_replicas_share_a_pooler_in_transaction_mode(postgres, missing):
    def pairs(_):
        tracker = new_tracker(pooled)
        for _ in range(60):
            call(tracker, "settle", call(tracker, "open", b"a"), b"1")

    with PgBouncer(postgres) if PgBouncer.program() else missing("PgBouncer") as pooler:
        pooled = pooler.in_front_of(url := postgres.new_database())
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(pairs, range(4)))
        with psycopg.connect(pooled) as other:
            assert other.execute("SHOW lock_timeout").fetchone() == ("0",)
    assert tape(new_tracker(url)) == "a1" * 240 and not is_restored(url)


def test_a_pooler_that_drops_options_never_joins_two_campaigns(postgres, missing, monkeypatch):
    url = postgres.new_database()
    execute(url, "CREATE SCHEMA spring")
    with PgBouncer(postgres) if PgBouncer.program() else missing("PgBouncer") as pooler:
        pooled = pooler.in_front_of(url)
        for options in ("-csearch_path%3Dspring", "-cjit%3Doff%20--search-path%3Dspring,public"):
            with pytest.raises(StoreError, match=r"asks for the schema 'spring', but .* 'public'"):
                use(f"{pooled}?options={options}")
        with monkeypatch.context() as patch, pytest.raises(StoreError, match="dropped its options"):
            patch.setenv("PGOPTIONS", "-c search_path=spring")
            use(pooled)
        assert [use(pooled), use(f"{pooled}?options=-csearch_path%3Dpublic")] == [1, 2]


def test_any_setting_in_an_address_works_or_is_refused_plainly(postgres):
    url = postgres.new_database()
    for id, encoding in enumerate(("utf8", "latin1", "auto"), 1):
        tracker = new_tracker(f"{url}?client_encoding={encoding}", settings={"arm": "é€"})
        call(tracker, "put_blob", f"é€{id}", b"")
        assert call(tracker, "blob_names", "é€")[-1] == f"é€{id}"
    url = postgres.new_database()
    # Those that say where the server is stay as they are, so that only this one is asked.
    known = {each.keyword.decode() for each in psycopg.pq.Conninfo.get_defaults()}
    pythons = {"autocommit", "conninfo", "context", "prepare_threshold", "row_factory"}
    for name in sorted((known | pythons) - {"host", "hostaddr", "port", "service"}):
        for value in ("1", "é", "1&" + name + "=2"):
            with suppress(InvalidInput, StoreError):
                stored_settings(f"{url}?{name}={value}")
    assert use(url) == 1
