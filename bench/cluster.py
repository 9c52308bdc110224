"""Clusters on this machine: what a second worker adds, and that three give the right answers."""

import os
import re
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import report
import tpcds
import tpch
from answers import Rows, WrongAnswer
from pressure import one_pass_seconds
from python_functions import time_nerite
from query_set import NERITE, QuerySet
from server import Server, process_of, serve
from setting import METHOD, Setting
from workloads import WORKLOADS

SPEEDUP_TARGET = 1.6
WORKLOAD = next(workload for workload in WORKLOADS if workload.name == "row_str")


@contextmanager
def cluster(setting: Setting, data: Path | str, worker_count: int) -> Iterator[Server]:
    """Each worker is held to one core, with its Python processes."""
    secret, cores = secrets.token_hex(16), sorted(os.sched_getaffinity(0))
    flags = ["--cluster-port", "0", "--scratch", str(setting.scratch / "nodes")]
    with ExitStack() as stack:
        server = stack.enter_context(
            serve(setting.binary, data, *flags, NERITE_CLUSTER_SECRET=secret)
        )
        for place in range(worker_count):
            command = ["taskset", "--cpu-list", str(cores[place % len(cores)]), str(setting.binary)]
            command += ["worker", "--join", server.addresses["cluster"], "--data", str(data)]
            stack.enter_context(process_of([*command, *flags], NERITE_CLUSTER_SECRET=secret))
        yield server


def on_workers(server: Server, sql: str) -> Rows:
    rows = server.query(sql)
    if server.connection.cursor().execute("SHOW WARNINGS"):
        raise WrongAnswer(f"{server.query('SHOW WARNINGS')} for {sql}")
    return rows


def sent_bytes(server: Server, sql: str) -> int:
    plan = "\n".join(str(row[0]) for row in server.query(f"EXPLAIN ANALYZE {sql}"))
    return sum(map(int, re.findall(r"sent_bytes=(\d+)", plan)))


def speed(setting: Setting) -> None:
    queries = tpch.query_set(setting)
    with setting.referee() as referee:
        (expected,) = referee.sql(f"SELECT {WORKLOAD.expected_sql} FROM lineitem").fetchall()[0]

    def measure(worker_count: int) -> tuple[float, float, int]:
        with cluster(setting, setting.nerite_storage.folder, worker_count) as server:
            server.query("USE tpch")
            return (
                time_nerite(server, WORKLOAD, expected),
                sum(queries.time({NERITE: partial(on_workers, server)})[NERITE].values()),
                sum(sent_bytes(server, sql) for sql in queries.texts[NERITE].values()),
            )

    one, two = measure(1), measure(2)
    report.section(
        "One worker, and two",
        f"Each has one core, and the coordinator shares those. Seconds, {METHOD}. "
        "The bytes are those that stages give, before compression.",
    )
    report.table(
        ["Workers", "`row_str`", "TPC-H", "MiB between TPC-H's stages"],
        [
            [name, f"{python:.2f}", f"{total:.2f}", f"{sent / 2**20:.0f}"]
            for name, (python, total, sent) in {"1": one, "2": two}.items()
        ],
    )
    speedup = one[0] / two[0]
    claim = f"Two run `row_str` at least {SPEEDUP_TARGET} times as fast ({speedup:.2f})"
    report.targets({claim: speedup >= SPEEDUP_TARGET})


def in_bucket(setting: Setting, queries: QuerySet, bucket: str) -> str:
    """A copy of the loaded tables, made by BACKUP and RESTORE."""
    data, name = f"{bucket}/{secrets.token_hex(8)}", queries.database
    repository = f"CREATE REPOSITORY copies WITH LOCAL ON LOCATION 'copies-{name}'"
    root = ["--file-root", str(setting.scratch)]
    with queries.nerite(setting, *root) as server:
        server.query(f"{repository}; BACKUP SNAPSHOT {name}.whole TO copies")
    with serve(setting.binary, data, *root, "--scratch", str(setting.scratch / "nodes")) as server:
        server.query(f"{repository}; CREATE DATABASE {name}")
        server.query(f"RESTORE SNAPSHOT {name}.whole FROM copies")
    return data


def answers(setting: Setting) -> None:
    def check(queries: QuerySet) -> list[str]:
        folder, bucket = queries.storage[NERITE].folder, setting.bucket
        with cluster(
            setting, in_bucket(setting, queries, bucket) if bucket else folder, 3
        ) as server:
            server.query(f"USE {queries.database}; SET distributed_rows_min = 0")
            one_pass_seconds(queries, NERITE, lambda sql: on_workers(server, sql))
        return [queries.name, str(len(queries.texts[NERITE]))]

    rows = [check(tpch.query_set(setting)), check(tpcds.query_set(setting))]
    place = "S3" if setting.bucket else "a shared folder"
    report.section("Three workers", f"On {place}, with every scan shared out, however small.")
    report.table(["Suite", "Right answers"], rows)
