"""What is kept of each statement: its row in the history, its profile and its line in the log."""

import json
from concurrent.futures import ThreadPoolExecutor

import pymysql
import pytest
from support import one, records, refusal, rows
from workers import create_gate, query_alone, wait_until

HISTORY = "information_schema.query_history"
GROUPED = "SELECT number % 50000, count(*) FROM numbers('number' = '100000') GROUP BY 1"


@pytest.fixture
def serve_log(tmp_path):
    return tmp_path / "log"


def last(cursor):
    (record,) = records(cursor, f"SELECT * FROM {HISTORY} WHERE QUERY_ID = last_query_id()")
    return record


def pick(record, names):
    return tuple(record[name] for name in names.split())


def test_a_query_has_its_time_rows_and_its_own_memory(cursor):
    cursor.execute(GROUPED)
    large = last(cursor)
    wanted = ("QUERY", "OK", 50000, "root", "shop", GROUPED, None)
    assert pick(large, "KIND STATE ROW_COUNT USER DB STATEMENT ERROR_CODE") == wanted
    assert large["PEAK_MEMORY_BYTES"] >= 50000 * 16
    cursor.execute("SELECT sleep(1)")
    slow = last(cursor)
    assert slow["DURATION_MS"] >= 1000 and slow["START_TIME"] > large["START_TIME"]
    assert slow["PEAK_MEMORY_BYTES"] == 0


def test_writes_loads_and_failures_are_there(web, cursor):
    cursor.execute("CREATE TABLE t (k INT)")
    cursor.execute("INSERT INTO t VALUES (1), (2), (3)")
    web.loaded("4\n5\n")
    web.failure("x\n", strict_mode="true")
    message = refusal(cursor, "SELECT nothing FROM t")
    found = records(cursor, f"SELECT * FROM {HISTORY} ORDER BY START_TIME")[-5:]
    assert [pick(record, "KIND STATE ROW_COUNT") for record in found] == [
        ("OTHER", "OK", 0),
        ("WRITE", "OK", 3),
        ("LOAD", "OK", 2),
        ("LOAD", "FAILED", 0),
        ("QUERY", "FAILED", 0),
    ]
    assert pick(found[-1], "ERROR_CODE ERROR_MESSAGE") == (1054, message)


def test_a_user_sees_only_their_own_and_nobody_sees_a_secret(server, cursor, serve_log):
    cursor.execute("SET enable_profile = true")
    cursor.execute("CREATE USER ann IDENTIFIED BY 'hunter2'")
    cursor.execute("SELECT 'hunter2' AS password")
    assert "hunter2" in refusal(cursor, "SELECT hunter2 AS password")
    refusal(cursor, "CREATE USER ann IDENTIFIED BY 'hunter3'")
    kept = rows(cursor, f"SELECT STATEMENT, ERROR_MESSAGE FROM {HISTORY} WHERE ERROR_CODE IS NULL")
    kept += rows(cursor, f"SELECT ERROR_MESSAGE FROM {HISTORY}")
    kept += rows(cursor, "SELECT * FROM information_schema.query_profiles")
    assert "CREATE USER ann" in str(kept) and "hunter" not in str(kept)
    assert "CREATE USER ann" in serve_log.read_text() and "hunter3" not in serve_log.read_text()
    ann = server.connect("ann", password="hunter2").cursor()
    ann.execute("SELECT 7")
    assert rows(ann, f"SELECT DISTINCT `USER` FROM {HISTORY}") == [("ann",)]
    assert rows(ann, "SELECT * FROM information_schema.query_profiles") == []
    assert one(cursor, f"SELECT `USER` FROM {HISTORY} WHERE STATEMENT = 'SELECT 7'") == "ann"


def test_the_oldest_statements_make_room(server):
    flag = pymysql.constants.CLIENT.MULTI_STATEMENTS
    with server.connect(client_flag=flag) as connection, connection.cursor() as cursor:
        cursor.execute("SELECT 'first';" + "SYNC;" * 10_000)
        while cursor.nextset():
            pass
        kept = rows(cursor, f"SELECT STATEMENT, count(*) FROM {HISTORY} GROUP BY 1")
        assert kept == [("SYNC", 10_000)]


def test_a_profile_is_kept_only_on_request(cursor):
    profile = "SELECT * FROM information_schema.query_profiles WHERE QUERY_ID = last_query_id()"
    cursor.execute(GROUPED)
    assert rows(cursor, profile) == []
    cursor.execute(GROUPED.replace("SELECT", "SELECT /*+ SET_VAR(enable_profile = true) */"))
    operators = records(cursor, f"{profile} ORDER BY ORDINAL_POSITION")
    assert [operator["DEPTH"] for operator in operators] == list(range(len(operators)))
    (group,) = [operator for operator in operators if operator["OPERATOR"] == "GroupExec"]
    assert group["ROW_COUNT"] == 50000 and group["TIME_MS"] > 0 and "count" in group["DETAIL"]


def test_a_statement_is_killed_by_its_id(server, cursor, tmp_path):
    reached, _ = create_gate(cursor, tmp_path)
    cursor.execute("CREATE USER ann")
    with ThreadPoolExecutor() as threads:
        running = threads.submit(query_alone, server, "SELECT gate(1)")
        wait_until(reached.exists)
        (process,) = records(cursor, "SHOW PROCESSLIST WHERE Info = 'SELECT gate(1)'")
        kill = f"KILL QUERY '{process['QueryId']}'"
        assert "Admin_priv" in refusal(server.connect("ann").cursor(), kill)
        cursor.execute(kill)
        assert running.exception().args[0] == 1317
    state = f"SELECT STATE FROM {HISTORY} WHERE QUERY_ID = '{process['QueryId']}'"
    assert one(cursor, state) == "CANCELLED"
    assert "Unknown query id" in refusal(cursor, kill)


@pytest.mark.parametrize("serve_flags", [["--log-format", "json"]])
def test_the_json_log_has_failed_and_slow_statements_with_their_ids(cursor, serve_log):
    failing = 'SELECT "\n{\\"level\\": \\"forged\\"}", nothing'
    refusal(cursor, failing)
    ids = [one(cursor, "SELECT last_query_id()")]
    cursor.execute("SELECT sleep(1)")
    ids.append(one(cursor, "SELECT last_query_id()"))
    lines = [json.loads(line) for line in serve_log.read_text().splitlines()]
    by_id = {line["span"]["query_id"]: line for line in lines if "statement" in line}
    assert [pick(by_id[id], "state rows statement") for id in ids] == [
        ("FAILED", 0, failing),
        ("OK", 1, "SELECT sleep(1)"),
    ]


def test_a_statement_cannot_forge_a_line_of_the_text_log(cursor, serve_log):
    refusal(cursor, "SELECT `\nforged`")
    (line,) = [line for line in serve_log.read_text().splitlines() if "forged" in line]
    assert one(cursor, "SELECT last_query_id()") in line
