"""A coordinator and its workers, on a shared folder."""

import re
import socket
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import lance
import pyarrow as pa
import pymysql
import pytest
import trustme
from cluster import Cluster, backends, fill, plan
from generated_queries import SEEDS, Generator, compare
from support import one, records, refusal, rows
from test_zip_packages import TWICE, create, zipped
from workers import children, scaled_sum, wait_until

PARENT = """CREATE FUNCTION parent(BIGINT) RETURNS BIGINT AS $$
import os
def parent(n): return os.getppid()
$$"""

# Waits for as long as a file is there, having left a mark of the node that it runs on.
GATE = """CREATE FUNCTION gate(BIGINT) RETURNS BIGINT AS $$
import os, pathlib, time
HOLD = pathlib.Path({hold!r})
def gate(n):
    if {condition} and HOLD.exists():
        HOLD.with_suffix(f".{{os.getppid()}}").touch()
        while HOLD.exists(): time.sleep(0.01)
    return n
$$"""


@pytest.fixture
def cluster(binary, tmp_path):
    with Cluster(binary, tmp_path, tmp_path / "data") as cluster:
        yield cluster


def test_the_listings_follow_nodes_as_they_join_leave_die_and_move(cluster):
    cursor = cluster.start(2)
    leaver, mover = cluster.workers
    before = backends(cursor)
    assert set(before) == {cluster.coordinator.id, leaver.id, mover.id}
    assert {row["Alive"] for row in before.values()} == {"true"}
    assert mover.addresses["cluster"].endswith(f":{before[mover.id]['HeartbeatPort']}")

    leaver.process.terminate()
    assert leaver.process.wait() == 0
    assert leaver.id not in backends(cursor)

    standby = cluster.serve().says("standby")
    mover.kill()
    wait_until(lambda: backends(cursor)[mover.id]["Alive"] == "false")
    assert "no heartbeat" in backends(cursor)[mover.id]["ErrMsg"]
    mover.start().says("ready")
    after = backends(cursor)[mover.id]
    assert (after["Alive"], after["ErrMsg"]) == ("true", "")
    assert after["ProcessEpoch"] != before[mover.id]["ProcessEpoch"]
    assert mover.addresses["cluster"].endswith(f":{after['HeartbeatPort']}")

    frontends = [
        (it["Name"], it["IsMaster"], it["Alive"]) for it in records(cursor, "SHOW FRONTENDS")
    ]
    assert frontends == [
        (f"nerite_{cluster.coordinator.id}", "true", "true"),
        (f"nerite_{standby.id}", "false", "true"),
    ]


def test_the_coordinator_is_listed_under_the_host_that_it_advertises(cluster):
    cursor = cluster.start(0, "--advertise", "localhost")
    for listing in ["SHOW FRONTENDS", "SHOW BACKENDS"]:
        assert [row["Host"] for row in records(cursor, listing)] == ["localhost"]


def test_a_server_with_a_copy_of_the_coordinators_id_stays_a_standby(cluster):
    cluster.start(0)
    twin = cluster.serve().says("standby")
    twin.kill()
    (twin.log.parent / "node-0" / "id").write_text(cluster.coordinator.id)
    twin.start().says("standby")


def test_only_a_large_scan_goes_to_the_workers_and_each_keeps_its_segments(cluster):
    cursor = cluster.start(3)
    count = fill(cursor)
    query = "SELECT k, count(*) FROM t GROUP BY k"
    assert "Stage 0: on each worker, shuffled" in plan(cursor, query)
    cursor.execute("SET distributed_rows_min = 1000")
    assert "Stage 0: on each worker, gathered" in plan(cursor, query)
    assert "Stage" not in plan(cursor, "SELECT * FROM t WHERE n = 5")
    assert "Stage" not in plan(cursor, "SELECT * FROM t LIMIT 5")

    def scans():
        found = re.findall(
            r"Node (\d+):.*?SegmentScanExec[^\n]* rows=(\d+)[^\n]*chunks_decoded=(\d+)",
            plan(cursor, f"ANALYZE {query}"),
            re.DOTALL,
        )
        return {node: (int(read), int(decoded)) for node, read, decoded in found}

    first, second = scans(), scans()
    assert set(first) == {worker.id for worker in cluster.workers}
    assert sum(read for read, _ in first.values()) == count
    assert all(decoded > 0 for _, decoded in first.values())
    assert second == {node: (read, 0) for node, (read, _) in first.items()}


@pytest.mark.parametrize("seed", SEEDS[::3])
def test_generated_queries_give_the_rows_that_sqlite_gives(cluster, seed):
    sqlite = sqlite3.connect(":memory:")
    compare(cluster.start(3), Generator(seed), lambda sql: sqlite.execute(sql).fetchall())
    cluster.assert_no_query_was_run_again()


def test_every_kind_of_join_gives_what_one_node_gives_whichever_side_moves(cluster):
    cursor = cluster.start(3)
    fill(cursor)
    cursor.execute("CREATE TABLE few (n BIGINT, k INT)")
    cursor.execute("INSERT INTO few VALUES (3, 3), (3, 4), (NULL, 1), (9999, NULL), (1200, 5)")
    kinds = ["", "LEFT", "RIGHT", "FULL", "LEFT SEMI", "LEFT ANTI"]
    sides = [("t", "few"), ("few", "t"), ("t", "(SELECT n * 2 AS n, k FROM t)")]
    conditions = ["a.n = b.n", "a.n + 1 <=> b.n AND a.k < b.k"]
    for kind in kinds:
        for left, right in sides:
            for condition in conditions + ["a.n > b.n + 4700"] * ("few" in (left, right)):
                query = (
                    f"SELECT count(*), sum(a.n), count(a.k) FROM {left} a "
                    f"{kind} JOIN {right} b ON {condition}"
                )
                answers = set()
                for rows_min in [0, 100, 10**9]:
                    cursor.execute(f"SET distributed_rows_min = {rows_min}")
                    answers.add(rows(cursor, query)[0])
                assert len(answers) == 1, query
    cluster.assert_no_query_was_run_again()


def test_a_worker_sees_the_session_and_the_latest_write(cluster):
    cursor = cluster.start(2)
    count = fill(cursor)
    cursor.execute("SET time_zone = '+08:00', @step = 2.50, sql_mode = 'PIPES_AS_CONCAT'")
    query = (
        "SELECT count(DISTINCT concat(now(6), n * 0)), max(n * @step), min(from_unixtime(n)), "
        "max(user() || k), count(DISTINCT n * 0 + (SELECT rand())) FROM t"
    )
    assert "on each worker" in plan(cursor, query)
    ((moments, greatest, time, user, draws),) = rows(cursor, query)
    assert (moments, greatest, draws) == (1, (count - 1) * 2.5, 1)
    assert (time, user) == ("1970-01-01 08:00:00", one(cursor, "SELECT user() || 6"))
    for deleted in range(1, 4):
        cursor.execute(f"DELETE FROM t WHERE n = {deleted}")
        assert one(cursor, "SELECT count(n + 1) FROM t") == count - deleted
    cluster.assert_no_query_was_run_again()


def test_python_functions_of_every_kind_run_on_the_workers(cluster, tmp_path):
    cursor = cluster.start(3)
    count = fill(cursor)
    cursor.execute(PARENT)
    parents = {parent for (parent,) in rows(cursor, "SELECT DISTINCT parent(n) FROM t")}
    assert parents == {worker.process.pid for worker in cluster.workers}

    cursor.execute(scaled_sum(2))
    assert one(cursor, "SELECT total(n) FROM t") == count * (count - 1)
    query = "SELECT k, {} FROM t GROUP BY k ORDER BY k"
    assert "shuffled" in plan(cursor, query.format("total(n)"))
    assert rows(cursor, query.format("total(n)")) == rows(cursor, query.format("sum(n) * 2"))
    query = "SELECT n, {} OVER (PARTITION BY k ORDER BY n) FROM t ORDER BY n"
    assert rows(cursor, query.format("total(n)")) == rows(cursor, query.format("2 * sum(n)"))

    cursor.execute(
        "CREATE TABLES FUNCTION both_signs(BIGINT) RETURNS ARRAY<BIGINT> AS $$\n"
        "def both_signs(n):\n    yield n\n    yield -n\n$$"
    )
    query = "SELECT count(*), sum(v) FROM t LATERAL VIEW both_signs(n) s AS v"
    assert rows(cursor, query) == [(2 * count, 0)]

    (package := tmp_path / "code.zip").write_bytes(zipped(TWICE))
    cursor.execute(create(package.as_uri()))
    package.unlink()
    assert one(cursor, "SELECT sum(f(k)) FROM t") == one(cursor, "SELECT sum(k * 2) FROM t")
    cluster.assert_no_query_was_run_again()


def test_a_failure_on_a_worker_reads_as_it_does_on_one_node(cluster):
    cursor = cluster.start(2)
    count = fill(cursor)
    body = "AS $$\ndef {}(n):\n    return 1 // (n % 100)\n$$"
    cursor.execute("CREATE FUNCTION strict(BIGINT) RETURNS BIGINT " + body.format("strict"))
    assert "ZeroDivisionError" in refusal(cursor, "SELECT k, sum(strict(n)) FROM t GROUP BY k")
    with pytest.raises(pymysql.MySQLError) as caught:
        cursor.execute("SELECT max(n + 9223372036854775000) FROM t")
    assert caught.value.args[0] == 1690

    cursor.execute(
        "CREATE FUNCTION lenient(BIGINT) RETURNS BIGINT PROPERTIES ('on_error' = 'null') "
        + body.format("lenient")
    )
    assert one(cursor, "SELECT count(lenient(n)) FROM t") == count - 48
    ((_, _, warning),) = rows(cursor, "SHOW WARNINGS")
    assert "failed on 48 rows" in warning
    cluster.assert_no_query_was_run_again()


def test_a_worker_that_missed_a_drop_delays_nothing_and_never_runs_the_old_code(cluster):
    cursor = cluster.start(2)
    count = fill(cursor)
    cursor.execute(scaled_sum(2))
    assert one(cursor, "SELECT total(n) FROM t") == count * (count - 1)
    absent, present = cluster.workers
    old = {worker: set(children(worker)) for worker in cluster.workers}
    assert all(old.values())

    absent.pause()
    cursor.execute("DROP FUNCTION total(BIGINT)")
    cursor.execute(scaled_sum(4))
    wait_until(lambda: not children(present))
    absent.resume()
    wait_until(lambda: backends(cursor)[absent.id]["Alive"] == "true")
    assert one(cursor, "SELECT total(n) FROM t") == 2 * count * (count - 1)
    wait_until(lambda: old[absent].isdisjoint(children(absent)))


@pytest.mark.parametrize("mishap", ["kill", "pause", "terminate"])
def test_a_query_is_run_again_if_a_worker_fails_before_its_first_row(cluster, tmp_path, mishap):
    cursor = cluster.start(3)
    fill(cursor)
    hold = tmp_path / "hold"
    cursor.execute(GATE.format(hold=str(hold), condition="True"))
    query = "SELECT k, sum({}) FROM t GROUP BY k ORDER BY k"
    expected = rows(cursor, query.format("n"))
    hold.touch()
    victim = cluster.workers[0]
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(rows, cursor, query.format("gate(n)"))
        wait_until(hold.with_suffix(f".{victim.process.pid}").exists)
        getattr(victim.process if mishap == "terminate" else victim, mishap)()
        if mishap == "terminate":
            victim.process.wait()
        hold.unlink()
        assert answer.result() == expected
    ((_, _, warning),) = rows(cursor, "SHOW WARNINGS")
    assert "run again on the workers that are left" in warning


def test_a_worker_that_dies_after_the_first_row_fails_the_query(cluster, tmp_path):
    cursor = cluster.start(2)
    fill(cursor, rows=5000)
    hold, victim = tmp_path / "hold", cluster.workers[0]
    cursor.execute(GATE.format(hold=str(hold), condition=f"os.getppid() == {victim.process.pid}"))
    hold.touch()
    streaming = cluster.coordinator.connect(database="shop").cursor(pymysql.cursors.SSCursor)
    streaming.execute("SELECT gate(n) FROM t")
    assert streaming.fetchone()
    wait_until(hold.with_suffix(f".{victim.process.pid}").exists)
    victim.kill()
    with pytest.raises(pymysql.MySQLError, match="the result is incomplete; run the query again"):
        streaming.fetchall()


def test_a_killed_query_stops_its_python_on_the_workers(cluster, tmp_path):
    cursor = cluster.start(1)
    fill(cursor)
    hold, (worker,) = tmp_path / "hold", cluster.workers
    cursor.execute(GATE.format(hold=str(hold), condition="True"))
    hold.touch()
    with ThreadPoolExecutor() as pool, cluster.coordinator.connect() as other:
        answer = pool.submit(refusal, cursor, "SELECT sum(gate(n)) FROM t")
        wait_until(hold.with_suffix(f".{worker.process.pid}").exists)
        other.cursor().execute(f"KILL QUERY {cursor.connection.thread_id()}")
        assert "interrupted" in answer.result()
    wait_until(lambda: not children(worker))


def test_a_lance_table_is_shared_out_even_after_it_is_made_again(cluster, tmp_path):
    cursor = cluster.start(3)
    (lake := tmp_path / "lake").mkdir()
    cursor.execute(f"CREATE CATALOG lake PROPERTIES ('type' = 'lance', 'warehouse' = '{lake}')")
    query = "SELECT count(*), sum(n) FROM lake.default.v WHERE n % 2 = 0 AND n >= 10"
    for count in [4000, 6000]:
        lance.write_dataset(pa.table({"n": range(count)}), lake / "v.lance", max_rows_per_file=100)
        assert rows(cursor, query) == [(count // 2 - 5, sum(range(10, count, 2)))]
        assert plan(cursor, f"ANALYZE {query}").count("LanceScanExec") == 3
        cursor.execute("DROP TABLE lake.default.v")
    cluster.assert_no_query_was_run_again()


def test_a_node_with_another_secret_or_other_data_is_kept_out(cluster, tmp_path):
    cursor = cluster.start(1)
    count = fill(cursor)
    cluster.worker(NERITE_CLUSTER_SECRET="not-the-one-they-share").logs("NERITE_CLUSTER_SECRET")
    cluster.coordinator.logs("it has another secret")
    assert "16 characters" in cluster.worker(NERITE_CLUSTER_SECRET="short").refusal()
    assert "needs the coordinator's" in cluster.worker(NERITE_CLUSTER_SECRET="").refusal()
    assert "in use" in cluster.serve(NERITE_CLUSTER_SECRET="").refusal()
    cluster.data = tmp_path / "elsewhere"
    cluster.worker().logs("give every node one --data")

    # What a plain gRPC client would say first.
    host, port = cluster.workers[0].addresses["cluster"].split(":")
    with socket.create_connection((host, int(port))) as stranger:
        stranger.sendall(b"PRI * HTTP")
        cluster.workers[0].logs("it is not a node of a cluster")
    assert len(backends(cursor)) == 2
    assert one(cursor, "SELECT count(n + 1) FROM t") == count


def test_with_tls_the_nodes_take_nothing_else(cluster, tmp_path):
    certificate = trustme.CA().issue_cert("any.name")
    certificate.cert_chain_pems[0].write_to_path(tmp_path / "cert.pem")
    certificate.private_key_pem.write_to_path(tmp_path / "key.pem")
    cursor = cluster.start(
        2, "--tls-cert", tmp_path / "cert.pem", "--tls-key", tmp_path / "key.pem"
    )
    count = fill(cursor)
    assert one(cursor, "SELECT count(DISTINCT n) FROM t") == count
    cluster.assert_no_query_was_run_again()
    cluster.worker().logs("TLS on both or neither")
    assert len(backends(cursor)) == 3


def test_a_profile_has_the_operators_of_each_worker(cluster):
    cursor = cluster.start(2)
    count = fill(cursor)
    cursor.execute("SELECT /*+ SET_VAR(enable_profile = true) */ k, sum(n) FROM t GROUP BY k")
    profile = "SELECT * FROM information_schema.query_profiles WHERE QUERY_ID = last_query_id()"
    operators = records(cursor, profile)
    nodes = {row["OPERATOR"] for row in operators if row["OPERATOR"].startswith("Node")}
    assert nodes == {f"Node {worker.id}" for worker in cluster.workers}
    scans = [row["ROW_COUNT"] for row in operators if row["OPERATOR"] == "SegmentScanExec"]
    assert (len(scans), sum(scans)) == (2, count)


def test_a_failover_keeps_a_changed_root_password_and_a_stopped_standby_is_not_listed(cluster):
    coordinator = cluster.serve(NERITE_ROOT_PASSWORD="old").says("ready")
    leaver, standby = (cluster.serve(NERITE_ROOT_PASSWORD="old").says("standby") for _ in range(2))
    cursor = coordinator.connect(password="old").cursor()
    wait_until(lambda: len(rows(cursor, "SHOW FRONTENDS")) == 3)
    leaver.process.terminate()
    assert leaver.process.wait() == 0
    assert len(rows(cursor, "SHOW FRONTENDS")) == 2
    cursor.execute("ALTER USER root IDENTIFIED BY 'new'")
    coordinator.process.terminate()
    assert rows(standby.says("ready").connect(password="new").cursor(), "SELECT 1") == [(1,)]
