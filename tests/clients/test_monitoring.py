"""Health, readiness and metrics, on each kind of node."""

import pytest
from cluster import Cluster
from loading import request
from prometheus_client.openmetrics.parser import text_string_to_metric_families
from support import refusal
from workers import scaled_sum, wait_until, worker_ids


def scrape(node):
    """Each sample, under its name and the values of its labels."""
    status, text = request(node, "/metrics")
    assert status == 200
    samples = [one for family in text_string_to_metric_families(text) for one in family.samples]
    return {" ".join([one.name, *one.labels.values()]): one.value for one in samples}


def statuses(node):
    return [request(node, path)[0] for path in ["/health", "/ready", "/api/health"]]


def test_metrics_follow_the_work(server, cursor, web):
    assert statuses(server) == [200, 200, 200]
    before = scrape(server)
    cursor.execute("CREATE TABLE t (k BIGINT)")
    cursor.execute("INSERT INTO t VALUES (1), (2), (3)")
    web.loaded("4\n5\n")
    cursor.execute(scaled_sum(1))
    cursor.execute("SELECT total(k) FROM t")
    refusal(cursor, "SELECT nothing")
    after = scrape(server)
    rises = {
        "nerite_statements_total QUERY OK": 1,
        "nerite_statements_total QUERY FAILED": 1,
        "nerite_statements_total QUERY CANCELLED": 0,
        "nerite_statement_duration_seconds_count QUERY": 2,
        "nerite_statement_rows_total WRITE": 3,
        "nerite_statement_rows_total LOAD": 2,
        "nerite_tables": 1,
        "nerite_segments": 2,
        "nerite_statement_memory_bytes": 0,
    }
    assert {name: after[name] - before[name] for name in rises} == rises
    workers = after["nerite_python_workers idle"] + after["nerite_python_workers busy"]
    assert workers == len(worker_ids(cursor)) > 0
    assert (after["nerite_sessions idle"], after["nerite_ready"]) == (1, 1)
    for name in ["nerite_stored_bytes", "nerite_python_memory_bytes", "process_cpu_seconds_total"]:
        assert after[name] > before[name]
    assert after["process_resident_memory_bytes"] > 2**20 > after["process_open_fds"] > 3


@pytest.fixture
def cluster(binary, tmp_path):
    with Cluster(binary, tmp_path, tmp_path / "data") as cluster:
        yield cluster


def test_a_standby_is_healthy_and_becomes_ready_on_the_same_port(cluster):
    coordinator = cluster.serve().says("ready")
    standby = cluster.serve().says("standby")
    assert statuses(standby) == [200, 503, 503]
    assert "standby" in request(standby, "/ready")[1]
    wait_until(lambda: scrape(coordinator)["nerite_standbys alive"] == 1)
    address = standby.addresses["http"]
    coordinator.process.terminate()
    assert standby.says("ready").addresses["http"] == address
    assert statuses(standby) == [200, 200, 200]


def test_a_worker_is_ready_while_it_has_a_coordinator(cluster):
    coordinator = cluster.serve().says("ready")
    worker = cluster.worker().says("ready")
    assert statuses(worker) == [200, 200, 503]
    assert scrape(worker)["nerite_statement_memory_limit_bytes"] > 0
    assert scrape(coordinator)["nerite_workers alive"] == 1
    coordinator.kill()
    wait_until(lambda: statuses(worker) == [200, 503, 503])
