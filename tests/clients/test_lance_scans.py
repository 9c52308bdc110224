"""What Lance is asked to do in a scan never changes the result.

Set NERITE_TEST_SEEDS to try more generated filters.
"""

import datetime as dt
import os
import random
import re
import shutil
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pymysql
import pytest

SEEDS = range(int(os.environ.get("NERITE_TEST_SEEDS", "1")))
FILTERS_PER_SEED = 50
INF, NAN = float("inf"), float("nan")
NOON = dt.datetime(2031, 4, 9, 12)
FLOATS = [0.0, -0.0, NAN, -NAN, INF, -INF, 0.1, 1.5, -1.5, 1e-40]
FLOAT_CONSTANTS = ["0", "-0e0", "0.1", "1.5", "-1.5", "1e-60", "-1e-60", "1e300", "-1e300"] + [
    f"CAST('{text}' AS {ty})"
    for text in ["NaN", "inf", "-inf", "0.1"]
    for ty in ["FLOAT", "DOUBLE"]
]
TEXTS = ["", "a", "ab", "abc", "Abc", "a_c", "a%c", "a\\c", "é", "abcé", "ab c", "it's", "xabcd"]
TEXT_CONSTANTS = ["'" + text.replace("\\", "\\\\").replace("'", "''") + "'" for text in TEXTS]
PATTERNS = ["'a%'", "'%c'", "'%abc%'", "'a_c'", "'ab_%'", "'%'", r"'a\_c'", "'%b c%'", "'%bcé'"]
MOMENTS = [NOON, NOON + dt.timedelta(seconds=1), dt.datetime(1969, 12, 31, 23, 59, 59)]
MOMENT_CONSTANTS = ["'2031-04-09'", "'2031-04-09 12:00'", "'2031-04-09 12:00:00.0005'"] + [
    "'1969-12-31 23:59:59.5'",
    "'1969-12-31'",
]
INTEGER_CONSTANTS = ["0", "1", "-1", "2.5", "-0.5", "127", "255", "256", "-129", "1e0", "'1'"]

# Name: the type, the values that rows take, and constants to compare them with.
COLUMNS = {
    "flag": (pa.bool_(), [True, False], ["true", "false", "1", "2"]),
    "i8": (pa.int8(), [-128, -1, 0, 1, 2, 3, 127], INTEGER_CONSTANTS),
    "u8": (pa.uint8(), [0, 1, 2, 3, 255], INTEGER_CONSTANTS),
    "u64": (
        pa.uint64(),
        [0, 1, 3, 2**63, 2**64 - 1],
        [*INTEGER_CONSTANTS, str(2**63), str(2**64 - 1), str(2**64)],
    ),
    "f32": (pa.float32(), FLOATS, FLOAT_CONSTANTS),
    "f64": (pa.float64(), FLOATS, FLOAT_CONSTANTS),
    "price": (
        pa.decimal128(4, 2),
        [Decimal(text) for text in ["-99.99", "-0.01", "0", "1.25", "99.99"]],
        ["0", "1.25", "1.255", "-0.005", "100", "-99.99", "-99.995", "1" + "0" * 30],
    ),
    "s": (pa.string(), TEXTS, TEXT_CONSTANTS),
    "Big Text": (pa.large_string(), TEXTS, TEXT_CONSTANTS),
    "day": (pa.date32(), [moment.date() for moment in MOMENTS], MOMENT_CONSTANTS),
    "at_s": (pa.timestamp("s"), MOMENTS, MOMENT_CONSTANTS),
    "at_us": (pa.timestamp("us"), MOMENTS, MOMENT_CONSTANTS),
    "tags": (pa.list_(pa.string()), [[], ["a"], ["a", "ab"], [None], ["ab", None]], []),
}
SCALARS = [name for name in COLUMNS if name != "tags"]
INDEXES = {
    "none": {},
    "btree": dict.fromkeys(SCALARS, "BTREE") | {"tags": "LABEL_LIST"},
    "bitmap": dict.fromkeys(SCALARS, "BITMAP"),
    "inexact": dict.fromkeys(SCALARS, "BLOOMFILTER")
    | {"flag": "BITMAP", "price": "BTREE", "s": "NGRAM"},
}


def scans(lake, sql):
    return [line for (line,) in lake.sql(sql) if "LanceScanExec" in line]


def random_rows(chance, ids):
    columns = {
        name: pa.array(chance.choices([*values, None], k=len(ids)), ty)
        for name, (ty, values, _) in COLUMNS.items()
    }
    return pa.table({"id": ids} | columns)


def random_test(chance):
    name = chance.choice(list(COLUMNS))
    column, constants = f"`{name}`", COLUMNS[name][2]
    if name == "tags":
        return f"array_contains(tags, {chance.choice([*TEXT_CONSTANTS[:3], 'NULL'])})"
    a, b = chance.choices([*constants * 4, "NULL"], k=2)
    items = ", ".join(chance.choices(constants, k=chance.choice([1, 2, 5, 300])))
    tests = [f"{column} {op} {a}" for op in ["=", "!=", "<", "<=", ">", ">=", "<=>"]] + [
        f"{a} < {column}",
        f"{column} BETWEEN {a} AND {b}",
        f"{column} IS NULL",
        f"{column} IN ({items})",
        f"{column} NOT IN ({items}, {a})",
    ]
    if constants is TEXT_CONSTANTS:
        like = f"{column} LIKE {chance.choice(PATTERNS)}"
        tests += [like, like, f"starts_with({column}, {a})", f"ends_with({column}, {a})"] * 3
    if name == "flag":
        tests += ["flag", "flag IS TRUE", "flag IS FALSE"] * 2
    return chance.choice(tests)


def random_filter(chance, depth=0):
    if depth < 2 and chance.random() < 0.4:
        left, right = random_filter(chance, depth + 1), random_filter(chance, depth + 1)
        condition = f"({left}) {chance.choice(['AND', 'OR'])} ({right})"
    else:
        condition = random_test(chance)
    return f"NOT ({condition})" if chance.random() < 0.35 else condition


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    ("version", "indexes", "history"),
    [
        ("2.0", "none", "append"),
        ("0.1", "none", "delete"),
        ("2.2", "btree", "delete"),
        ("2.2", "btree", "rewrite"),
        ("2.1", "bitmap", "append"),
        ("2.2", "inexact", "delete"),
    ],
)
def test_a_filter_keeps_the_same_rows_pushed_down_or_not(lake, version, indexes, history, seed):
    chance = random.Random(f"{version} {indexes} {history} {seed}")
    dataset = lake.write(
        "t",
        random_rows(chance, range(120)),
        max_rows_per_file=60,
        data_storage_version=version,
        enable_stable_row_ids=history == "rewrite",
    )
    for name, kind in INDEXES[indexes].items():
        dataset.create_scalar_index(name, kind)
    # No index covers these.
    dataset = lake.write("t", random_rows(chance, range(120, 150)), mode="append")
    if history != "append":
        dataset.delete("id % 7 = 3")
    if history == "rewrite":
        dataset.update({"u8": "2", "s": "'ab'", "f64": "NULL"}, "id % 5 = 1")
        dataset.optimize.compact_files(target_rows_per_fragment=80)

    filters = [random_filter(chance) for _ in range(FILTERS_PER_SEED)]
    verdicts = lake.sql(f"SELECT id, {', '.join(filters)} FROM t")
    assert len(verdicts) == dataset.count_rows()
    pushed = 0
    for place, condition in enumerate(filters, 1):
        expected = sorted((row[0],) for row in verdicts if row[place])
        sql = f"SELECT id FROM t WHERE {condition}"
        plan = "".join(scans(lake, f"EXPLAIN {sql}"))
        pushed += "lancePushdownPredicate" in plan
        assert sorted(lake.sql(sql)) == expected, f"{condition}\n{plan}"
        if place % 5 == 0:
            assert lake.sql(f"SELECT count(*) FROM t WHERE {condition}") == [(len(expected),)]
            some = lake.sql(f"{sql} LIMIT 9")
            assert len(set(some) & set(expected)) == len(some) == min(9, len(expected)), condition
    assert pushed > FILTERS_PER_SEED / 2


def test_explain_shows_what_lance_is_given(lake):
    table = random_rows(random.Random(0), range(9))
    table = table.append_column("at_ns", table["at_us"].cast(pa.timestamp("ns")))
    lake.write("t", table)
    [scan] = scans(lake, "EXPLAIN SELECT s FROM t WHERE u8 < 2.5 AND i8 + 1 = 2")
    assert scan.strip() == (
        "LanceScanExec: table=lake.default.t, columns=[i8, s], rows=9, partitions=1, "
        "lanceVersion=1, lanceBranch=main, lanceManagedVersioning=false, "
        "lancePushdownPredicate=u8 <= UInt8(2)"
    )
    for condition, is_pushed in [
        ("f32 > 0", True),
        ("u64 <=> 3", True),
        ("NOT (flag OR day = '2031-04-09')", True),
        ("s LIKE 'a%' OR ends_with(s, 'c')", True),
        ("array_contains(tags, 'a')", True),
        (f"id IN ({', '.join(map(str, range(1000)))})", True),
        ("flag < true", False),
        ("id IN (1, 2, 3, 4, NULL)", False),
        (r"s LIKE 'a\_%'", False),
        ("at_ns > '2031-04-09'", False),
        ("i8 = u8", False),
    ]:
        [scan] = scans(lake, f"EXPLAIN SELECT id FROM t WHERE {condition}")
        assert ("lancePushdownPredicate" in scan) == is_pushed, condition


def test_a_filter_searches_the_index_on_its_column(lake):
    conditions = {
        "u8": ("BITMAP", "u8 != 2.0"),
        "u64": ("BTREE", "u64 IN (1, 3)"),
        "f32": ("BTREE", "f32 > 0.1"),
        "price": ("BTREE", "price < 1.255"),
        "day": ("BTREE", "day >= '2031-04-09 12:00'"),
        "at_s": ("BLOOMFILTER", "at_s = '2031-04-09 12:00'"),
        "s": ("NGRAM", "s LIKE '%abc%'"),
        "Big Text": ("BTREE", "starts_with(`Big Text`, 'a_')"),
        "tags": ("LABEL_LIST", "array_contains(tags, 'a')"),
    }
    dataset = lake.write("t", random_rows(random.Random(0), range(30)))
    for name, (kind, _) in conditions.items():
        dataset.create_scalar_index(name, kind)
    shutil.rmtree(lake.path / "t.lance" / "_indices")
    assert lake.sql("SELECT count(*) FROM t WHERE id < 5") == [(5,)]
    for _, condition in conditions.values():
        with pytest.raises(pymysql.Error, match="_indices"):
            lake.sql(f"SELECT id FROM t WHERE {condition}")


def test_a_filter_too_long_for_lance_is_shared_with_it(lake):
    dataset = lake.write("t", pa.table({"n": range(1000), "m": range(1000)}))
    dataset.create_scalar_index("n", "BTREE")
    every = " AND ".join(f"(n < {n} OR n > {n})" for n in range(1, 600))
    assert lake.sql(f"SELECT count(*), min(m) FROM t WHERE {every}") == [(401, 0)]
    some = " OR ".join(f"n BETWEEN {n} AND {n}.5" for n in range(600))
    assert lake.sql(f"SELECT count(*) FROM t WHERE {some}") == [(600,)]


def test_any_name_can_be_selected_and_filtered(lake):
    names = ["select", "UPPER", "two words", 'quo"te', "it's", "*", "é", "1", "_score"]
    table = pa.table({name: [place, -1] for place, name in enumerate(names)})
    lake.write("t", table)
    for place, name in enumerate(names):
        column = f"`{name}`"
        assert lake.sql(f"SELECT {column} FROM t WHERE {column} >= 0") == [(place,)], name
        assert lake.sql(f"SELECT {column} FROM t WHERE `select` = 0") == [(place,)], name


def test_null_vectors_can_be_kept_from_a_distance(lake):
    vectors = pa.array([[3, 4], None, [0, 1]], pa.list_(pa.float32(), 2))
    lake.write("t", pa.table({"id": [1, 2, 3], "v": vectors}))
    near = "SELECT id FROM t WHERE v IS NOT NULL AND l2_distance(v, [0, 0]) < 2"
    assert lake.sql(near) == [(3,)]


@pytest.mark.parametrize(
    ("version", "fragment_rows"), [("2.2", 90_000), ("2.2", 25_000), ("0.1", 50_000)]
)
def test_partitions_read_every_row_once(lake, version, fragment_rows):
    numbers = np.arange(90_000)
    dataset = lake.write(
        "t",
        pa.table({"n": numbers}),
        max_rows_per_file=fragment_rows,
        data_storage_version=version,
    )
    dataset.delete("n < 100 OR n % 1000 = 0")
    live = numbers[(numbers >= 100) & (numbers % 1000 != 0)]

    assert lake.sql("SELECT count(n + 1), sum(n) FROM t") == [(len(live), live.sum())]
    assert lake.sql("SELECT sum(n) FROM t WHERE n > 500") == [(live[live > 500].sum(),)]
    assert lake.sql("SELECT count(*) FROM t WHERE rand() >= 0") == [(len(live),)]
    keys = "SELECT number * 22001 AS k FROM numbers('number' = '5')"
    matched = f"SELECT n FROM (SELECT k FROM ({keys}) a LIMIT 5) b JOIN t ON n = k"
    assert sorted(lake.column(matched)) == [22_001, 44_002, 66_003, 88_004]
    assert len(lake.column(f"{matched} LIMIT 1")) == 1
    assert "joinKey=n" in scans(lake, f"EXPLAIN {matched}")[0]
    limited = "SELECT count(DISTINCT n) FROM (SELECT n FROM t LIMIT 30000 OFFSET 5) s"
    assert lake.sql(limited) == [(30_000,)]
    for condition in ("TRUE", "n > 500"):
        [scan] = scans(lake, f"EXPLAIN SELECT sum(n) FROM t WHERE {condition}")
        assert "partitions=2," in scan or os.cpu_count() == 1


def test_a_count_reads_no_data_and_a_limit_no_more_fragments_than_it_needs(lake):
    path = lake.path / "t.lance"
    dataset = lake.write("t", pa.table({"n": range(30)}), max_rows_per_file=10)
    dataset.delete("n < 4")
    (path / "data" / dataset.get_fragments()[-1].data_files()[0].path).unlink()
    assert lake.sql("SELECT n FROM t LIMIT 16") == [(n,) for n in range(4, 20)]
    shutil.rmtree(path / "data")
    assert lake.sql("SELECT count(*) FROM t") == [(26,)]
    assert lake.sql("SELECT count(*) FROM (SELECT * FROM t LIMIT 7) s") == [(7,)]


def test_a_column_that_was_added_is_null_in_older_rows(lake):
    dataset = lake.write("t", pa.table({"n": [1, 2]}))
    dataset.add_columns(pa.field("added", pa.uint8()))
    lake.write("t", pa.table({"n": [3], "added": pa.array([7], pa.uint8())}), mode="append")
    assert lake.column("SELECT added FROM t ORDER BY 1") == [None, None, 7]
    assert lake.column("SELECT n FROM t WHERE added IS NULL ORDER BY n") == [1, 2]


def test_an_empty_table_has_no_rows(lake):
    lake.write("t", pa.schema({"n": pa.int64()}).empty_table())
    assert lake.sql("SELECT count(*), max(n) FROM t") == [(0, None)]
    assert lake.sql("SELECT n FROM t WHERE n > 0") == []


@pytest.fixture
def joined(lake):
    """`big` in Lance, and copies of it and of a few keys in our own tables."""
    ids = range(2000)
    keys = [None if n % 10 == 0 else n % 50 for n in ids]
    table = pa.table({"id": pa.array(ids, pa.uint16()), "k": keys, "s": [f"s{n % 9}" for n in ids]})
    lake.write("big", table, max_rows_per_file=700)
    lake.sql("CREATE DATABASE internal.shop")
    lake.sql("CREATE TABLE internal.shop.big AS SELECT * FROM big")
    lake.sql("CREATE TABLE internal.shop.few (id BIGINT, k BIGINT, s STRING)")
    lake.sql(
        "INSERT INTO internal.shop.few VALUES (7, 3, 's7'), (1500, NULL, 's6'), (NULL, 7, NULL), "
        "(-1, 7, 's1'), (70000, 41, 'x')"
    )


def test_a_join_gives_its_keys_to_the_scan(lake, joined):
    def rows_read(source):
        sql = f"EXPLAIN ANALYZE SELECT big.s FROM big JOIN {source} few ON few.id = big.id"
        [scan] = scans(lake, sql)
        assert "joinKey=id" in scan
        return int(re.search(r"output_rows=(\d+),", scan)[1])

    assert rows_read("internal.shop.few") == 2
    lake.sql(
        "CREATE TABLE internal.shop.many AS SELECT number * 2 AS id FROM numbers('number' = '200')"
    )
    assert rows_read("internal.shop.many") == 399


def test_joins_give_the_same_rows_as_on_our_own_tables(lake, joined):
    for sql in [
        "SELECT b.id FROM {big} b JOIN {few} f ON b.id = f.id AND b.s = f.s",
        "SELECT b.id, f.id FROM {big} b JOIN {few} f ON b.k <=> f.k",
        "SELECT b.id, f.id FROM {big} b LEFT JOIN {few} f ON b.k = f.k",
        "SELECT b.id, f.id FROM {big} b RIGHT JOIN {few} f ON b.k = f.k",
        "SELECT b.id, f.id FROM {big} b FULL JOIN {few} f ON b.id = f.id",
        "SELECT id FROM {few} WHERE k NOT IN (SELECT k FROM {big})",
        "SELECT id FROM {few} f WHERE NOT EXISTS (SELECT 1 FROM {big} b WHERE b.id = f.id)",
        "SELECT id FROM {big} WHERE k IN (SELECT k FROM {few}) AND id % 3 = 0",
        "SELECT id FROM {big} WHERE k NOT IN (SELECT k FROM {few} WHERE k > 0)",
        "SELECT x.id, y.id FROM {big} x JOIN {big} y ON x.k = y.id JOIN {few} f ON y.id = f.id",
        "SELECT x.id, y.id FROM {big} x JOIN {big} y ON x.k = y.id JOIN {few} f ON x.id = f.id",
        "SELECT b.id FROM (SELECT k AS id, id AS k FROM {big}) b JOIN {few} f ON b.id = f.id",
        "SELECT b.k FROM (SELECT max(k) AS k FROM {big}) b JOIN {few} f ON b.k = f.k",
        "SELECT b.id FROM (SELECT id FROM {big} ORDER BY id LIMIT 9) b JOIN {few} f USING (id)",
        "SELECT b.id FROM {big} b JOIN {few} f ON b.id = f.id WHERE f.s = 'none'",
    ]:
        ours, lances = (
            sorted(lake.sql(sql.format(big=big, few="internal.shop.few")), key=repr)
            for big in ["internal.shop.big", "big"]
        )
        assert lances == ours, sql
