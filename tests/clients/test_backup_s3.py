"""BACKUP and RESTORE in S3, against SeaweedFS."""

import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from seaweed import ACCESS_KEY, BUCKET, SECRET_KEY
from support import one, refusal

pytestmark = pytest.mark.system


@pytest.fixture
def serve_log(tmp_path, monkeypatch):
    monkeypatch.setenv("NERITE_LOG", "debug")
    # The server has keys that would work, and must never use them.
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", ACCESS_KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET_KEY)
    return tmp_path / "log"


@pytest.fixture
def location():
    return f"s3://{BUCKET}/{uuid.uuid4()}/my backups"


def create(location, properties):
    pairs = ", ".join(f"'{key}' = '{value}'" for key, value in properties.items())
    return f"CREATE REPOSITORY cloud WITH S3 ON LOCATION '{location}' PROPERTIES ({pairs})"


def test_a_database_goes_to_s3_and_comes_back(cursor, server, store, location, serve_log):
    cursor.execute(create(location, store.properties()))
    cursor.execute("CREATE TABLE t AS SELECT number AS n FROM numbers('number' = '50000')")
    cursor.execute("INSERT INTO t VALUES (-7)")
    cursor.execute("BACKUP SNAPSHOT `day:1` TO cloud")
    names = sorted(path.rsplit("/", 1)[1] for path in store.objects(location))
    assert names == ["0.parquet", "1.parquet", "manifest"]
    assert "already exists" in refusal(cursor, "BACKUP SNAPSHOT `day:1` TO cloud")
    server.kill()
    server.start()
    with server.connect() as connection, connection.cursor() as cursor:
        assert "has no snapshot" in refusal(cursor, "RESTORE SNAPSHOT copy.absent FROM cloud")
        cursor.execute("RESTORE SNAPSHOT copy.`day:1` FROM cloud")
        assert one(cursor, "SELECT sum(n) FROM copy.t") == sum(range(50000)) - 7
        shown = serve_log.read_text()
        for sql in ["SNAPSHOT ON cloud", "REPOSITORIES", "CREATE REPOSITORY FOR cloud"]:
            assert cursor.execute(f"SHOW {sql}") == 1
            shown += repr(cursor.fetchall())
    assert '"s3.secret_key" = "*XXX"' in shown
    assert ACCESS_KEY not in shown and SECRET_KEY not in shown


def test_of_backups_that_race_for_a_name_one_wins_whole(cursor, server, store, location):
    cursor.execute(create(location, store.properties()))
    cursor.execute("CREATE TABLE t AS SELECT 7 AS n")

    def back_up():
        with server.connect() as connection, connection.cursor() as cursor:
            cursor.execute("BACKUP SNAPSHOT shop.s TO cloud")

    with ThreadPoolExecutor(4) as pool:
        attempts = [pool.submit(back_up) for _ in range(4)]
    assert sum(attempt.exception() is None for attempt in attempts) == 1
    assert len(store.objects(location)) == 2
    cursor.execute("RESTORE SNAPSHOT copy.s FROM cloud")
    assert one(cursor, "SELECT n FROM copy.t") == 7


def test_a_repository_that_cannot_be_read_is_not_created(cursor, store, location):
    wrong = store.properties() | {"s3.secret_key": "wrong-secret-5d2a"}
    keyless = {"AWS_ENDPOINT": store.endpoint}
    for properties in [wrong, keyless]:
        message = refusal(cursor, create(location, properties))
        assert "cannot list" in message and "403" in message
        assert ACCESS_KEY not in message and "wrong-secret" not in message
    assert cursor.execute("SHOW REPOSITORIES") == 0
