"""Lance catalogs in S3, against SeaweedFS. Its program, `weed`, must be on PATH."""

import uuid
from concurrent.futures import ThreadPoolExecutor

import lance
import pyarrow as pa
import pymysql
import pytest
from lance.namespace import DirectoryNamespace
from rest_service import rest_service
from seaweed import ACCESS_KEY, BUCKET, SECRET_KEY

pytestmark = pytest.mark.system


@pytest.fixture
def serve_log(tmp_path, monkeypatch):
    monkeypatch.setenv("NERITE_LOG", "debug")
    return tmp_path / "log"


@pytest.fixture
def warehouse(lake, store):
    """The URI of the catalog `cloud`, which the connection is in."""
    uri = f"s3://{BUCKET}/{uuid.uuid4()}"
    lake.create_catalog("cloud", store.properties() | {"warehouse": uri, "test_connection": "true"})
    lake.sql("USE cloud.default")
    return uri


def numbers(*values):
    return pa.table({"n": values})


def read(lake, source):
    return lake.column(f"SELECT n FROM {source} ORDER BY n")


def test_tables_go_both_ways_between_sql_and_pylance(lake, store, warehouse):
    reach = {"storage_options": store.options()}
    lance.write_dataset(numbers(1), f"{warehouse}/t.lance", **reach).tags.create("first", 1)
    assert read(lake, "t") == [1]
    lake.sql("INSERT INTO t VALUES (2)")
    dataset = lance.write_dataset(numbers(3), f"{warehouse}/t.lance", mode="append", **reach)
    assert dataset.to_table()["n"].to_pylist() == read(lake, "t") == [1, 2, 3]
    assert read(lake, "t@tag(first)") == [1]
    assert read(lake, "t FOR TIME AS OF '2999-01-01 00:00:00'") == [1, 2, 3]

    arguments = store.properties() | {"uri": f"{warehouse}/t.lance", "format": "lance"}
    call = ", ".join(f'"{key}" = "{value}"' for key, value in arguments.items())
    assert read(lake, f"s3({call})") == [1, 2, 3]
    unknown = f'SELECT * FROM s3({call}, "path_partition_keys" = "day")'
    assert "'path_partition_keys'" in lake.error(unknown).args[1]

    lake.sql("CREATE DATABASE shop")
    lake.sql("CREATE TABLE shop.u AS SELECT * FROM t")
    lake.sql("CREATE TABLE `商品 #1` AS SELECT 4 AS n")
    assert lake.column("SHOW TABLES") == ["t", "商品 #1"]
    assert read(lake, "`商品 #1`") == [4]
    options = {f"storage.{key}": value for key, value in store.options().items()}
    client = DirectoryNamespace(root=warehouse, **options)
    assert lance.dataset(namespace_client=client, table_id=["shop", "u"], **reach).count_rows() == 3

    lake.sql("DROP TABLE t")
    lake.sql("CREATE TABLE t AS SELECT 9 AS n")
    assert read(lake, "t") == [9]
    assert "tag 'first'" in lake.error("SELECT * FROM t@tag(first)").args[1]
    assert any("/商品 #1.lance/data/" in name for name in store.objects(warehouse))
    for statement in ["DROP TABLE t", "DROP TABLE `商品 #1`", "DROP DATABASE shop FORCE"]:
        lake.sql(statement)
    assert [name for name in store.objects(warehouse) if "/__manifest/" not in name] == []


def test_inserts_that_race_with_pylance_all_land(lake, server, store, warehouse):
    def insert(n):
        with server.connect() as connection, connection.cursor() as cursor:
            cursor.execute(f"INSERT INTO cloud.default.t VALUES ({n})")

    lake.sql("CREATE TABLE t (n BIGINT)")
    with ThreadPoolExecutor(4) as pool:
        ours = pool.map(insert, range(8))
        for n in range(8, 12):
            options = {"mode": "append", "storage_options": store.options()}
            lance.write_dataset(numbers(n), f"{warehouse}/t.lance", **options)
        list(ours)
    assert read(lake, "t") == list(range(12))


def test_an_index_is_built_and_searched_and_the_keys_appear_nowhere(
    lake, server, store, warehouse, tmp_path
):
    lake.sql("CREATE TABLE t (n BIGINT, v VECTOR(2))")
    lake.sql('INSERT INTO t SELECT number, [number, 0] FROM numbers("number" = "300")')
    (job,) = lake.column("""CREATE INDEX near ON t (v) USING ANN
        PROPERTIES ("index_type" = "IVF_FLAT", "num_partitions" = "1")""")
    lake.sql(f"WAIT LANCE INDEX JOB {job}")
    search = """SELECT n FROM vector_search("table" = "cloud.default.t", "column" = "v",
        "query_vector" = "[41.9, 0]", "top_k" = "2") ORDER BY _distance"""
    assert lake.column(search) == [42, 41]
    dataset = lance.dataset(f"{warehouse}/t.lance", storage_options=store.options())
    assert [index.name for index in dataset.describe_indices()] == ["near"]

    shown = [
        lake.sql(statement)
        for statement in [
            f"EXPLAIN {search}",
            "EXPLAIN SELECT * FROM t",
            f"SHOW LANCE INDEX JOB {job}",
            "SHOW LANCE INDEX JOBS",
            "SHOW INDEX FROM t",
            "SHOW CREATE TABLE t",
            "SHOW CREATE CATALOG cloud",
            "SHOW CATALOG cloud",
            "SHOW CATALOGS",
        ]
    ]
    assert "lanceSearchIndexSegments=1" in str(shown)
    assert "DEBUG" in server.log.read_text()
    for key in [ACCESS_KEY, SECRET_KEY]:
        assert key not in f"{shown} {server.log.read_text()}"
    # The commit log holds the catalog's own definition, and the job's records must add no copy.
    stored = b"".join(
        path.read_bytes() for path in (tmp_path / "data").rglob("*") if path.is_file()
    )
    assert (b"IVF_FLAT" in stored, stored.count(SECRET_KEY.encode())) == (True, 1)


def test_wrong_keys_are_an_error_that_does_not_repeat_them(lake, server, store, warehouse):
    lake.sql("CREATE TABLE t AS SELECT 1 AS n")
    assert read(lake, "t") == [1]
    good = store.properties() | {"warehouse": warehouse}
    wrong = good | {"s3.secret_key": "hunter2"}
    for properties in [wrong, good | {"warehouse": "s3://no-such-bucket"}]:
        with pytest.raises(pymysql.MySQLError, match="connection test") as raised:
            lake.create_catalog("bad", properties | {"test_connection": "true"})
        assert "hunter2" not in raised.value.args[1]
    lake.create_catalog("bad", wrong)
    code, message = lake.error("SELECT * FROM bad.default.t").args
    assert (code, "403" in message) == (1105, True), message
    for key in ["hunter2", ACCESS_KEY]:
        assert key not in message + server.log.read_text()


def test_a_rest_service_vends_the_keys(lake, server, store, warehouse):
    lake.sql("CREATE TABLE t AS SELECT 1 AS n")
    options = {f"storage.{key}": value for key, value in store.options().items()}
    with rest_service(options | {"root": warehouse}) as service:
        own = store.properties() | {"s3.secret_key": "out-of-date"}
        lake.create_catalog("remote", service.properties | own)
        vended = {"storage_options": {"secret_access_key": SECRET_KEY}}
        service.edits["/describe"] = lambda exchange: exchange.answer.update(vended)
        assert read(lake, "remote.default.t") == [1]
        service.edits.clear()
        assert "403" in lake.error("SELECT * FROM remote.default.t").args[1]
    assert SECRET_KEY not in server.log.read_text()
