"""A statement that spills leaves no files however it ends, and one that cannot fit fails alone."""

from concurrent.futures import ThreadPoolExecutor

import pymysql
import pytest
from support import one, refusal
from workers import wait_until

ENDLESS = "numbers('number' = '100000000000')"
SOME = "numbers('number' = '1000000')"


@pytest.fixture
def serve_flags():
    return ["--memory-limit", "64MiB"]


@pytest.fixture
def spill_files(tmp_path):
    return lambda: [path for path in (tmp_path / "data" / "spill").rglob("*") if path.is_file()]


@pytest.mark.parametrize("ending", ["cancel", "crash"])
def test_spill_files_go_when_a_statement_is_cut_off(server, cursor, spill_files, ending):
    sql = f"SELECT count(*) FROM (SELECT DISTINCT repeat('-', 60), number * 99 FROM {ENDLESS}) t"
    with server.connect() as connection, ThreadPoolExecutor(1) as thread:
        running = thread.submit(connection.query, sql)
        wait_until(spill_files)
        if ending == "cancel":
            cursor.execute(f"KILL QUERY {connection.thread_id()}")
        else:
            server.kill()
            assert spill_files()
            server.start()
        with pytest.raises(pymysql.Error):
            running.result()
    wait_until(lambda: not spill_files())


def test_a_join_that_cannot_fit_names_the_limit_and_leaves_no_files(cursor, spill_files):
    one_key = f"SELECT number DIV 9999999 AS k, concat(repeat('-', 60), number) AS s FROM {SOME}"
    sql = f"SELECT max(concat(a.s, b.s)) FROM ({one_key}) a JOIN ({one_key}) b ON a.k = b.k"
    assert "ran out of memory; raise --memory-limit" in refusal(cursor, sql)
    wait_until(lambda: not spill_files())
    assert one(cursor, f"SELECT count(DISTINCT number % 1000) FROM {SOME}") == 1000
