"""A UNIQUE table beside a DuckDB file with a primary key: upserts, scans, lookups and inserts."""

import random
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median, quantiles

import answers
import duckdb
import report
from answers import Rows
from server import Server, serve
from setting import SHORT_METHOD, Setting, short_seconds

ROWS = 10_000_000
UPSERT_ROUNDS = 3
LOOKUPS = 2_000
CONNECTIONS = 16
INSERTS_PER_CONNECTION = 500
SCAN_RATIO_TARGET = 1.3
LOOKUP_MILLISECONDS_TARGET = 2

COLUMNS = "id BIGINT NOT NULL, customer INT, cents BIGINT, note VARCHAR(32)"
TOTALS = "SELECT count(*), sum(id), sum(customer), sum(cents), sum(length(note)) FROM {}"
SCANS = {
    "Scan: one sum": "SELECT sum(cents) FROM {}",
    "Scan: every column": TOTALS,
    "Scan: filter and group": (
        "SELECT customer % 7, max(cents) FROM {} WHERE cents > 50000 GROUP BY 1 ORDER BY 1"
    ),
}

Query = Callable[[str], Rows]


def write_inputs(folder: Path, row_count: int) -> None:
    """The table in key order, and rounds of distinct keys in no order, of which a tenth are new."""

    def write(name: str, ids: str, seed: int) -> None:
        duckdb.sql(
            f"SELECT id, (hash(id, {seed}) % 100000)::INT AS customer, "
            f"(hash({seed}, id, 1) % 100000)::BIGINT AS cents, "
            f"'order ' || hash(id, {seed}, 2) % 1000000 AS note FROM ({ids})"
        ).write_parquet(str(folder / f"{name}.parquet"))

    write("0", f"SELECT range AS id FROM range({row_count})", 0)
    for turn in range(1, UPSERT_ROUNDS + 1):
        fresh = row_count + (turn - 1) * row_count // 100
        old = f"FROM range({row_count}) ORDER BY hash(range, {turn}) LIMIT {row_count * 9 // 100}"
        both = f"({old}) UNION ALL FROM range({fresh}, {fresh + row_count // 100})"
        write(str(turn), f"SELECT range AS id FROM ({both}) ORDER BY hash(range, 7)", turn)


def seconds(run: Callable[[], object]) -> float:
    started = time.perf_counter()
    run()
    return time.perf_counter() - started


def lookup_milliseconds(query: Query, expected: Rows) -> list[float]:
    times = []
    for row in expected:
        started = time.perf_counter()
        found = query(f"SELECT * FROM keyed WHERE id = {row[0]}")
        times.append(1000 * (time.perf_counter() - started))
        answers.check("a lookup", found, [row])
    return times


def inserts_per_second(connections: list[Query], first_id: int) -> float:
    def insert_all(index: int) -> None:
        for turn in range(INSERTS_PER_CONNECTION):
            key = first_id + turn * CONNECTIONS + index
            connections[index](f"INSERT INTO keyed VALUES ({key}, {index}, {turn}, 'one row')")

    with ThreadPoolExecutor(CONNECTIONS) as threads:
        elapsed = seconds(lambda: list(threads.map(insert_all, range(CONNECTIONS))))
    return CONNECTIONS * INSERTS_PER_CONNECTION / elapsed


def query_of(connection: duckdb.DuckDBPyConnection) -> Query:
    return lambda sql: connection.execute(sql).fetchall()


def measure(server: Server, peer: duckdb.DuckDBPyConnection, folder: Path, row_count: int) -> None:
    ours, theirs = server.query, query_of(peer)
    ours("CREATE DATABASE shop; USE shop")
    ours(f"CREATE TABLE keyed ({COLUMNS}) UNIQUE KEY (id)")
    ours(f"CREATE TABLE plain ({COLUMNS}) DUPLICATE KEY (id)")
    theirs(f"CREATE TABLE keyed ({COLUMNS}, PRIMARY KEY (id))")
    writes = []
    for turn in range(UPSERT_ROUNDS + 1):
        report.progress(f"writing round {turn}")
        file = f"{turn}.parquet"
        local = (
            f'INSERT INTO keyed SELECT * FROM local("file_path" = "{file}", "format" = "parquet")'
        )
        verb = "INSERT OR REPLACE" if turn else "INSERT"
        replace = f"{verb} INTO keyed FROM '{folder / file}'"
        writes.append((seconds(partial(ours, local)), seconds(partial(theirs, replace))))
    upsert = [1000 * min(times) for times in zip(*writes[1:], strict=True)]
    rows = [
        ["First load, ms", *(f"{1000 * each:.0f}" for each in writes[0]), ""],
        ["Upsert, ms", *(f"{each:.0f}" for each in upsert), ""],
    ]

    ours("INSERT INTO plain SELECT * FROM keyed")
    ratios = []
    for name, sql in SCANS.items():
        check = partial(answers.check, name, expected=theirs(sql.format("keyed")))
        sides = [(ours, "keyed"), (theirs, "keyed"), (ours, "plain")]
        times = short_seconds([partial(query, sql.format(table)) for query, table in sides], check)
        keyed, duck, plain = (1000 * each for each in times)
        ratios.append(keyed / plain)
        rows.append([f"{name}, ms", f"{keyed:.1f}", f"{duck:.1f}", f"{plain:.1f}"])

    keys = random.Random(1).sample(range(row_count), min(LOOKUPS, row_count))
    listed = ", ".join(map(str, keys))
    expected = theirs(f"FROM keyed WHERE id IN ({listed}) ORDER BY hash(id)")
    lookups = [lookup_milliseconds(query, expected) for query in (ours, theirs)]
    rows.append(["Lookup, median ms", *(f"{median(each):.2f}" for each in lookups), ""])
    slow = (quantiles(each, n=100)[98] for each in lookups)
    rows.append(["Lookup, 99th percentile, ms", *(f"{each:.2f}" for each in slow), ""])

    report.progress("inserting single rows")
    with server.sessions(CONNECTIONS, "shop") as sessions:
        rate = inserts_per_second([session.query for session in sessions], 2 * row_count)
    cursors = [query_of(peer.cursor()) for _ in range(CONNECTIONS)]
    peer_rate = inserts_per_second(cursors, 2 * row_count)
    rows.append(["Single-row inserts a second", f"{rate:.0f}", f"{peer_rate:.0f}", ""])
    answers.check("the final rows", ours(TOTALS.format("keyed")), theirs(TOTALS.format("keyed")))

    report.section(
        "Keyed tables",
        f"{row_count:,} rows of four columns, loaded from Parquet in key order. Each upsert is "
        f"{row_count // 10:,} rows in no order, a tenth of them new; the fastest of "
        f"{UPSERT_ROUNDS} counts. Scans follow all of them, with no compaction asked for, and are "
        f"{SHORT_METHOD}. "
        f"Lookups are of {len(keys):,} random keys, after the scans. Inserts come from "
        f"{CONNECTIONS} connections, and each is durable. Nerite is reached through PyMySQL, and "
        "DuckDB runs in the client's process.",
    )
    report.table(["", "Nerite UNIQUE", "DuckDB", "Nerite DUPLICATE"], rows)
    if row_count == ROWS:
        report.targets(
            {
                "Upsert no slower than DuckDB": upsert[0] <= upsert[1],
                f"Each scan within {SCAN_RATIO_TARGET} times DUPLICATE": (
                    max(ratios) <= SCAN_RATIO_TARGET
                ),
                f"Median lookup under {LOOKUP_MILLISECONDS_TARGET} ms": (
                    median(lookups[0]) < LOOKUP_MILLISECONDS_TARGET
                ),
                "Inserts at least at DuckDB's rate": rate >= peer_rate,
            }
        )


def run(setting: Setting) -> None:
    """DuckDB always runs, since it also gives the expected answers."""
    folder = setting.scratch / "keyed"
    folder.mkdir()
    row_count = int(ROWS * setting.inputs.scale)
    write_inputs(folder, row_count)
    with (
        serve(setting.binary, folder / "nerite", "--file-root", str(folder)) as server,
        duckdb.connect(str(folder / "keyed.duckdb")) as peer,
    ):
        peer.execute("SET enable_progress_bar = false")
        measure(server, peer, folder, row_count)
