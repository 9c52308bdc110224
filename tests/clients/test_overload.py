"""A statement that spills leaves no files however it ends, and one that cannot fit fails alone."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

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
    sql = f"SELECT max(concat(a.s, b.s)) FROM ({one_key}) a FULL JOIN ({one_key}) b USING (k)"
    assert "ran out of memory; raise --memory-limit" in refusal(cursor, sql)
    wait_until(lambda: not spill_files())
    assert one(cursor, f"SELECT count(DISTINCT number % 1000) FROM {SOME}") == 1000


@pytest.mark.parametrize(
    "value",
    [
        "array_size(array_pushback(array_range(5000), number))",
        "length(repeat(number, 5000))",
        "array_size(split_by_string(repeat(number, 100), ''))",
    ],
)
def test_a_function_that_cannot_fit_names_the_limit_and_gives_its_memory_back(cursor, value):
    message = refusal(cursor, f"SELECT sum({value}) FROM {SOME}")
    assert "share 19 MiB of the memory limit" in message and "raise --memory-limit" in message

    def fits():
        # The statement's other partitions may still be ending.
        with suppress(pymysql.Error):
            return one(cursor, "SELECT length(repeat('-', 15000000))") == 15_000_000

    wait_until(fits)


def test_rows_wait_on_disk_for_the_total_of_their_window(cursor, spill_files):
    texts = f"SELECT repeat('-', 90 + number % 2) AS s FROM {SOME}"
    wide = f"SELECT s, sum(length(s)) OVER () AS total FROM ({texts}) t"
    sql = f"SELECT min(total + length(s)) FROM ({wide}) t"
    assert one(cursor, sql) == 90_500_090
    cursor.execute(f"EXPLAIN ANALYZE {sql}")
    windows = [line for (line,) in cursor.fetchall() if "WindowExec" in line]
    assert any("spill_count=1" in line for line in windows), windows
    wait_until(lambda: not spill_files())


def test_distinct_values_that_do_not_fit_are_counted_on_disk(cursor):
    assert one(cursor, f"SELECT count(DISTINCT lpad(number, 90, '-')) FROM {SOME}") == 1_000_000


@pytest.mark.parametrize(
    "arrays",
    [
        "SELECT collect_list(number) OVER () AS a FROM {rows}",
        "SELECT collect_list(number) OVER (ORDER BY number) AS a FROM {rows}",
        "SELECT if(number >= 0, array_range({count}), NULL) AS a FROM {rows}",
        "SELECT array_range({count}) AS a FROM {rows} UNION ALL SELECT NULL FROM {rows}",
        "SELECT (SELECT collect_list(number) FROM {rows}) AS a FROM {rows} UNION ALL SELECT NULL",
        "SELECT a FROM (SELECT collect_list(number) AS a FROM {rows}) t, {rows}",
        """SELECT a FROM {rows} JOIN (
            SELECT number * 0 AS k, collect_list(number) AS a FROM {rows} GROUP BY 1) t
            ON k = number DIV 99999""",
    ],
)
def test_an_array_is_copied_into_many_rows_only_if_the_copies_fit(cursor, arrays):
    def sql(count):
        source = arrays.format(count=count, rows=f"numbers('number' = '{count}')")
        return f"SELECT max(array_size(a)), count(a) FROM ({source}) t"

    assert "more than the memory limit leaves" in refusal(cursor, sql(20_000))
    cursor.execute(sql(600))
    assert cursor.fetchall() == ((600, 600),)


def test_a_long_text_is_shared_by_its_rows_until_a_function_would_copy_it(cursor):
    rows = "numbers('number' = '20000')"
    texts = f"SELECT group_concat(CAST(number AS STRING)) OVER () AS s FROM {rows}"
    assert one(cursor, f"SELECT max(length(s)) FROM ({texts}) t") == 108_889
    assert "of the memory limit" in refusal(cursor, f"SELECT max(upper(s)) FROM ({texts}) t")
