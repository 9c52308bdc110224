"""What the scheduler enforces on real workers, and what it shows of their jobs."""

import os
import signal
import time
from pathlib import Path

import pytest
from lance_jobs import Shop
from test_lance_crashes import has_ended, start_and_hold
from workers import children, wait_until

LISTED = [
    *("JobId", "CatalogName", "DbName", "TableName", "IndexName", "Operation", "State"),
    *("RefreshState", "PossibleLive", "CreateTime", "UpdateTime", "Message", "ForceReleased"),
    *("ForceActor", "ForceTime"),
]
DETAILED = [
    *("Creator", "ResultCode", "CompletionReason", "ExternalMetadataAdvanced", "BackendId"),
    *("BeProcessEpoch", "InvocationId", "DeadlineMs", "TerminationProof"),
    *("AdmittedDatasetVersion", "SchemaContractVersion", "Revision", "ForceNote", "ForceWarning"),
    *("IfNotExists", "IfExists", "IndexType", "ColumnName"),
]


@pytest.fixture
def shop(pauses, server, tmp_path):
    return Shop(server, tmp_path / "lake")


def create(name="i"):
    return f"CREATE INDEX {name} ON t (price) USING BTREE"


def configure(shop, **settings):
    pairs = ", ".join(f"'lance_index_job_{name}' = '{value}'" for name, value in settings.items())
    shop.run(f"ADMIN SET FRONTEND CONFIG ({pairs})")


def states(shop):
    return [job["State"] for job in shop.run("SHOW LANCE INDEX JOBS")]


def test_a_job_shows_the_columns_of_doris_and_then_ours(shop, tmp_path):
    # So long that a job which awaited the timer would never end.
    configure(shop, dispatch_interval_second=1_000_000)
    job = shop.finish("CREATE INDEX IF NOT EXISTS Cheap ON t (price) USING BTREE")
    record, (listed,) = shop.job(job), shop.run("SHOW LANCE INDEX JOBS")
    assert list(listed) == [*LISTED, "Progress", "Attempts"]
    assert list(record) == [*LISTED, *DETAILED, "Progress", "Attempts", "CommittedVersion"]
    assert listed.items() <= record.items()
    assert str(tmp_path) not in str(record)
    varying = ["CreateTime", "UpdateTime", "BeProcessEpoch", "InvocationId", "DeadlineMs"]
    assert all(record.pop(column) for column in varying)
    assert list(record.values()) == [
        *("1", "lake", "default", "t", "Cheap", "CREATE", "COMMITTED", "DONE", "NO", "", "", ""),
        *("", "root", "NATIVE_OK", "NONE", "NO", "1", "CHILD_REAPED", "1", "1", "6", "", ""),
        *("YES", "NO", "BTREE", "price", "", "1", "2"),
    ]


def test_settings_change_together_or_not_at_all_and_survive_a_crash(shop):
    def value(name):
        (row,) = shop.run(f"SHOW FRONTEND CONFIG LIKE 'lance_index_job_{name}'")
        return row["Value"]

    configure(shop, dispatcher_paused="true", max_attempts=5)
    pairs = "'lance_index_job_max_attempts' = '6', 'lance_index_job_keep_max_second' = '0'"
    assert "from 1 to" in shop.error(f"ADMIN SET FRONTEND CONFIG ({pairs})")[1]
    job = shop.start(create())
    shop.server.kill()
    shop.restart()
    assert (value("max_attempts"), value("keep_max_second")) == ("5", "604800")
    assert states(shop) == ["PENDING"]
    assert "unresolved Lance index job 1" in shop.error("DROP CATALOG lake")[1]
    configure(shop, dispatcher_paused="false")
    shop.wait(job)
    shop.run("DROP CATALOG lake")
    assert shop.job(job)["CatalogName"] == ""


def test_a_job_waits_for_a_slot_which_a_cancelled_worker_gives_up(shop, pauses):
    configure(shop, max_inflight_per_backend=1)
    first, worker = start_and_hold(shop, pauses, "after-build", create("a"))
    second = shop.start(create("b"))
    assert (states(shop), children(shop.server)) == (["RUNNING", "PENDING"], [worker])
    shop.run(f"CANCEL LANCE INDEX JOB {first}")
    successor = pauses.reached("after-build")
    assert children(shop.server) == [successor] != [worker]
    pauses.release("after-build")
    shop.wait(second)
    assert list(shop.indexes()) == ["b"]


def test_a_worker_is_killed_at_its_deadline(shop, pauses, tmp_path):
    configure(shop, execute_deadline_second=1, max_attempts=1)
    pauses.hold("after-build")
    job = shop.start(create())
    assert "passed its deadline" in shop.error(f"WAIT LANCE INDEX JOB {job}")[1]
    wait_until(lambda: shop.job(job)["TerminationProof"] == "CHILD_REAPED")
    assert not children(shop.server)
    assert not list((tmp_path / "data" / "index-builds").iterdir())


@pytest.mark.parametrize("serve_flags", [["--memory-limit", "16MiB"]])
def test_a_worker_is_killed_over_its_memory(shop, pauses):
    configure(shop, max_attempts=2)
    pauses.hold("after-build")
    job = shop.start(create())
    message = shop.error(f"WAIT LANCE INDEX JOB {job}")[1]
    assert "attempt 2: the worker ran out of memory" in message
    assert (shop.job(job)["PossibleLive"], children(shop.server)) == ("NO", [])


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM])
def test_a_frozen_worker_ends_with_the_server_and_only_a_crash_costs_an_attempt(
    shop, pauses, ending
):
    configure(shop, max_attempts=1)
    job, worker = start_and_hold(shop, pauses, "after-build", create())
    os.kill(worker, signal.SIGSTOP)
    shop.server.process.send_signal(ending)
    shop.server.process.wait(timeout=120)
    wait_until(lambda: has_ended(worker))
    shop.server.kill()
    pauses.release("after-build")
    shop.restart()
    if ending == signal.SIGTERM:
        shop.wait(job)
    else:
        assert "server stopped during the build" in shop.error(f"WAIT LANCE INDEX JOB {job}")[1]


def test_a_report_is_kept_until_the_log_can_be_written(shop, pauses, tmp_path):
    job, _ = start_and_hold(shop, pauses, "after-build", create())
    staging = tmp_path / "data" / "staging"
    staging.rmdir()
    pauses.release("after-build")
    wait_until(lambda: not children(shop.server))
    assert "staging" in shop.error(create("other"))[1]
    assert (states(shop), shop.commits_of(job)) == (["RUNNING"], [])
    staging.mkdir()
    shop.wait(job)
    assert shop.job(job)["Attempts"] == "1"


def test_resolve_changes_nothing_until_the_table_can_be_read_or_is_gone(shop, pauses):
    job, _ = start_and_hold(shop, pauses, "before-commit", create())
    (manifest,) = shop.path.glob("_versions/*.manifest")
    manifest.write_bytes(b"?" * manifest.stat().st_size)
    pauses.release("before-commit")
    assert "is UNKNOWN" in shop.error(f"WAIT LANCE INDEX JOB {job}")[1]
    resolve = f"RESOLVE LANCE INDEX JOB {job} AS FORCE_RELEASE COMMENT 'damaged'"
    assert shop.error(resolve)[0] == 5105
    assert shop.job(job)["ForceReleased"] == ""
    shop.run("DROP TABLE t")
    shop.run(resolve)
    shop.run("DROP CATALOG lake")
    shop.run(resolve)
    assert (shop.job(job)["State"], shop.job(job)["ForceReleased"]) == ("UNKNOWN", "YES")


def test_an_idle_dispatcher_sleeps_until_retention_is_due(shop, tmp_path):
    threads = Path(f"/proc/{shop.server.process.pid}/task").iterdir()
    (thread,) = [path for path in threads if (path / "comm").read_text() == "nerite-jobs\n"]

    def activity():
        switches = (thread / "status").read_text().partition("voluntary_ctxt_switches")[2]
        return switches, sorted((tmp_path / "data" / "log").iterdir())

    def is_still():
        before = activity()
        time.sleep(1.5)
        return activity() == before

    configure(shop, dispatch_interval_second=1, clean_interval_second=1)
    job = shop.finish(create())
    wait_until(is_still)
    configure(shop, keep_max_second=1)
    wait_until(lambda: not states(shop))
    assert shop.error(f"SHOW LANCE INDEX JOB {job}")[0] == 5103
