"""Stream Load's headers, counts and errors, through `curl`."""

from datetime import date, datetime

import pytest
from loading import counts, finish
from support import one, rows

PLAIN = "CREATE TABLE t (k INT NOT NULL, s VARCHAR(5), n INT DEFAULT '7')"
KEYED = "CREATE TABLE t (k INT, a INT, b INT DEFAULT '9') UNIQUE KEY (k)"


@pytest.fixture
def plain(cursor):
    cursor.execute(PLAIN)


def test_the_reply_has_doriss_fields(web, cursor, plain):
    reply = web.loaded("1\ta\t2\n2\t\\N\t\\N\n3\t\t\n", label="first", comment="né")
    assert rows(cursor) == [(1, "a", 2), (2, None, None), (3, "", None)]
    assert list(reply.items())[1:6] == [
        *[("Label", "first"), ("Comment", "né"), ("TwoPhaseCommit", "false")],
        *[("Status", "Success"), ("Message", "OK")],
    ]
    assert (counts(reply), reply["NumberTotalRows"], reply["LoadBytes"]) == ([3, 0, 0, 0], 3, 18)
    assert "ErrorURL" not in reply
    assert counts(web.loaded("")) == [0, 0, 0, 0]
    ((label, _, table, _, status, *_),) = rows(cursor, "SHOW STREAM LOAD WHERE LoadedRows = 3")
    assert (label, table, status) == ("first", "t", "Success")


def test_each_way_to_write_csv_gives_the_same_rows(web, cursor, plain):
    comma = {"column_separator": ","}
    for text, headers in [
        ('\ufeff1\ta,"b\t2\r\n\r\n', {}),
        ('1\x01a,"b\x012', {"column_separator": "\\x01"}),
        ('1||a,"b||2$$', {"column_separator": "||", "line_delimiter": "$$"}),
        ('1,"a,""b",2\n', comma | {"enclose": '"'}),
        ('1,"a,\\"b",2\n', comma | {"enclose": '"', "escape": "\\"}),
        ('"1"\t"a,"b"\t"2"\n', {"trim_double_quotes": "true"}),
        ('title\n\n1\ta,"b\t2\n', {"skip_lines": "2"}),
        ('x\ty\tz\n1\ta,"b\t2\n', {"format": "csv_with_names"}),
        ('x\ty\tz\nint\ttext\tint\n1\ta,"b\t2\n', {"format": "CSV_WITH_NAMES_AND_TYPES"}),
    ]:
        web.loaded(text, exec_mem_limit="1000", group_commit="async_mode", **headers)
        assert rows(cursor) == [(1, 'a,"b', 2)], headers
        cursor.execute("TRUNCATE TABLE t")


def test_columns_map_and_where_selects(web, cursor, plain):
    columns = "raw, k, spare, s = concat('x', raw), half = k DIV 2, k = half + 100"
    reply = web.loaded(
        "a\t2\t-\nb\t4\t-\nc\t6\t-\n", columns=columns, where="k > 101 AND raw <> 'c'"
    )
    assert (rows(cursor), counts(reply)) == ([(102, "xb", 7)], [1, 0, 2, 0])
    assert "Unknown column 'absent'" in web.failure("1", columns="k, s = absent")
    assert "in the option columns" in web.failure("1", columns="k, s =")
    assert "only its own row" in web.failure("1", columns="k, n = (SELECT 1)")
    assert "'k' is NOT NULL and has no default" in web.failure("a", columns="s")


def test_an_expression_may_call_python_and_fill_a_sketch(web, cursor):
    cursor.execute("CREATE TABLE t (k INT, ids BITMAP BITMAP_UNION) AGGREGATE KEY (k)")
    cursor.execute(
        "CREATE GLOBAL FUNCTION f(STRING) RETURNS INT AS $$\ndef f(s): return len(s)\n$$"
    )
    web.loaded("ab\t1\ncd\t2\n", columns="word, id, k = f(word), ids = to_bitmap(id)")
    assert rows(cursor, "SELECT k, bitmap_to_string(ids) FROM t") == [(2, "1,2")]


def test_computed_columns_and_the_time_zone(web, cursor):
    cursor.execute(
        "CREATE TABLE t (id BIGINT NOT NULL AUTO_INCREMENT, at DATETIME, d DATE AS (date(at)))"
    )
    web.loaded("0\n", columns="unix, at = from_unixtime(unix)", timezone="-01:00")
    assert rows(cursor) == [(1, datetime(1969, 12, 31, 23), date(1969, 12, 31))]


def test_bad_rows_are_named_and_count_against_the_ratio(web, cursor, plain):
    text = "1\ta\t1\n2\tb\nx7\tc\t3\n\\N\td\t4\n5\te\t5\n"
    reply = web.load(text, label="l", max_filter_ratio="0.5")
    assert (reply["Status"], counts(reply), rows(cursor)) == ("Fail", [0, 3, 0, 0], [])
    assert "too many filtered rows: 3 of 5" in reply["Message"]
    assert "line 2: expected 3 fields but found 2" in reply["Message"]
    assert web.curl(reply["ErrorURL"], user=None).splitlines()[1:] == [
        "Reason: line 3: cannot convert 'x7' to INT for column `k`. src line [x7\tc\t3];",
        "Reason: line 4: cannot store NULL in NOT NULL column `k`. src line [\\N\td\t4];",
    ]
    assert "no such error log" in web.curl("/api/_load_error_log?file=../log", user=None)
    assert counts(web.loaded(text, label="l", max_filter_ratio="0.6")) == [2, 3, 0, 0]
    assert [row[0] for row in rows(cursor)] == [1, 5]


def test_a_line_is_counted_right_far_into_quoted_text(web, plain):
    text = '1,"a\nb",2\n' * 300_000 + "x,y,2\n"
    assert "line 600001: cannot convert 'x'" in web.failure(text, column_separator=",", enclose='"')


def test_what_non_strict_mode_changes_is_counted(web, cursor, plain):
    text = "1\ta\t1\n2\tabcdéf\tx7\n3\tc\t\n"
    reply = web.loaded(text)
    assert rows(cursor) == [(1, "a", 1), (2, "abcd", None), (3, "c", None)]
    assert counts(reply) == [3, 0, 0, 2]
    assert "2 values were cut or made NULL" in reply["Message"]
    assert "line 2: 'abcdéf' is too long for column `s`" in reply["Message"]
    assert counts(web.loaded(text, strict_mode="true", max_filter_ratio="1")) == [1, 2, 0, 0]


def test_the_message_names_the_likely_separator_or_quote(web, plain):
    assert "separated by ';', so set column_separator" in web.failure("1;a;2\n2;b;3\n")
    assert "so set enclose" in web.failure('1,"a,b",2\n', column_separator=",")
    assert "ends with a separator" in web.failure("1|a|2|\n", column_separator="|")
    assert "UTF-16" in web.failure("1\ta\t2\n".encode("utf-16"))


def test_rows_outside_the_partitions_are_bad(web, cursor):
    cursor.execute(
        "CREATE TABLE t (k INT) DUPLICATE KEY (k) PARTITION BY RANGE (k) "
        "(PARTITION low VALUES LESS THAN (10), PARTITION high VALUES LESS THAN (20))"
    )
    reply = web.loaded("1\n11\n21\n", partitions="high", max_filter_ratio="1")
    assert (rows(cursor), counts(reply)) == ([(11,)], [1, 2, 0, 0])
    assert "line 1: " in reply["Message"]


def test_deletes_and_partial_updates(web, cursor):
    cursor.execute(KEYED)
    web.loaded("".join(f"{k}\t{k}\t{k}\n" for k in range(1, 6)))
    web.loaded("1\n", columns="k", merge_type="DELETE")
    web.loaded(
        "2\t0\t0\tD\n3\t30\t30\tU\n", columns="k,a,b,op", merge_type="MERGE", delete="op='D'"
    )
    web.loaded("4\t0\t0\t1\n", hidden_columns="__DORIS_DELETE_SIGN__")
    web.loaded("5\t50\n6\t60\n", columns="k, a", partial_columns="true")
    assert rows(cursor) == [(3, 30, 30), (5, 50, 5), (6, 60, 9)]
    fixed = {"columns": "k, a", "unique_key_update_mode": "UPDATE_FIXED_COLUMNS"}
    assert "is ERROR" in web.failure("7\t70\n", partial_update_new_key_behavior="ERROR", **fixed)


def test_a_field_may_be_the_sequence(web, cursor):
    cursor.execute(f"{KEYED} PROPERTIES ('function_column.sequence_type' = 'int')")
    sequence = {"function_column.sequence_col": "b"}
    web.loaded("1\t10\t5\n", **sequence)
    web.loaded("1\t20\t4\n", **sequence)
    assert rows(cursor) == [(1, 10, 5)]
    assert "has the sequence column" in web.failure("1\t30\t6\n")


def test_what_cannot_be_honoured_is_refused_by_name(web, cursor, plain):
    for headers, phrase in [
        ({"format": "avro"}, 'the format "avro" is not supported'),
        ({"compress_type": "lzo"}, 'the compress_type "lzo" is not supported'),
        ({"negative": "true"}, '"negative"'),
        ({"jsonpaths": '["$.k"]'}, '"jsonpaths" of a load with the format csv'),
        ({"strict_mode": "yes"}, "strict_mode must be true or false"),
        ({"max_filter_ratio": "2"}, "max_filter_ratio must be from 0 to 1"),
        ({"merge_type": "DELETE"}, "need a UNIQUE table"),
        ({"delete": "k = 1"}, "go together"),
        ({"label": "a b"}, "the label 'a b' is not valid"),
        ({"timezone": "Mars"}, "Mars"),
    ]:
        assert phrase in web.failure("1\ta\t2\n", **headers), headers
    assert "Table [absent] does not exist" in web.failure("1", table="absent")
    assert rows(cursor) == []


def test_a_finished_label_loads_nothing_even_after_a_crash(web, server, cursor, plain):
    first = web.loaded("1\ta\t1\n", label="once")
    cursor.execute("INSERT INTO t WITH LABEL by_sql VALUES (2, 'b', 2)")
    server.kill()
    server.start()
    again = web.load("1\ta\t1\n" * 500_000, label="once")
    assert (again["Status"], again["ExistingJobStatus"]) == ("Label Already Exists", "FINISHED")
    assert (
        f"Label [once] has already been used, relate to txn [{first['TxnId']}]" in again["Message"]
    )
    assert web.load("", label="by_sql")["Status"] == "Label Already Exists"
    assert (web.state("once"), web.state("never")) == ("VISIBLE", "UNKNOWN")
    assert one(server.connect().cursor(), "SELECT count(*) FROM shop.t") == 2


@pytest.mark.parametrize("how", ["cut off", "KILL", "timeout", "kill -9"])
def test_a_load_that_is_stopped_leaves_no_rows_and_frees_its_label(web, server, cursor, plain, how):
    sender = web.begin("l", b"1\ta\t1\n" * 400_000, timeout="3" if how == "timeout" else "600")
    if how != "timeout":
        web.await_state("l", "PREPARE")
        assert web.load("", label="l")["ExistingJobStatus"] == "RUNNING"
    if how == "cut off":
        sender.close()
    elif how == "KILL":
        listing = "SELECT id FROM information_schema.processlist WHERE info LIKE 'Stream Load%'"
        cursor.execute(f"KILL {one(cursor, listing)}")
    elif how == "kill -9":
        server.kill()
        server.start()
    web.await_state("l", "UNKNOWN" if how == "kill -9" else "ABORTED")
    if how in ("KILL", "timeout"):
        assert finish(sender)["Status"] == "Fail"
    web.loaded("2\tb\t2\n", label="l")
    assert rows(server.connect(database="shop").cursor()) == [(2, "b", 2)]


def test_five_loads_run_at_once(web, cursor, plain):
    senders = [web.begin(f"l{k}", b"%d\ta\t1\n" % k * 1000) for k in range(5)]
    for k in range(5):
        web.await_state(f"l{k}", "PREPARE")
    assert [finish(sender)["NumberLoadedRows"] for sender in senders] == [1000] * 5
    assert rows(cursor, "SELECT count(DISTINCT k), count(*) FROM t") == [(5, 5000)]


def test_loading_needs_a_login_and_the_privilege(web, cursor, plain):
    cursor.execute("CREATE USER ann IDENTIFIED BY 'p:w'")
    status = ["-T", "-", "-o", "/dev/null", "-w", "%{http_code}"]
    for user in ["ann:p", None]:
        assert web.curl("/api/shop/t/_stream_load", *status, user=user, data=b"") == "401"
    cursor.execute("GRANT SELECT_PRIV ON shop.t TO ann")
    assert "needs Load_priv" in web.failure("1\ta\t1", user="ann:p:w")
    prepared = web.loaded("1\ta\t1", two_phase_commit="true")["TxnId"]
    assert "needs Load_priv" in web.end("abort", txn_id=prepared, user="ann:p:w")["msg"]
    cursor.execute("GRANT LOAD_PRIV ON shop.t TO ann")
    web.loaded("1\ta\t1", user="ann:p:w")


@pytest.mark.parametrize("serve_flags", [["--redirect-loads"]])
def test_a_load_can_be_redirected_to_itself(web, cursor, plain, tmp_path):
    (file := tmp_path / "rows").write_text("1\ta\t1\n")
    reply = web.curl("/api/shop/t/_stream_load", "-T", file, "-w", "%{num_redirects}")
    assert reply.endswith("}\n1") and rows(cursor) == [(1, "a", 1)]


def test_http_stream_feeds_an_insert(web, cursor, plain):
    source = "http_stream('format' = 'csv', 'column_separator' = ',')"
    sql = f"INSERT INTO shop.t WITH LABEL h (k, n) SELECT c1, sum(c2) FROM {source} GROUP BY c1"
    reply = web.put("/api/_http_stream", "1,2\n1,3\n", sql=sql)
    assert (reply["Status"], reply["Label"], rows(cursor)) == ("Success", "h", [(1, None, 5)])
    assert web.put("/api/_http_stream", "1,2\n", sql=sql)["Status"] == "Label Already Exists"
    assert (
        "must be one INSERT" in web.put("/api/_http_stream", "", sql="DROP TABLE shop.t")["Message"]
    )
