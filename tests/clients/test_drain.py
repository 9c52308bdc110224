"""SIGTERM lets what has begun come to its end, and begins nothing more."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pymysql
import pytest
from adbc_driver_flightsql import dbapi
from cluster import Cluster, backends, fill, plan
from loading import basic, finish, request
from support import one, refusal, rows
from workers import create_gate, query_alone, wait_until

PATIENT = ["--drain-seconds", "3600"]


@pytest.fixture
def serve_flags():
    return PATIENT


@pytest.fixture
def threads():
    threads = ThreadPoolExecutor()
    yield threads
    threads.shutdown(wait=False)


def begin_to_drain(node):
    node.process.terminate()
    wait_until(lambda: request(node, "/ready")[0] == 503)


def assert_exits_cleanly(node):
    assert node.process.wait(120) == 0


def test_idle_clients_are_not_waited_for(server, cursor, web):
    cursor.execute("CREATE TABLE t (k INT)")
    kept_alive = web.begin("a", b"1\n")
    finish(kept_alive)
    server.process.terminate()
    assert_exits_cleanly(server)


def test_a_query_ends_while_new_work_is_refused(server, cursor, tmp_path, threads):
    reached, gate = create_gate(cursor, tmp_path)
    running = threads.submit(query_alone, server, "SELECT gate(7)")
    wait_until(reached.exists)
    begin_to_drain(server)
    assert request(server, "/health")[0] == 200
    assert "shutdown in progress" in refusal(cursor, "SELECT 1")
    with pytest.raises(pymysql.MySQLError, match="1053"):
        server.connect()
    load = request(server, "/api/shop/t/_stream_load", "PUT", "1", Authorization=basic("root:"))
    assert load[0] == 503
    gate.touch()
    assert running.result() == [(7,)]
    assert_exits_cleanly(server)


def test_a_load_and_a_transaction_commit(server, cursor, web):
    cursor.execute("CREATE TABLE t (k INT)")
    sender = web.begin("a", b"1\n")
    web.await_state("a", "PREPARE")
    cursor.execute("BEGIN")
    begin_to_drain(server)
    assert finish(sender)["Status"] == "Success"
    cursor.execute("INSERT INTO t VALUES (2)")
    cursor.execute("COMMIT")
    assert_exits_cleanly(server)
    server.kill()
    server.start()
    assert query_alone(server, "SELECT * FROM t ORDER BY 1") == [(1,), (2,)]


def test_slow_readers_get_every_row(server):
    sql = "SELECT number, repeat('x', 1000) FROM numbers('number' = '50000')"
    login = {"username": "root", "password": ""}
    flight = dbapi.connect(f"grpc://{server.addresses['flight']}", login, autocommit=True).cursor()
    mysql = server.connect(cursorclass=pymysql.cursors.SSCursor).cursor()
    flight.execute(sql)
    mysql.execute(sql)
    begin_to_drain(server)
    assert flight.fetch_arrow_table().num_rows == 50000
    flight.close()
    assert len(mysql.fetchall()) == 50000
    assert_exits_cleanly(server)


@pytest.mark.parametrize("serve_flags", [PATIENT, ["--drain-seconds", "1"]])
def test_a_second_signal_or_the_deadline_cancels(server, cursor, tmp_path, threads, serve_flags):
    reached, _ = create_gate(cursor, tmp_path)
    running = threads.submit(query_alone, server, "SELECT gate(7)")
    wait_until(reached.exists)
    if serve_flags == PATIENT:
        begin_to_drain(server)
    server.process.send_signal(signal.SIGINT)
    assert_exits_cleanly(server)
    # The connection may close before the client is told why.
    assert running.exception().args[0] in (1053, 2013)


def test_a_worker_ends_its_tasks_and_is_given_no_more(binary, tmp_path, threads):
    with Cluster(binary, tmp_path, tmp_path / "data") as cluster:
        cursor = cluster.start(1, *PATIENT)
        (worker,), count = cluster.workers, fill(cursor, pieces=2)
        reached, gate = create_gate(cursor, tmp_path)
        running = threads.submit(query_alone, cluster.coordinator, "SELECT max(gate(n)) FROM t")
        wait_until(reached.exists)
        begin_to_drain(worker)
        wait_until(lambda: backends(cursor)[worker.id]["SystemDecommissioned"] == "true")
        assert "Stage" not in plan(cursor, "SELECT sum(n) FROM t")
        assert one(cursor, "SELECT max(n) FROM t") == count - 1
        gate.touch()
        assert running.result() == [(count - 1,)]
        assert_exits_cleanly(worker)
        cluster.assert_no_query_was_run_again()
        assert len(rows(cursor, "SHOW BACKENDS")) == 1
