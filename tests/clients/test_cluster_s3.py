"""Clusters on S3, against SeaweedFS: takeovers, index jobs, and a store that misbehaves."""

import itertools
import os
import subprocess
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from urllib.request import Request, urlopen

import lance
import pymysql
import pytest
from cluster import Cluster, backends, fill, plan
from lance_jobs import Pauses, products
from s3_relay import relay_to
from seaweed import ACCESS_KEY, BUCKET, SECRET_KEY
from support import one, records, rows
from test_lance_crashes import CREATE
from workers import wait_until

pytestmark = pytest.mark.system


def keys(store):
    return {
        "AWS_ENDPOINT": store.endpoint,
        "AWS_ACCESS_KEY_ID": ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
    }


@pytest.fixture
def cluster(binary, tmp_path, store):
    pauses = {"NERITE_TEST_PAUSES": str(tmp_path / "pauses")}
    with Cluster(binary, tmp_path, f"s3://{BUCKET}/{uuid.uuid4()}", **keys(store), **pauses) as it:
        yield it


def test_the_sql_tests_pass_on_three_workers(store):
    settings = {"SLT_WORKERS": "3", "SLT_BUCKET": f"s3://{BUCKET}"}
    command = ["cargo", "test", "--workspace", "--locked", "--test", "main", "every_record"]
    subprocess.run(
        command, cwd=Path(__file__).parent, env=os.environ | keys(store) | settings, check=True
    )


class Writers:
    """Each inserts new numbers, and notes what it was told of each."""

    def __init__(self):
        self.numbers = itertools.count()
        self.acknowledged, self.in_doubt = set(), set()

    def write(self, connection, until):
        with connection, connection.cursor() as cursor:
            while not until.is_set():
                number = next(self.numbers)
                # Every tenth is large enough to be a file of its own.
                count = 5000 if number % 10 == 0 else 1
                try:
                    cursor.execute(
                        f"INSERT INTO w SELECT {number}, number, uuid() "
                        f"FROM numbers('number' = '{count}')"
                    )
                    self.acknowledged.add(number)
                except pymysql.MySQLError:
                    self.in_doubt.add(number)
                    return

    @contextmanager
    def at(self, node):
        """Enters once some writes have been acknowledged there."""
        until, enough = threading.Event(), len(self.acknowledged) + 30
        with ThreadPoolExecutor() as pool:
            running = [pool.submit(self.write, node.connect(database="shop"), until) for _ in "abc"]
            try:
                wait_until(lambda: len(self.acknowledged) >= enough)
                yield
            finally:
                until.set()
        for writer in running:
            writer.result()

    def check(self, cursor):
        found = dict(rows(cursor, "SELECT n, count(text) FROM w GROUP BY n"))
        assert self.acknowledged <= set(found) <= self.acknowledged | self.in_doubt
        assert all(count == (5000 if n % 10 == 0 else 1) for n, count in found.items())


def follow(cluster, coordinator):
    """A cursor there, once the workers are."""
    cursor = coordinator.connect(database="shop").cursor()
    wait_until(lambda: {worker.id for worker in cluster.workers} <= set(backends(cursor)))
    return cursor


def test_a_standby_takes_over_from_a_killed_coordinator_with_every_acknowledged_write(cluster):
    cluster.start(2).execute("CREATE TABLE w (n INT, place INT, text STRING)")
    standby, writers = cluster.serve().says("standby"), Writers()
    with writers.at(cluster.coordinator):
        cluster.coordinator.kill()
        standby.says("ready")
    cursor = follow(cluster, standby)
    assert "on each worker" in plan(cursor, "SELECT count(text) FROM w")
    writers.check(cursor)

    # A clean stop hands over too.
    cluster.coordinator.start().says("standby")
    with writers.at(standby):
        standby.process.terminate()
        cluster.coordinator.says("ready")
    assert standby.process.wait() == 0
    writers.check(follow(cluster, cluster.coordinator))


def test_a_coordinator_paused_past_its_lease_acknowledges_nothing_and_deletes_nothing(cluster):
    cluster.start(1).execute("CREATE TABLE w (n INT, place INT, text STRING)")
    deposed, standby, writers = cluster.coordinator, cluster.serve().says("standby"), Writers()
    idle = deposed.connect(database="shop").cursor()
    with writers.at(deposed):
        deposed.pause()
        try:
            standby.says("ready")
            with writers.at(standby):
                cursor = follow(cluster, standby)
        finally:
            deposed.resume()
        with pytest.raises(pymysql.MySQLError):
            idle.execute("INSERT INTO w VALUES (-1, 0, '')")
        deposed.says("standby")
    writers.check(cursor)

    # A new process has no cache, so it finds any file that is gone.
    standby.process.terminate()
    cursor = deposed.says("ready").connect(database="shop").cursor()
    cursor.execute("SET distributed_rows_min = 1000000000")
    writers.check(cursor)


class Builds:
    def __init__(self, cluster, store, worker_count):
        self.pauses, self.cursor = Pauses(cluster.folder / "pauses"), cluster.start(worker_count)
        warehouse, self.options = f"s3://{BUCKET}/{uuid.uuid4()}", store.options()
        self.uri = f"{warehouse}/t.lance"
        lance.write_dataset(products(0, 400), self.uri, storage_options=self.options)
        properties = store.properties() | {"type": "lance", "warehouse": warehouse}
        pairs = ", ".join(f"'{key}' = '{value}'" for key, value in properties.items())
        self.cursor.execute(f"CREATE CATALOG lake PROPERTIES ({pairs})")
        self.cursor.execute("USE lake.default")
        self.workers = {worker.id: worker for worker in cluster.workers}

    def start_and_hold(self, step):
        """Gives the worker that builds it."""
        self.pauses.hold(step)
        self.id = one(self.cursor, CREATE)
        self.pauses.reached(step)
        return self.workers[self.job()["BackendId"]]

    def job(self):
        return records(self.cursor, f"SHOW LANCE INDEX JOB {self.id}")[0]

    def assert_committed_once(self):
        self.cursor.execute(f"WAIT LANCE INDEX JOB {self.id}")
        dataset = lance.dataset(self.uri, storage_options=self.options)
        assert dataset.version == 2
        committed = dataset.read_transaction(2).transaction_properties
        assert committed["nerite.invocation_id"] == self.job()["InvocationId"]


def test_a_restarted_workers_new_epoch_ends_its_attempt(cluster, store):
    builds = Builds(cluster, store, 1)
    worker = builds.start_and_hold("after-build")
    first = builds.job()
    worker.kill()
    wait_until(lambda: backends(builds.cursor)[worker.id]["Alive"] == "false")
    assert (builds.job()["State"], builds.job()["PossibleLive"]) == ("RUNNING", "YES")
    builds.pauses.release("after-build")
    worker.start().says("ready")
    builds.assert_committed_once()
    assert builds.job()["BeProcessEpoch"] != first["BeProcessEpoch"]
    wait_until(lambda: builds.job()["PossibleLive"] == "NO")


def test_a_worker_that_is_cut_off_keeps_its_slot_and_its_late_result_counts_for_nothing(
    cluster, store
):
    builds = Builds(cluster, store, 2)
    deadline = "ADMIN SET FRONTEND CONFIG ('lance_index_job_execute_deadline_second' = '{}')"
    builds.cursor.execute(deadline.format(15))
    absent = builds.start_and_hold("after-build")
    absent.pause()
    builds.cursor.execute(deadline.format(3600))
    builds.pauses.release("after-build")
    builds.assert_committed_once()
    assert builds.job()["BackendId"] != absent.id
    assert builds.job()["PossibleLive"] == "YES"
    absent.resume()
    wait_until(lambda: builds.job()["PossibleLive"] == "NO")
    builds.assert_committed_once()


@pytest.mark.parametrize("step", ["after-build", "mid-commit"])
def test_a_job_ends_truthfully_when_its_coordinator_is_deposed_and_wakes(cluster, store, step):
    builds = Builds(cluster, store, 1)
    standby = cluster.serve(NERITE_TEST_PAUSES="").says("standby")
    builds.start_and_hold(step)
    cluster.coordinator.pause()
    builds.cursor = standby.says("ready").connect().cursor()
    builds.pauses.release(step)
    builds.assert_committed_once()
    cluster.coordinator.resume()
    cluster.coordinator.says("standby")
    builds.assert_committed_once()


def test_throttling_and_lost_replies_lose_and_double_nothing(cluster, store):
    requests, spoiled = itertools.count(), []

    def fate(method, path):
        number = next(requests)
        if number % 5 == 0:
            spoiled.append("throttle")
        elif method == "PUT" and "/log/" in path and number % 3 == 0:
            spoiled.append("lose")
        else:
            return None
        return spoiled[-1]

    with relay_to(store.endpoint, fate) as endpoint:
        cluster.environment["AWS_ENDPOINT"] = endpoint
        cursor = cluster.start(1)
        count = fill(cursor, pieces=4, rows=50_000)
        for _ in range(20):
            cursor.execute("INSERT INTO t VALUES (0, 0)")
        cluster.coordinator.kill()
        cursor = follow(cluster, cluster.coordinator.start().says("ready"))
        assert rows(cursor, "SELECT count(*), sum(n) FROM t") == [(count + 20, sum(range(count)))]
    assert set(spoiled) == {"throttle", "lose"}


def test_start_up_reads_a_listing_past_its_first_page(cluster, store):
    count = fill(cluster.start(0), pieces=2, rows=50_000)
    segments = f"{cluster.data}/segments"
    live = store.objects(segments)
    assert live
    cluster.coordinator.kill()
    for number in range(1100):
        url = f"{store.filer}{segments.replace('s3://', '/buckets/')}/{number:032x}.parquet"
        urlopen(Request(url, b"left by a crash", method="PUT")).close()
    cursor = cluster.coordinator.start().says("ready").connect(database="shop").cursor()
    wait_until(lambda: store.objects(segments) == live)
    assert one(cursor, "SELECT sum(n) FROM t") == sum(range(count))


def test_storage_that_is_not_safe_to_use_is_refused(cluster, store):
    with relay_to(store.endpoint, lambda *_: "overwrite") as endpoint:
        assert "ignores conditional writes" in cluster.serve(AWS_ENDPOINT=endpoint).refusal()
    assert "no credentials" in cluster.serve(AWS_ACCESS_KEY_ID="").refusal()
    alone = cluster.serve(NERITE_CLUSTER_SECRET="").says("ready")
    assert "cluster" not in alone.addresses
    assert "in use by another Nerite process" in cluster.serve(NERITE_CLUSTER_SECRET="").refusal()
    cluster.data = f"s3://{BUCKET}/ready"
    assert "it is not empty" in cluster.serve().refusal()
