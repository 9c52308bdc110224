"""What the suites share: the binary, and TPC-H loaded once into each engine's own storage."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import duckdb
from inputs import TABLES, Inputs
from report import progress
from server import Server, serve

# The first run warms caches and starts workers. The fastest of the others counts.
RUNS = 4
METHOD = f"the fastest of {RUNS - 1} runs after one to warm up"
# A run of a few milliseconds needs more tries to meet an undisturbed one.
SHORT_RUNS = 21
SHORT_METHOD = f"the fastest of {SHORT_RUNS - 1} runs, taken in turns, after one to warm up"

T = TypeVar("T")


def checked_seconds(run: Callable[[], T], check: Callable[[T], None]) -> float:
    started = time.perf_counter()
    answer = run()
    seconds = time.perf_counter() - started
    check(answer)
    return seconds


def hot_seconds(run: Callable[[], T], check: Callable[[T], None]) -> float:
    return min([checked_seconds(run, check) for _ in range(RUNS)][1:])


def short_seconds(runs: list[Callable[[], T]], check: Callable[[T], None]) -> list[float]:
    """The runs take turns, so that drift falls on all of them."""
    rounds = [[checked_seconds(run, check) for run in runs] for _ in range(SHORT_RUNS)]
    return [min(times) for times in zip(*rounds[1:], strict=True)]


@dataclass(frozen=True)
class Loaded:
    folder: Path
    seconds: float

    def size_bytes(self) -> int:
        return sum(path.stat().st_size for path in self.folder.rglob("*") if path.is_file())


@dataclass(frozen=True)
class Setting:
    binary: Path
    inputs: Inputs
    scratch: Path
    with_peers: bool
    bucket: str | None

    @property
    def is_full_scale(self) -> bool:
        return self.inputs.scale == 1

    @cached_property
    def nerite_storage(self) -> Loaded:
        schema = Path(__file__).with_name("tpch_schema.sql").read_text()
        return self.load_nerite("tpch", self.tpch_files(), schema)

    @cached_property
    def duckdb_storage(self) -> Loaded:
        return self.load_duckdb("tpch", self.tpch_files())

    def load_nerite(self, database: str, files: list[Path], schema: str | None = None) -> Loaded:
        """A table for each file. With no `schema` to create them, they take the files' columns."""
        folder = self.scratch / f"{database}-nerite"
        with serve(self.binary, folder, "--file-root", str(files[0].parent)) as server:
            progress("loading Nerite")
            server.query(schema or f"CREATE DATABASE {database}; USE {database}")
            started = time.perf_counter()
            for file in files:
                rows = f'SELECT * FROM local("file_path" = "{file.name}", "format" = "parquet")'
                write = f"INSERT INTO {file.stem}" if schema else f"CREATE TABLE {file.stem} AS"
                server.query(f"{write} {rows}")
            return Loaded(folder, time.perf_counter() - started)

    def load_duckdb(self, database: str, files: list[Path]) -> Loaded:
        (folder := self.scratch / f"{database}-duckdb").mkdir()
        progress("loading DuckDB")
        with open_duckdb(folder) as connection:
            started = time.perf_counter()
            for file in files:
                connection.read_parquet(str(file)).create(file.stem)
            connection.execute("CHECKPOINT")
            return Loaded(folder, time.perf_counter() - started)

    def tpch_files(self) -> list[Path]:
        return [Path(self.inputs.parquet_file(table)) for table in TABLES]

    @contextmanager
    def nerite(self) -> Iterator[Server]:
        """A new server on the loaded tables."""
        with serve(self.binary, self.nerite_storage.folder) as server:
            server.query("USE tpch")
            yield server

    def referee(self) -> duckdb.DuckDBPyConnection:
        """DuckDB on the Parquet files, to work out expected answers."""
        connection = duckdb.connect()
        for table in TABLES:
            connection.read_parquet(self.inputs.parquet_file(table)).create_view(table)
        return connection


def open_duckdb(folder: Path) -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(str(folder / "tpch.duckdb"))
    connection.execute("SET enable_progress_bar = false")
    return connection
