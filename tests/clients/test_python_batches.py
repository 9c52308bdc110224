"""Scalar functions that take whole columns from pandas, numpy and pyarrow."""

from itertools import groupby

import pymysql
import pytest

# Each function's workers import these anew, which is slow, so a function covers many cases.
IMPORTS = {
    "np.": "import numpy as np, numpy.typing",
    "pd.": "import pandas as pd",
    "pa.": "import pyarrow as pa",
    "pc.": "import pyarrow.compute as pc",
}
FORMS = ["list", "pd.Series", "np.ndarray", "pa.Array"]
every_form = pytest.mark.parametrize("form", FORMS)

# Each type's values, as text to cast.
VALUES = {
    "BOOLEAN": ["1", "0"],
    "TINYINT": ["-128", "127"],
    "INT": ["-2147483648", "7"],
    "BIGINT": ["9007199254740993", "-9223372036854775808"],
    "LARGEINT": ["9007199254740993", "18446744073709551615"],
    "FLOAT": ["0.1", "-2.5"],
    "DOUBLE": ["0.1", "1e308"],
    "DECIMAL(38,2)": ["999999999999999999999999999999999999.99", "-0.01"],
    "STRING": ["", "日本"],
    "DATE": ["0001-01-01", "9999-12-31"],
    "DATETIME(6)": ["0001-01-01 00:00:00", "9999-12-31 23:59:59.999999"],
    "IPV4": ["255.0.0.1", "0.0.0.0"],
    "IPV6": ["::1", "ffff::2"],
    "JSON": ['{"a":1}', "[]"],
    "ARRAY<BIGINT>": ["[9007199254740993, null]", "[1, 2]"],
    "ARRAY<ARRAY<STRING>>": ['[["a"], ["b"]]', "[[], null]"],
    "ARRAY<IPV4>": ['["255.0.0.1"]', "[null]"],
    "ARRAY<MAP<STRING,INT>>": ['[{"k":7}]', "[{}]"],
    "STRUCT<a:STRING,b:LARGEINT>": ['{"a":"x", "b":9007199254740993}', '{"a":null, "b":null}'],
}


def create(cursor, takes, gives, parameters, result, header="", properties=""):
    code = f"def f({parameters}):\n    return {result}"
    imports = "\n".join(line for prefix, line in IMPORTS.items() if prefix in code)
    cursor.execute(
        f"CREATE OR REPLACE FUNCTION f({takes}) RETURNS {gives} "
        f"PROPERTIES ('symbol' = 'f'{properties}) AS $$\n{header}\n{imports}\n{code}\n$$"
    )


def create_choice(cursor, takes, gives, parameters, results):
    """`f`'s last argument says which of the results to return."""
    choices = ", ".join(f"lambda: {result}" for result in results)
    create(cursor, f"{takes}, INT", gives, f"{parameters}, choice", f"[{choices}][choice]()")


def by_type(cursor, cases):
    """For each `(type, Python expression, outcome)`, a call that returns it, and the outcome."""
    for gives, group in groupby(cases, key=lambda case: case[0]):
        _, results, outcomes = zip(*group, strict=True)
        create_choice(cursor, "INT", gives, "a: list", results)
        yield from ((f"f(number, {choice})", outcome) for choice, outcome in enumerate(outcomes))


def column(cursor, expression, count):
    """Its values where `number` runs from 0."""
    cursor.execute(f"SELECT {expression} FROM numbers('number' = '{count}') ORDER BY number")
    return [value for (value,) in cursor.fetchall()]


def values_of(sql_type):
    """Two values, and then NULL."""
    first, second = VALUES[sql_type]
    return f"CAST(CASE number WHEN 0 THEN '{first}' WHEN 1 THEN '{second}' END AS {sql_type})"


@pytest.mark.parametrize(
    ("form", "result"),
    [
        ("list", "list(zip(*a))"),
        ("pd.Series", "pd.DataFrame({f'c{n}': each for n, each in enumerate(a)})"),
        ("np.ndarray", "list(zip(*[each.tolist() for each in a]))"),
        ("pa.Array", "pa.table({f'c{n}': each for n, each in enumerate(a)})"),
    ],
)
def test_every_type_returns_unchanged_beside_a_null_or_not(cursor, form, result):
    fields = ",".join(f"c{n}:{sql_type}" for n, sql_type in enumerate(VALUES))
    create(cursor, ", ".join(VALUES), f"STRUCT<{fields}>", f"*a: {form}", result)
    for sql_type in VALUES:
        assert column(cursor, f"{values_of(sql_type)} IS NULL", 3) == [0, 0, 1], sql_type
    named = ", ".join(f"'c{n}', {values_of(sql_type)}" for n, sql_type in enumerate(VALUES))
    expected = column(cursor, f"named_struct({named})", 3)
    for count in (2, 3):
        assert column(cursor, f"f({', '.join(map(values_of, VALUES))})", count) == expected[:count]
    assert column(cursor, f"f({', '.join(['NULL'] * len(VALUES))})", 1) == expected[2:]


@every_form
def test_a_large_integer_beside_a_null_is_not_rounded(cursor, form):
    create(cursor, "BIGINT", "BIGINT", f"a: {form}", "a")
    assert column(cursor, f"f({values_of('BIGINT')})", 3) == [2**53 + 1, -(2**63), None]


def test_what_each_annotation_receives_without_a_null_and_with_one(cursor):
    cases = [
        ("pd.Series", "INT", ["Series int32", "Series float64"]),
        ("pd.Series", "BIGINT", ["Series int64", "Series Int64"]),
        ("pd.Series", "BOOLEAN", ["Series bool", "Series boolean"]),
        ("'np.typing.NDArray[np.int16]'", "SMALLINT", ["ndarray int16", "MaskedArray int16"]),
        ("np.typing.NDArray[np.object_]", "STRING", ["ndarray object", "ndarray object"]),
        ("pa.StringArray", "STRING", ["StringArray string", "StringArray string"]),
    ]
    forms, types, expected = zip(*cases, strict=True)
    parameters = ", ".join(f"{name}: {form}" for name, form in zip("abcdeg", forms, strict=True))
    kind = "f\"{type(x).__name__} {x.type if hasattr(x, 'type') else x.dtype}\""
    result = f"','.join({kind} for x in (a, b, c, d, e, g))"
    create(cursor, ", ".join(types), "STRING", parameters, result)
    call = f"f({', '.join(['NULLIF(number, 1)'] * len(cases))})"
    for count, kinds in enumerate(zip(*expected, strict=True), start=1):
        assert column(cursor, call, count)[0] == ",".join(kinds)


def test_a_series_holds_the_types_of_row_mode_and_numpy_arrays(cursor):
    result = "' '.join(type(each[0]).__name__ for each in a)"
    create(cursor, "LARGEINT, IPV4, ARRAY<INT>", "STRING", "*a: pd.Series", result)
    assert column(cursor, "f(1, '1.2.3.4', [1, 2])", 1) == ["int IPv4Address ndarray"]


def test_arithmetic_carries_nulls_through(cursor):
    for form, result in [
        ("pd.Series", "a * b + 1"),
        ("np.ndarray", "a * b + 1"),
        ("pa.Array", "pc.add(pc.multiply(a, b), 1)"),
    ]:
        # The second parameter is plain, and varies.
        create(cursor, "INT, INT", "BIGINT", f"a: {form}, b: int", result)
        for factor in ("3", "number DIV 7"):
            expected = column(cursor, f"NULLIF(number % 11, 4) * ({factor}) + 1", 100)
            assert column(cursor, f"f(NULLIF(number % 11, 4), {factor})", 100) == expected


def test_annotations_may_be_postponed_and_forms_mixed(cursor):
    parameters = "a: pd.Series, b: list, c: np.ndarray, d: pa.Array"
    header = "from __future__ import annotations"
    create(cursor, "INT, INT, INT, INT", "INT", parameters, "a + b + c + d.to_numpy()", header)
    assert column(cursor, "f(number, 10, 100, 1000)", 2) == [1110, 1111]


def test_numbers_may_be_changed_in_place(cursor):
    create(cursor, "INT", "INT", "a: np.ndarray", "np.negative(a, out=a)")
    assert column(cursor, "f(number) * 10 + number", 3) == [0, -9, -18]


def test_any_kind_of_column_is_a_result(cursor):
    cases = [
        ("TINYINT", "np.array([127, -128, 0])", [127, -128, 0]),
        ("TINYINT", "np.arange(6, dtype='>u8')[::2]", [0, 2, 4]),
        ("BIGINT", "np.array([-2.0**63, 0, 1])", [-(2**63), 0, 1]),
        ("BIGINT", "np.ma.masked_invalid([1, np.inf, 3])", [1, None, 3]),
        ("BIGINT", "pd.Series([1, np.nan, 3], index=[2, 1, 0])", [1, None, 3]),
        ("BIGINT", "pd.array([2**53 + 1, None, 3])", [2**53 + 1, None, 3]),
        ("BIGINT", "pd.Series([2**53 + 1, None, 3], dtype='int64[pyarrow]')", [2**53 + 1, None, 3]),
        ("DOUBLE", "pd.Series([0, None, 2], dtype='Int8') / [0, 1, 4]", [None, None, 0.5]),
        ("INT", "pd.Series([True, None, False], dtype='boolean')", [1, None, 0]),
        ("INT", "pa.array([0, 0, 0, 1, None, 3], 'int32')[3:]", [1, None, 3]),
        ("INT", "pa.chunked_array([[1], [None, 3]])", [1, None, 3]),
        ("INT", "pa.array([1.0, None, 3.0])", [1, None, 3]),
        ("INT", "pc.sum(pa.array(a))", [3, 3, 3]),
        ("INT", "np.float32(2)", [2, 2, 2]),
        ("BOOLEAN", "np.array(a) > 0", [0, 1, 1]),
        ("STRING", "pd.Series(['a', None, 'a'], dtype='category')", ["a", None, "a"]),
        ("ARRAY<INT>", "np.arange(3).reshape(3, 1)", ["[0]", "[1]", "[2]"]),
    ]
    for call, expected in by_type(cursor, cases):
        assert column(cursor, call, 3) == expected, call


def test_numpy_times_are_times_whatever_their_unit(cursor):
    create(cursor, "INT", "DATETIME", "a: list", "np.array(['2024-02-29', 'NaT'], 'M8[ns]')")
    assert column(cursor, "CAST(f(number) AS STRING)", 2) == ["2024-02-29 00:00:00", None]


def test_a_result_that_does_not_fit_names_the_value_and_the_type(cursor):
    cases = [
        ("TINYINT", "np.array([1, 128])", r"128 \(int\).*TINYINT: out of range"),
        ("TINYINT", "pa.array([1, -129])", r"-129 \(int\).*TINYINT: out of range"),
        ("BIGINT", "np.array([1, 2**63], 'u8')", r"9223372036854775808 \(int\).*BIGINT"),
        ("BIGINT", "np.array([1, 2.0**63])", r"9.2\d+e\+18 \(float\).*BIGINT: out of range"),
        ("BIGINT", "pd.Series([1, 2.5])", r"2.5 \(float\).*BIGINT"),
        ("BIGINT", "pa.array([1, 2.5])", r"2.5 \(float\).*BIGINT"),
        ("BIGINT", "np.array([1, np.nan])", r"nan \(float\).*BIGINT"),
        ("BIGINT", "np.array(['1', '2'])", r"'1' \(str\).*BIGINT"),
        ("BIGINT", "np.array([1, 2], 'M8[s]')", r"\(datetime\).*BIGINT"),
        ("BIGINT", "np.ones((2, 1), 'i8')", r"\[1\] \(list\).*BIGINT"),
        ("BIGINT", "np.arange(3)", "has 3 rows, not equal to input rows"),
        ("BIGINT", "pa.array([1])", "has 1 rows, not equal to input rows"),
        ("FLOAT", "np.array([1, 1e300])", r"1e\+300 \(float\).*FLOAT: out of range"),
        ("DATETIME(6)", "np.array([1, 2], 'M8[ns]')", "finer than a microsecond"),
    ]
    for call, message in by_type(cursor, cases):
        with pytest.raises(pymysql.MySQLError, match=f"`f`.*{message}"):
            column(cursor, call, 2)


def test_a_struct_of_strings_comes_from_any_library(cursor):
    results = [
        "pa.StructArray.from_arrays([a, pc.utf8_upper(a)], ['low', 'up'])",
        "pa.table({'up': pc.utf8_upper(a), 'low': a})",
        "pd.DataFrame({'up': a.to_pandas().str.upper(), 'low': a.to_pandas()})",
    ]
    create_choice(cursor, "STRING", "STRUCT<low:STRING,up:STRING>", "a: pa.Array", results)
    text = "concat('é', NULLIF(number, 1))"
    expected = column(cursor, f"named_struct('low', {text}, 'up', upper({text}))", 3)
    for choice, result in enumerate(results):
        assert column(cursor, f"f({text}, {choice})", 3) == expected, result


@every_form
def test_a_sliced_batch_of_many_megabytes_is_exact(cursor, form):
    text = "IF(number % 9 = 0, NULL, concat(number, repeat('é', 500)))"
    rows = (
        f"SELECT {text} AS t, NULLIF(number % 5, 2) AS n, [number, NULL] AS a "
        "FROM numbers('number' = '20000') LIMIT 3, 19990"
    )
    for sql_type in ["STRING", "BIGINT", "ARRAY<BIGINT>"]:
        create(cursor, sql_type, sql_type, f"a: {form}", "a")
    same = "f(t) <=> t AND f(n) <=> n AND CAST(f(a) AS STRING) = CAST(a AS STRING)"
    cursor.execute(f"SELECT sum({same}) FROM ({rows}) s")
    assert cursor.fetchall() == ((19990,),)


def test_on_error_nulls_only_the_bad_rows_of_a_series_and_warns(cursor):
    lenient = ", 'on_error' = 'null'"
    create(cursor, "STRING", "TINYINT", "a: pd.Series", "a.astype('int64')", properties=lenient)
    value = "CASE number WHEN 1 THEN 'one' WHEN 3 THEN '300' ELSE CAST(number AS STRING) END"
    assert column(cursor, f"f({value})", 5) == [0, None, 2, None, 4]
    cursor.execute("SHOW WARNINGS")
    ((_, _, message),) = cursor.fetchall()
    assert "failed on 2 rows" in message
    assert "Arguments: (['one'])" in message


def test_gathered_batches_keep_their_rows_and_a_slow_function_keeps_short_ones(cursor):
    numbers = "numbers('number' = '300000')"
    create(cursor, "BIGINT", "BIGINT", "x: np.ndarray", "x * 3")
    rows = f"SELECT number, f(number) AS y FROM {numbers}"
    sql = f"SELECT count(*), sum(y), sum(y != 3 * number) FROM ({rows}) t"
    for disabled in ("python_gathering", ""):
        cursor.execute(f"SET disabled_optimizations = '{disabled}'")
        cursor.execute(f"EXPLAIN {sql}")
        assert ("GatherExec" in str(cursor.fetchall())) == (not disabled)
        cursor.execute(sql)
        assert cursor.fetchall() == ((300_000, 3 * sum(range(300_000)), 0),)

    header = "from time import sleep"
    create(cursor, "BIGINT", "BIGINT", "x: list", "sleep(0.005) or [len(x)] * len(x)", header)
    cursor.execute(f"SELECT max(f(number)) FROM {numbers}")
    assert cursor.fetchall() == ((8192,),)
