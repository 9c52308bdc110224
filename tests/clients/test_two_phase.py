"""Loads that commit in two phases, and the other routes, as the Flink connector uses them."""

import json
import re

import pytest
from loading import finish
from support import one, refusal, rows

TWO_PHASE = {"two_phase_commit": "true"}


@pytest.fixture(autouse=True)
def table(cursor):
    cursor.execute("CREATE TABLE t (k INT, a INT COMMENT 'first', b DECIMAL(9,2)) UNIQUE KEY (k)")


def restart(server):
    server.kill()
    server.start()
    return server.connect(database="shop").cursor()


def test_a_prepared_load_is_durable_and_invisible_until_its_commit(web, server):
    reply = web.loaded("1\t1\t1\n", label="l", **TWO_PHASE)
    txn, cursor = reply["TxnId"], restart(server)
    assert (reply["TwoPhaseCommit"], web.state("l"), rows(cursor)) == ("true", "PRECOMMITTED", [])
    assert "already been used" in refusal(cursor, "INSERT INTO t WITH LABEL l VALUES (2, 2, 2)")
    done = {"status": "Success", "msg": f"transaction [{txn}] commit successfully."}
    assert web.end("commit", txn_id=txn) == done
    assert rows(restart(server)) == [(1, 1, 1)]
    for operation in ["commit", "abort"]:
        again = web.end(operation, txn_id=txn)
        assert again == {
            "status": "Fail",
            "msg": f"transaction [{txn}] is already visible, not pre-committed.",
        }


def test_an_aborted_load_leaves_no_file_and_frees_its_label(web, cursor, tmp_path):
    txn = web.loaded("1\t1\t1\n", label="l", **TWO_PHASE)["TxnId"]
    assert len(list((tmp_path / "data/segments").iterdir())) == 1
    assert web.end("abort", label="l")["status"] == "Success"
    assert web.end("abort", txn_id=txn)["msg"] == f"transaction [{txn}] is already aborted"
    assert web.end("commit", txn_id=5)["msg"] == "transaction [5] not found"
    assert (web.state("l"), list((tmp_path / "data/segments").iterdir())) == ("ABORTED", [])
    web.loaded("2\t2\t2\n", label="l")
    assert rows(cursor) == [(2, 2, 2)]


def test_it_is_merged_with_the_table_as_that_is_at_the_commit(web, server, cursor):
    cursor.execute("INSERT INTO t VALUES (1, 1, 1), (2, 2, 2)")
    web.loaded("1\t10\n3\t30\n", label="part", columns="k, a", partial_columns="true", **TWO_PHASE)
    web.loaded("2\t20\t20\n", label="whole", **TWO_PHASE)
    cursor.execute("UPDATE t SET b = 5 WHERE k <= 2")
    cursor.execute("ALTER TABLE t ADD COLUMN c INT DEFAULT '7' AFTER k")
    assert "awaits its commit" in refusal(cursor, "ALTER TABLE t MODIFY COLUMN a STRING")
    cursor.execute("ALTER TABLE t RENAME u")
    for label in ["part", "whole"]:
        assert web.end("commit", label=label)["status"] == "Success"
    assert rows(restart(server), "SELECT * FROM u ORDER BY k") == [
        (1, 7, 10, 5),
        (2, 7, 20, 20),
        (3, 7, 30, None),
    ]


def test_a_restart_gives_out_no_number_that_a_prepared_load_took(web, server, cursor):
    cursor.execute("CREATE TABLE n (id BIGINT NOT NULL AUTO_INCREMENT, v INT)")
    web.loaded("1\n2\n", "n", label="l", columns="v", **TWO_PHASE)
    cursor = restart(server)
    cursor.execute("INSERT INTO n (v) VALUES (3)")
    web.end("commit", label="l")
    assert one(cursor, "SELECT count(DISTINCT id) FROM n") == 3


def test_flinks_recovery_commits_its_checkpoint_and_aborts_the_rest(web, server):
    checkpointed = web.loaded("1\t1\t1\n", label="job_0_5", **TWO_PHASE)["TxnId"]
    web.loaded("2\t2\t2\n", label="job_0_6", **TWO_PHASE)
    cursor = restart(server)
    still_open = web.begin("job_0_7", b"3\t3\t3\n", **TWO_PHASE)
    web.await_state("job_0_7", "PREPARE")

    assert web.end("commit", txn_id=checkpointed)["status"] == "Success"
    found = []
    for checkpoint in range(6, 20):
        reply = web.load("", label=f"job_0_{checkpoint}", **TWO_PHASE)
        assert reply["TwoPhaseCommit"] == "true"
        if reply["Status"] != "Label Already Exists":
            assert web.end("abort", txn_id=reply["TxnId"])["status"] == "Success"
            break
        found.append(reply["ExistingJobStatus"])
        txn = re.search(
            r"Label \[(.*)\] has already been used, relate to txn \[(\d+)\]", reply["Message"]
        )[2]
        assert web.end("abort", txn_id=txn)["status"] == "Success"
    assert (found, finish(still_open)["Status"]) == (["PRECOMMITTED", "RUNNING"], "Fail")

    web.loaded("2\t22\t2\n", label="job_0_6", **TWO_PHASE)
    web.end("commit", label="job_0_6")
    assert rows(cursor) == [(1, 1, 1), (2, 22, 2)]


def test_the_connectors_other_routes(web, server, cursor):
    def post(path, **body):
        return web.get(path, "--data", json.dumps(body))

    assert web.get("/", user=None)["code"] == web.get("/api/health", user=None)["code"] == 0
    backends = web.get("/api/backends?is_alive=true", "-H", "Host: 192.0.2.7:81")["data"]
    assert backends == {"backends": [{"ip": "192.0.2.7", "http_port": 81, "is_alive": True}]}
    schema = web.get("/api/shop/t/_schema")["data"]
    _, a, b = schema["properties"]
    assert (schema["status"], schema["keysType"], a["comment"]) == (200, "UNIQUE_KEYS", "first")
    assert (b["type"], b["precision"], b["scale"]) == ("DECIMAL32", "9", "2")
    assert web.get("/api/shop/absent/_schema")["code"] == 1

    query = "/api/query/default_cluster/shop"
    assert post("/api/enable_light_schema_change/shop/t", columnName="c")["code"] == 0
    assert post(query, stmt="ALTER TABLE t ADD COLUMN c STRING")["code"] == 0
    cursor.execute("INSERT INTO t VALUES (1, NULL, 2.5, 'é')")
    assert post(query, stmt="SELECT * FROM t")["data"]["data"] == [[1, None, "2.50", "é"]]
    assert "Unknown column" in post(query, stmt="SELECT absent FROM t")["data"]
    listing = post("/api/query/default_cluster/information_schema", stmt="show frontends")["data"]
    node = dict(
        zip((column["name"] for column in listing["meta"]), listing["data"][0], strict=True)
    )
    assert f"{node['Host']}:{node['HttpPort']}" == server.addresses["http"]

    (tablet,) = post("/api/shop/t/_query_plan", sql="SELECT k FROM shop.t")["data"]["partitions"]
    assert one(cursor, f"SELECT k FROM shop.t TABLET({tablet}) WHERE k > 0") == 1
    assert "one tablet" in refusal(cursor, "SELECT k FROM t TABLET(77)")
