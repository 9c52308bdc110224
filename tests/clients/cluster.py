"""A cluster of real processes on one machine."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pymysql
from conftest import FREE_PORTS
from support import records
from workers import wait_until

SECRET = "only-for-these-tests"


class Node:
    def __init__(self, command, folder, environment):
        folder.mkdir(exist_ok=True)
        self.log = folder / "log"
        self.command = [*command, "--cluster-port", "0", "--scratch", folder]
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        self.environment = os.environ | {"PATH": path} | environment
        self.start()

    def start(self):
        with open(self.log, "a") as log:
            self.process = subprocess.Popen(
                self.command, stdout=subprocess.PIPE, stderr=log, text=True, env=self.environment
            )
        return self

    def says(self, word):
        """Waits for its next line."""
        line = self.process.stdout.readline()
        assert line.startswith(word), f"{line}{self.log.read_text()}"
        self.addresses = dict(listener.split("=") for listener in line.split()[1:])
        return self

    def logs(self, text):
        wait_until(lambda: text in self.log.read_text())

    def refusal(self):
        assert self.process.wait() == 1
        return self.log.read_text()

    @property
    def id(self):
        return (self.log.parent / "node-0" / "id").read_text().strip()

    def connect(self, **options):
        host, port = self.addresses["mysql"].split(":")
        return pymysql.connect(host=host, port=int(port), user="root", read_timeout=120, **options)

    def pause(self):
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()


class Cluster:
    def __init__(self, binary, folder, data, **environment):
        self.binary, self.folder, self.data = binary, folder, data
        self.environment = {"NERITE_CLUSTER_SECRET": SECRET} | environment
        self.nodes = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for node in self.nodes:
            node.kill()
        for node in self.nodes:
            assert "panicked" not in node.log.read_text()

    def add(self, *arguments, **environment):
        command = [self.binary, *arguments, "--data", self.data]
        folder = self.folder / f"node{len(self.nodes)}"
        self.nodes.append(Node(command, folder, self.environment | environment))
        return self.nodes[-1]

    def serve(self, *flags, **environment):
        return self.add("serve", *FREE_PORTS, *flags, **environment)

    def worker(self, *flags, **environment):
        coordinator = self.nodes[0].addresses["cluster"]
        return self.add("worker", "--http-port", "0", "--join", coordinator, *flags, **environment)

    def start(self, worker_count, *flags):
        """Gives a cursor in the new database `shop`. Every query is shared out, however small."""
        self.coordinator = self.serve(*flags).says("ready")
        workers = [self.worker(*flags) for _ in range(worker_count)]
        self.workers = [worker.says("ready") for worker in workers]
        with self.coordinator.connect() as connection, connection.cursor() as cursor:
            cursor.execute("CREATE DATABASE shop")
            cursor.execute("SET GLOBAL distributed_rows_min = 0")
        return self.coordinator.connect(database="shop").cursor()

    def assert_no_query_was_run_again(self):
        assert "run again" not in self.coordinator.log.read_text()


def backends(cursor):
    return {row["BackendId"]: row for row in records(cursor, "SHOW BACKENDS")}


def plan(cursor, sql):
    cursor.execute(f"EXPLAIN {sql}")
    return "\n".join(line for (line,) in cursor.fetchall())


def fill(cursor, pieces=48, rows=100):
    """`t` has the numbers from 0, in enough segments for every worker to have some."""
    count = pieces * rows
    cursor.execute(
        "CREATE TABLE t (n BIGINT, k INT) "
        f"PARTITION BY RANGE (n) (FROM (0) TO ({count}) INTERVAL {rows})"
    )
    cursor.execute(f"INSERT INTO t SELECT number, number % 7 FROM numbers('number' = '{count}')")
    return count
