"""Index jobs through kills and outside writers. Each must end as the dataset's history shows.

A job is held at a named step by a file in the folder NERITE_TEST_PAUSES, so nothing is timed.
"""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import lance
import pytest
from lance_jobs import Shop, products
from test_prompt import CTRL_C, shell
from workers import children, wait_until

CREATE = "CREATE INDEX i ON t (emb) USING IVF_FLAT PROPERTIES ('num_partitions' = '2')"
CREATE_SCALAR = "CREATE INDEX i ON t (price) USING BTREE"


@pytest.fixture
def shop(pauses, server, tmp_path):
    return Shop(server, tmp_path / "lake")


def start_and_hold(shop, pauses, step, sql=CREATE):
    pauses.hold(step)
    job = shop.start(sql)
    return job, pauses.reached(step)


def has_ended(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except OSError:
        return True


def assert_nothing_is_left(shop, job, column="id"):
    wait_until(lambda: not children(shop.server) and shop.job(job)["PossibleLive"] == "NO")
    # The fence is free if the same name can be built again.
    shop.finish(f"CREATE OR REPLACE INDEX i ON t ({column}) USING BTREE")


def assert_committed(shop, job):
    shop.wait(job)
    record = shop.job(job)
    assert record["State"] == "COMMITTED"
    (commit,) = shop.commits_of(job)
    assert commit["nerite.invocation_id"] == record["InvocationId"]
    return record


def assert_not_committed(shop, job, cause):
    _, message = shop.error(f"WAIT LANCE INDEX JOB {job}")
    assert cause in message
    assert shop.job(job)["State"] == "NOT_COMMITTED"
    assert shop.commits_of(job) == []
    assert_nothing_is_left(shop, job)


def assert_index_finds_row(shop, number):
    query = products(number, number + 1)["emb"][0].as_py()
    scanner = shop.dataset.scanner(nearest={"column": "emb", "q": query, "k": 1, "nprobes": 2})
    assert "ANNSubIndex" in scanner.explain_plan()
    assert scanner.to_table()["id"].to_pylist() == [number]


def erase_history(shop):
    shop.append(400, 410)
    shop.append(410, 420)
    shop.dataset.cleanup_old_versions(timedelta(0))


@pytest.mark.parametrize("step", ["mid-build", "after-build"])
def test_a_killed_worker_is_replaced(shop, pauses, step):
    job, worker = start_and_hold(shop, pauses, step)
    assert children(shop.server) == [worker]
    first = shop.job(job)
    assert (first["State"], first["PossibleLive"]) == ("RUNNING", "YES")
    os.kill(worker, signal.SIGKILL)
    assert pauses.reached(step) != worker
    pauses.release(step)
    record = assert_committed(shop, job)
    assert record["Attempts"] == "2"
    assert record["InvocationId"] != first["InvocationId"]
    assert_index_finds_row(shop, 7)
    assert_nothing_is_left(shop, job)


def test_a_worker_that_keeps_dying_ends_the_job(shop, pauses):
    shop.run("ADMIN SET FRONTEND CONFIG ('lance_index_job_max_attempts' = '2')")
    job, worker = start_and_hold(shop, pauses, "mid-build")
    os.kill(worker, signal.SIGKILL)
    os.kill(pauses.reached("mid-build"), signal.SIGKILL)
    pauses.release("mid-build")
    assert_not_committed(shop, job, "attempt")


def test_a_killed_server_takes_its_worker_along_and_builds_again(shop, pauses):
    job, worker = start_and_hold(shop, pauses, "mid-build")
    shop.server.kill()
    wait_until(lambda: has_ended(worker))
    pauses.release("mid-build")
    shop.restart()
    assert assert_committed(shop, job)["Attempts"] == "2"
    assert_index_finds_row(shop, 7)
    assert_nothing_is_left(shop, job)


@pytest.mark.parametrize(
    "step, commits", [("before-commit", 0), ("mid-commit", 0), ("after-commit", 1)]
)
def test_a_server_killed_around_the_commit_commits_exactly_once(shop, pauses, step, commits):
    job, _ = start_and_hold(shop, pauses, step)
    assert shop.job(job)["State"] == "COMMITTING"
    shop.server.kill()
    assert len(shop.commits_of(job)) == commits
    shop.append(400, 410)
    pauses.release(step)
    shop.restart()
    assert assert_committed(shop, job)["Attempts"] == "1"
    assert shop.coverage("i") == (400, 10)
    assert_index_finds_row(shop, 7)
    assert_nothing_is_left(shop, job)


@pytest.mark.parametrize("step", ["before-commit", "after-commit"])
def test_a_drop_survives_a_killed_server(shop, pauses, step):
    shop.dataset.create_scalar_index("price", "BTREE", name="i")
    job, _ = start_and_hold(shop, pauses, step, "DROP INDEX i ON t")
    shop.server.kill()
    pauses.release(step)
    shop.restart()
    assert_committed(shop, job)
    assert shop.dataset.describe_indices() == []


def test_a_commit_stays_committed_though_its_index_is_dropped_before_the_restart(shop, pauses):
    job, _ = start_and_hold(shop, pauses, "after-commit", CREATE_SCALAR)
    shop.server.kill()
    shop.dataset.drop_index("i")
    pauses.release("after-commit")
    shop.restart()
    assert_committed(shop, job)
    assert shop.indexes() == {}


@pytest.mark.parametrize("step", ["mid-build", "mid-commit"])
def test_rows_appended_meanwhile_are_found_and_later_indexed(shop, pauses, step):
    job, _ = start_and_hold(shop, pauses, step)
    shop.append(400, 450)
    pauses.release(step)
    assert_committed(shop, job)
    assert shop.coverage("i") == (400, 50)
    assert_index_finds_row(shop, 422)
    shop.finish("BUILD INDEX i ON t")
    assert shop.coverage("i") == (450, 0)
    assert_index_finds_row(shop, 422)


# At `mid-commit` every check has passed, and Lance alone would rebase over the drop.
@pytest.mark.parametrize("step", ["mid-build", "mid-commit"])
def test_a_column_dropped_meanwhile_gets_no_index(shop, pauses, step):
    job, _ = start_and_hold(shop, pauses, step)
    shop.dataset.drop_columns(["emb"])
    pauses.release(step)
    assert_not_committed(shop, job, "dropped or changed column 'emb'")


@pytest.mark.parametrize(
    "step, name", [("mid-build", "i"), ("mid-commit", "i"), ("mid-build", "I")]
)
def test_an_outside_writer_keeps_the_name_that_it_took(shop, pauses, step, name):
    job, _ = start_and_hold(shop, pauses, step)
    shop.dataset.create_scalar_index("colour", "BITMAP", name=name)
    pauses.release(step)
    shop.error(f"WAIT LANCE INDEX JOB {job}")
    assert {key: row["Index_type"] for key, row in shop.indexes().items()} == {name: "Bitmap"}
    assert_not_committed(shop, job, "index 'i'")


def test_rows_compacted_or_overwritten_meanwhile_get_no_index(shop, pauses):
    shop.append(400, 410)
    job, _ = start_and_hold(shop, pauses, "after-build", CREATE_SCALAR)
    shop.dataset.optimize.compact_files()
    pauses.release("after-build")
    assert_not_committed(shop, job, "compacted")

    job, _ = start_and_hold(shop, pauses, "after-build", CREATE_SCALAR.replace(" i ", " j "))
    lance.write_dataset(products(0, 5), shop.path, mode="overwrite")
    pauses.release("after-build")
    assert_not_committed(shop, job, "another writer")


def test_a_table_made_anew_does_not_get_the_old_one_s_index(shop, pauses):
    job, _ = start_and_hold(shop, pauses, "before-commit", CREATE_SCALAR)
    shop.path.rename(shop.path.with_name("old"))
    lance.write_dataset(products(100, 500), shop.path)
    pauses.release("before-commit")
    assert_not_committed(shop, job, "made anew")


def test_files_lost_before_the_commit_are_not_published(shop, pauses):
    job, _ = start_and_hold(shop, pauses, "before-commit", CREATE_SCALAR)
    next(shop.path.glob("_indices/*/*")).write_bytes(b"")
    pauses.release("before-commit")
    assert_not_committed(shop, job, "built files")


def test_a_drop_that_another_writer_beat_is_a_no_op_only_with_if_exists(shop, pauses):
    def race(sql):
        shop.dataset.create_scalar_index("price", "BTREE", name="i")
        job, _ = start_and_hold(shop, pauses, "before-commit", sql)
        shop.dataset.drop_index("i")
        pauses.release("before-commit")
        return job

    job = race("DROP INDEX IF EXISTS i ON t")
    shop.wait(job)
    record = shop.job(job)
    assert (record["State"], record["CompletionReason"]) == ("NOT_COMMITTED", "IF_CONDITION_NOOP")
    assert_not_committed(shop, race("DROP INDEX i ON t"), "dropped it first")


def test_cancel_kills_the_worker_and_frees_the_name(shop, pauses):
    job, worker = start_and_hold(shop, pauses, "mid-build")
    assert "is fenced by unresolved job" in shop.error(CREATE.replace(" i ", " I "))[1]
    shop.run(f"CANCEL LANCE INDEX JOB {job}")
    wait_until(lambda: has_ended(worker))
    pauses.release("mid-build")
    assert_not_committed(shop, job, "cancel")


def test_cancel_is_refused_once_the_intent_is_logged(shop, pauses):
    job, _ = start_and_hold(shop, pauses, "before-commit", CREATE_SCALAR)
    assert "COMMITTING" in shop.error(f"CANCEL LANCE INDEX JOB {job}")[1]
    pauses.release("before-commit")
    assert_committed(shop, job)


def test_a_gap_in_the_history_leaves_the_job_unknown_until_it_is_resolved(shop, pauses):
    job, _ = start_and_hold(shop, pauses, "after-commit", CREATE_SCALAR)
    shop.server.kill()
    shop.dataset.drop_index("i")
    erase_history(shop)
    pauses.release("after-commit")
    shop.restart()
    assert "cleaned up" in shop.error(f"WAIT LANCE INDEX JOB {job}")[1]
    assert shop.job(job)["State"] == "UNKNOWN"
    assert "is fenced by unresolved job" in shop.error(CREATE_SCALAR)[1]

    resolve = f"RESOLVE LANCE INDEX JOB {job} AS FORCE_RELEASE COMMENT"
    assert shop.error(f"{resolve} ' '")[0] == 5100
    shop.run(f"{resolve} 'checked by hand'")
    assert len(shop.run("SHOW WARNINGS")) == 1
    record = shop.job(job)
    assert (record["State"], record["ForceReleased"]) == ("UNKNOWN", "YES")
    assert (record["ForceActor"], record["ForceNote"]) == ("root", "checked by hand")
    assert_nothing_is_left(shop, job)


def test_a_gap_does_not_hide_an_index_that_is_still_there(shop, pauses):
    job, _ = start_and_hold(shop, pauses, "after-commit", CREATE_SCALAR)
    shop.server.kill()
    erase_history(shop)
    pauses.release("after-commit")
    shop.restart()
    shop.wait(job)
    assert shop.commits_of(job) == []
    assert (shop.job(job)["State"], shop.coverage("i")) == ("COMMITTED", (400, 20))


def test_a_gap_before_the_first_try_needs_no_operator(shop, pauses):
    job, _ = start_and_hold(shop, pauses, "after-build", CREATE_SCALAR)
    erase_history(shop)
    pauses.release("after-build")
    assert_not_committed(shop, job, "cleaned up")


def test_an_unreadable_history_settles_by_itself_once_it_can_be_read(shop, pauses):
    job, _ = start_and_hold(shop, pauses, "before-commit", CREATE_SCALAR)
    (manifest,) = shop.path.glob("_versions/*.manifest")
    sound = manifest.read_bytes()
    manifest.write_bytes(b"?" * len(sound))
    pauses.release("before-commit")
    record = wait_until(lambda: (row := shop.job(job))["State"] == "UNKNOWN" and row)
    assert shop.path.name not in record["Message"]
    manifest.write_bytes(sound)
    wait_until(lambda: shop.job(job)["State"] != "UNKNOWN")
    assert_committed(shop, job)


def test_killing_a_blocking_statement_leaves_its_job_running(shop, pauses):
    pauses.hold("mid-build")
    shop.run("SET lance_index_wait = true")
    with ThreadPoolExecutor() as pool, shop.server.connect() as other:
        waiting = pool.submit(shop.error, CREATE)
        pauses.reached("mid-build")
        other.cursor().execute(f"KILL QUERY {shop.cursor.connection.thread_id()}")
        code, message = waiting.result()
    assert code == 1317
    assert "job 1 goes on" in message
    pauses.release("mid-build")
    assert_committed(shop, "1")


@pytest.mark.parametrize("is_embedded", [True, False])
def test_the_shell_shows_progress_while_it_waits(binary, shop, pauses, tmp_path, is_embedded):
    pauses.hold("mid-build")
    if is_embedded:
        shop.server.kill()
    target = None if is_embedded else ["--connect", f"{shop.server.host}:{shop.server.port}"]
    with shell(binary, tmp_path, target) as terminal:
        terminal.enter(f"USE lake.default; {CREATE};")
        terminal.enter("WAIT LANCE INDEX JOB 1;")
        terminal.expect("Job 1 RUNNING: train_ivf")
        terminal.type(CTRL_C)
        terminal.expect("interrupted")
        pauses.release("mid-build")
        terminal.enter("WAIT LANCE INDEX JOB 1;")
        terminal.expect("OK")
    assert len(shop.commits_of("1")) == 1
