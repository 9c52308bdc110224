"""A set of queries with its data loaded into both engines, and the speed targets for any such."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from statistics import geometric_mean

import duckdb
import report
from answers import Rows
from server import Server, serve
from setting import Loaded, Setting, hot_seconds, open_duckdb

NERITE, DUCKDB = "Nerite", "DuckDB"
TOTAL_RATIO_TARGET = 1.3
QUERY_RATIO_TARGET = 3
QUERY_SECONDS_ALLOWED = 0.03
SLOWEST_SHOWN = 10
DORIS_NULL_ORDER = "SET default_null_order = 'nulls_first_on_asc_last_on_desc'"

Times = dict[int, float]


@dataclass(frozen=True)
class QuerySet:
    name: str
    database: str
    files: list[Path]
    storage: dict[str, Loaded]
    texts: dict[str, dict[int, str]]
    check: Callable[[str, int, Rows], None]

    @contextmanager
    def nerite(self, setting: Setting, *flags: str) -> Iterator[Server]:
        with serve(setting.binary, self.storage[NERITE].folder, *flags) as server:
            server.query(f"USE {self.database}")
            yield server

    def time(self, runs: dict[str, Callable[[str], Rows]]) -> dict[str, Times]:
        """The engines take turns query by query, so that drift falls on all of them."""
        times: dict[str, Times] = {engine: {} for engine in runs}
        for number, (engine, run) in product(self.texts[DUCKDB], runs.items()):
            report.progress(f"{engine}, {self.name} query {number}")
            sql = self.texts.get(engine, self.texts[DUCKDB])[number]
            check = partial(self.check, engine, number)
            times[engine][number] = hot_seconds(partial(run, sql), check)
        return times

    def hot_times(self, setting: Setting) -> dict[str, Times]:
        with self.nerite(setting) as server, open_duckdb(self.storage[DUCKDB].folder) as peer:
            peer.execute(DORIS_NULL_ORDER)
            peers = {DUCKDB: lambda sql: peer.sql(sql).fetchall()} if setting.with_peers else {}
            return self.time({NERITE: server.query, **peers})

    def report(self, times: dict[str, Times], is_whole: bool = True) -> dict[str, bool]:
        """Prints each query's time, or the slowest ones', and gives the targets' outcomes."""
        own = times[NERITE]
        shown = own if is_whole else sorted(own, key=own.__getitem__, reverse=True)[:SLOWEST_SHOWN]
        figures = {
            **{str(number): [each[number] for each in times.values()] for number in shown},
            "**Total**": [sum(each.values()) for each in times.values()],
            "Geometric mean": [geometric_mean(each.values()) for each in times.values()],
        }
        report.table(
            ["Query", *times],
            [[name, *(f"{1000 * it:.0f}" for it in each)] for name, each in figures.items()],
        )
        report.table(
            ["Load from Parquet", "Seconds", "MiB on disk"],
            [
                [engine, f"{load.seconds:.1f}", f"{load.size_bytes() / 2**20:.0f}"]
                for engine, load in self.storage.items()
            ],
        )
        return self.outcomes(own, times[DUCKDB]) if DUCKDB in times else {}

    def outcomes(self, own: Times, peer: Times) -> dict[str, bool]:
        ratio = sum(own.values()) / sum(peer.values())
        laggards = [
            f"{number} ({1000 * own[number]:.0f} ms against {1000 * seconds:.0f})"
            for number, seconds in peer.items()
            if own[number] > max(QUERY_RATIO_TARGET * seconds, seconds + QUERY_SECONDS_ALLOWED)
        ]
        print(f"Nerite takes {ratio:.2f} times DuckDB's time.", end=" ")
        print(f"Far behind: {', '.join(laggards) or 'no query'}.\n")
        own_bytes, peer_bytes = (self.storage[engine].size_bytes() for engine in (NERITE, DUCKDB))
        return {
            f"At most {TOTAL_RATIO_TARGET} times DuckDB's total": ratio <= TOTAL_RATIO_TARGET,
            f"Each query within {QUERY_RATIO_TARGET} times DuckDB's, or 30 ms of it": not laggards,
            "No larger on disk than DuckDB's file": own_bytes <= peer_bytes,
        }


def duckdb_on_parquet(files: list[Path]) -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect()
    connection.execute(f"SET enable_progress_bar = false; {DORIS_NULL_ORDER}")
    for file in files:
        connection.read_parquet(str(file)).create_view(file.stem)
    return connection


def duckdb_answers(files: list[Path], texts: dict[int, str]) -> dict[int, Rows]:
    with duckdb_on_parquet(files) as referee:
        return {number: referee.sql(sql).fetchall() for number, sql in texts.items()}
