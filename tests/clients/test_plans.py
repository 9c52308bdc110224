"""What the optimizations do to a plan, and that the rows are the same without them."""

import re
from concurrent.futures import ThreadPoolExecutor

import pymysql
import pytest
from workers import wait_until

TABLES = {
    "sales": "number AS id, number % 400 AS day, number % 1000 AS item, number % 7 AS amount",
    "items": "number AS id, concat('kind ', number % 5) AS kind",
    "days": "number AS id, number DIV 40 AS month",
}
ROWS = {"sales": 80_000, "items": 1000, "days": 400}
STAR = """SELECT kind, sum(amount) FROM sales
    JOIN items ON items.id = item JOIN days ON days.id = day WHERE month = 3 GROUP BY kind"""


@pytest.fixture
def shop(cursor):
    for name, columns in TABLES.items():
        cursor.execute(
            f"CREATE TABLE {name} AS SELECT {columns} FROM numbers('number' = '{ROWS[name]}')"
        )
    return cursor


def rows(cursor, query, disabled=""):
    cursor.execute("SET disabled_optimizations = %s", [disabled])
    cursor.execute(query)
    return list(cursor.fetchall())


def plan(cursor, query, disabled=""):
    """The lines of EXPLAIN ANALYZE, once the rows have been checked against DataFusion's."""
    expected = sorted(rows(cursor, query, "all"), key=repr)
    assert expected and sorted(rows(cursor, query, disabled), key=repr) == expected
    return [line.strip() for (line,) in rows(cursor, f"EXPLAIN ANALYZE {query}", disabled)]


def tables(lines):
    return re.findall(r"table=(\w+)", "\n".join(lines))


def above_scan(lines, table):
    """The operator that reads the table's last scan."""
    return lines[max(at for at, line in enumerate(lines) if f"table={table}" in line) - 1]


def test_the_filtered_table_is_joined_first_and_the_largest_is_never_held(shop):
    assert tables(plan(shop, STAR)) == ["items", "days", "sales"]


def test_tables_with_no_condition_between_them_are_not_joined_to_each_other(shop):
    query = "SELECT count(*) FROM items, days, sales WHERE items.id = item AND days.id = day"
    assert not any("CrossJoin" in line for line in plan(shop, query))


@pytest.mark.parametrize(
    ("query", "kind"),
    [
        ("SELECT count(kind) FROM sales LEFT JOIN items ON items.id = item", "Right"),
        ("SELECT count(*) FROM sales WHERE item IN (SELECT id FROM days)", "RightSemi"),
        ("SELECT count(*) FROM items WHERE id IN (SELECT day FROM sales)", "LeftSemi"),
        ("SELECT sum(EXISTS (SELECT 1 FROM days WHERE id = item)) FROM sales", "RightMark"),
    ],
)
def test_every_kind_of_join_holds_its_smaller_side(shop, query, kind):
    lines = plan(shop, query)
    assert tables(lines)[-1] == "sales"
    assert any(f"kind={kind}," in line for line in lines)


def test_a_long_chain_is_ordered_in_parts(shop):
    joins = " ".join(f"JOIN days d{n + 1} ON d{n + 1}.id = d{n}.id + 1" for n in range(70))
    assert rows(shop, f"SELECT count(*) FROM days d0 {joins}") == [(330,)]


def test_two_keys_of_one_table_that_equal_a_third_are_equal(shop):
    query = "SELECT count(*) FROM sales JOIN days ON days.id = day JOIN items ON items.id = item"
    assert rows(shop, f"{query} AND items.id = days.id") == [(16_000,)]


def test_join_keys_filter_the_scan_through_another_join(shop):
    sift = above_scan(plan(shop, STAR), "sales")
    assert "day IN join keys" in sift and "item IN join keys" in sift
    assert "output_rows=8.00 K" in sift


def test_join_keys_filter_the_rows_of_a_group_by(shop):
    totals = "SELECT day, sum(amount) AS total FROM sales GROUP BY day"
    query = f"SELECT total FROM days JOIN ({totals}) t ON id = day WHERE month = 3"
    assert "day IN join keys" in above_scan(plan(shop, query), "sales")


@pytest.mark.parametrize(
    "source",
    [
        "SELECT day, amount FROM sales ORDER BY id LIMIT 20000",
        "SELECT day, sum(amount) OVER (ORDER BY id) AS amount FROM sales",
        "SELECT day, sum(amount) AS amount FROM sales GROUP BY ROLLUP (day, item)",
    ],
)
def test_join_keys_stop_above_what_depends_on_the_other_rows(shop, source):
    query = f"SELECT sum(amount) FROM days JOIN ({source}) t ON id = day WHERE month = 3"
    assert "join keys" not in above_scan(plan(shop, query), "sales")


def test_a_condition_that_can_fail_sees_only_the_rows_that_passed_the_others(shop):
    query = "SELECT count(*) FROM sales WHERE id * 4611686018427387904 > 0"
    assert rows(shop, f"{query} AND amount = 1 AND id < 8") == [(1,)]


TOTALS = """WITH totals AS (
    SELECT day, item, sum(amount) AS total, max(id) AS last FROM sales GROUP BY day, item)
    SELECT a.item, a.total, b.total FROM totals a JOIN totals b ON a.item + 1 = b.item"""


def test_a_cte_is_planned_once_for_the_rows_and_columns_that_its_readers_want(shop):
    query = f"{TOTALS} WHERE a.day = 1 AND b.day IN (2, 3) AND a.total > 1"
    lines = plan(shop, query)
    assert tables(lines) == ["sales"] and not any("max#" in line for line in lines)
    assert "output_rows=600," in above_scan(lines, "sales")
    assert any("max#" in line for line in plan(shop, query, "cte_narrowing"))


def test_a_cte_keeps_every_row_for_a_reader_with_no_condition(shop):
    assert above_scan(plan(shop, f"{TOTALS} WHERE a.day = 1"), "sales").startswith("GroupExec")


def test_ctes_that_read_each_other_are_each_computed_once(shop):
    query = """WITH daily AS (SELECT day, count(*) AS n FROM sales GROUP BY day),
        top AS (SELECT day, n FROM daily WHERE day < 9 ORDER BY day LIMIT 5)
        SELECT (SELECT count(*) FROM top), (SELECT sum(n) FROM top WHERE day > 2), n
        FROM daily WHERE day = 300"""
    assert tables(plan(shop, query)) == ["sales"]
    assert rows(shop, query) == [(5, 400, 200)]


@pytest.mark.parametrize(
    ("disabled", "sign"),
    [
        ("join_operator", "^JoinExec"),
        ("join_key_filters", "join keys"),
        ("group_operator", "^GroupExec"),
        ("early_grouping", "^EarlyGroupExec"),
        ("filter_operator", "^SiftExec: month"),
        ("window_operator", "^WindowExec"),
        ("rank_pruning", "^LeadersExec: first 2"),
        ("distinct_grouping", "#distinct"),
    ],
)
def test_each_optimization_can_be_switched_off(shop, disabled, sign):
    query = """SELECT count(DISTINCT n) FROM (SELECT kind, count(*) AS n FROM sales
        JOIN items ON items.id = item JOIN days ON days.id = day WHERE month = 3 GROUP BY kind
        QUALIFY rank() OVER (ORDER BY kind) < 3) t"""
    assert any(re.search(sign, line) for line in plan(shop, query))
    assert not any(re.search(sign, line) for line in plan(shop, query, disabled))


def test_join_keys_pass_over_the_row_groups_that_hold_none(shop):
    query = "SELECT sum(amount) FROM days JOIN sales ON sales.id = days.id WHERE month = 3"
    for _ in ["from the file", "from the cache"]:
        lines = [line for (line,) in rows(shop, f"EXPLAIN ANALYZE {query}")]
        assert "row_groups_skipped=1" in next(line for line in lines if "table=sales" in line)
    assert plan(shop, query)


def test_a_sum_that_overflows_only_in_rows_that_match_nothing_is_no_error(shop):
    amount = "if(item < 990, amount, 9223372036854775807)"
    query = f"""SELECT kind, sum({amount}) FROM sales JOIN items ON items.id = item
        WHERE items.id < 990 OR kind = '' GROUP BY kind"""
    assert not any("EarlyGroupExec" in line for line in plan(shop, query))


def test_a_running_sum_reports_an_overflow(shop):
    query = "SELECT sum(9223372036854775807 - id) OVER (ORDER BY id) FROM days"
    with pytest.raises(pymysql.Error, match="the sum does not fit its type"):
        rows(shop, query)


@pytest.mark.parametrize(
    "frame", ["", "ORDER BY day", "ORDER BY id ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW"]
)
def test_running_averages_and_extremes_of_every_type_are_datafusions(shop, frame):
    values = [
        "nullif(amount, 2)",
        "CAST(id / 7 AS DECIMAL(20, 3))",
        "CAST(id AS LARGEINT)",
        "CAST(if(id = 5000, 'nan', id % 64 / 8) AS DOUBLE)",
    ]
    calls = [f"{name}({value})" for value in values for name in ["sum", "avg", "min", "max"]]
    calls += ["max(amount > 3)", "min(concat(repeat('-', 12), item))", "count(nullif(day, 1))"]
    columns = ", ".join(f"CAST({call} OVER w AS STRING)" for call in calls)
    query = f"SELECT id, {columns} FROM sales WHERE id < 9000"
    query += f" WINDOW w AS (PARTITION BY id DIV 8500 {frame})"
    windows = [line for line in plan(shop, query) if line.startswith("WindowExec")]
    assert windows and not any("row by row" in line for line in windows)


def test_a_lookup_is_simplified_and_pruned_and_stays_in_one_partition(shop):
    lines = "\n".join(plan(shop, "SELECT id + 1 FROM sales WHERE id = 2 + 3 AND true"))
    assert "SiftExec: id@0 = 5" in lines and "columns=[id], rows=1," in lines
    assert "partitions=1" in lines and "Repartition" not in lines


def test_an_unknown_optimization_is_refused(cursor):
    with pytest.raises(pymysql.Error, match="use all, or some of join_order"):
        cursor.execute("SET disabled_optimizations = 'joins'")


@pytest.mark.parametrize("serve_flags", [["--memory-limit", "64MiB"]])
def test_a_join_and_a_group_by_spill_and_leave_no_files(cursor, tmp_path):
    numbers = "numbers('number' = '600000')"
    query = f"""SELECT count(*), sum(n) FROM (
        SELECT concat(repeat('-', 60), a.number), count(*) AS n
        FROM {numbers} a JOIN {numbers} b ON a.number = b.number GROUP BY 1) t"""
    assert rows(cursor, query) == [(600_000, 600_000)]
    lines = "\n".join(line for (line,) in rows(cursor, f"EXPLAIN ANALYZE {query}"))
    assert re.search("JoinExec.*spill_count=[1-9]", lines), lines
    assert re.search("GroupExec.*spill_count=[1-9]", lines), lines
    assert not [path for path in (tmp_path / "data" / "spill").rglob("*") if path.is_file()]


@pytest.mark.parametrize("serve_flags", [["--memory-limit", "256MiB"]])
def test_a_large_query_queues_while_the_memory_is_taken_and_a_small_one_passes(server, shop):
    # Three CTEs of 34 MiB are kept for as long as their client does not read.
    cte = "AS (SELECT number, rand() FROM numbers('number' = '2200000'))"
    readers = " UNION ALL ".join(f"SELECT * FROM {name}" for name in "aabbcc")
    large = "SELECT count(*) FROM (SELECT DISTINCT number % 9 FROM numbers('number' = '2000000')) t"
    queued = "SELECT count(*) FROM information_schema.processlist WHERE state = 'QUEUED'"
    with server.connect() as waiter, ThreadPoolExecutor(1) as thread:
        holder = server.connect()
        holder.query(f"WITH a {cte}, b {cte}, c {cte} {readers}", unbuffered=True)
        holder._result.unbuffered_active = False
        runs = []

        def is_queued():
            if not runs or runs[-1].done():
                runs.append(thread.submit(rows, waiter.cursor(), large))
            return rows(shop, queued) == [(1,)]

        wait_until(is_queued)
        assert len(rows(shop, STAR)) == 5
        assert not runs[-1].done()
        holder.close()
        assert runs[-1].result() == [(9,)]
