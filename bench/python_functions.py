"""Python functions in Nerite, in a bare loop, and in the peers."""

import math
import multiprocessing
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection
from statistics import geometric_mean

import answers
import report
from python_peers import Run, Sources, bare_loop, duckdb_with, with_datafusion
from server import Server
from setting import METHOD, Setting, hot_seconds
from workloads import WORKLOADS, Workload

Peer = Callable[[Workload, Sources], Run]

RUN_SECONDS_MAX = 60
NERITE, BARE_LOOP = "Nerite", "Bare loop, one core"
ENGINES: dict[str, Peer] = {
    "DuckDB, native": partial(duckdb_with, "native"),
    "DuckDB, Arrow": partial(duckdb_with, "arrow"),
    "DataFusion": with_datafusion,
}
# These call a function once per row, so they cannot give it a Series.
ROW_BY_ROW = {BARE_LOOP, "DuckDB, native"}
TIME_RATIO_TARGET = 0.5


def check(label: str, expected: int, actual: object) -> None:
    answers.check(label, [[actual]], [[expected]])


def time_nerite(server: Server, workload: Workload, expected: int) -> float:
    label = f"{NERITE}, {workload.name}"
    report.progress(label)
    with workload.created(server):
        return hot_seconds(
            lambda: server.query(workload.query())[0][0], partial(check, label, expected)
        )


def peer_process(peer: Peer, workload: Workload, sources: Sources, parent: Connection) -> None:
    """Sends each run's answer, then the time."""
    parent.send(hot_seconds(peer(workload, sources), parent.send))


def time_peer(name: str, peer: Peer, workload: Workload, sources: Sources, expected: int) -> float:
    """Infinite if a run passes the limit. A process of its own is the only way to stop one."""
    label = f"{name}, {workload.name}"
    report.progress(label)
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=peer_process, args=(peer, workload, sources, sender))
    process.start()
    sender.close()
    try:
        while receiver.poll(RUN_SECONDS_MAX):
            message = receiver.recv()
            if isinstance(message, float):
                return message
            check(label, expected, message)
        return math.inf
    finally:
        process.kill()
        process.join()


def run(setting: Setting) -> None:
    with setting.referee() as referee:
        totals = ", ".join(workload.expected_sql for workload in WORKLOADS)
        expected = referee.sql(f"SELECT {totals} FROM lineitem").fetchall()[0]
    cases = list(zip(WORKLOADS, expected, strict=True))
    peers: dict[str, Peer] = {BARE_LOOP: bare_loop, **ENGINES} if setting.with_peers else {}
    sources = Sources(setting.inputs.parquet_file("lineitem"), setting.duckdb_storage.folder)
    times = {}
    # The engines take turns workload by workload, so that drift falls on all of them.
    with setting.nerite() as server:
        for workload, answer in cases:
            times[workload.name] = {NERITE: time_nerite(server, workload, answer)} | {
                name: time_peer(name, peer, workload, sources, answer)
                for name, peer in peers.items()
                if workload.kind != "vector" or name not in ROW_BY_ROW
            }

    report.section("Python functions", f"Seconds over `lineitem`, {METHOD}. Answers are checked.")
    names = [NERITE, *peers]
    report.table(
        ["Workload", *names, "Answer"],
        [
            [f"`{each.name}`", *(shown(times[each.name].get(name)) for name in names), str(answer)]
            for each, answer in cases
        ],
    )
    if setting.with_peers and setting.is_full_scale:
        report.targets(targets(times))


def shown(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return f"over {RUN_SECONDS_MAX}, stopped" if math.isinf(seconds) else f"{seconds:.2f}"


def targets(times: dict[str, dict[str, float]]) -> dict[str, bool]:
    outcomes, ratios = {}, []
    for workload, seconds in times.items():
        # A run that was stopped took at least that long.
        best = min(RUN_SECONDS_MAX, *(seconds[name] for name in ENGINES if name in seconds))
        ratios.append(seconds[NERITE] / best)
        rivals = {"the best peer": best}
        if workload == "agg_many":
            rivals["the bare loop"] = seconds[BARE_LOOP]
        for rival, rival_seconds in rivals.items():
            speed = rival_seconds / seconds[NERITE]
            claim = f"`{workload}` is faster than {rival} ({speed:.2f} times its speed)"
            outcomes[claim] = speed > 1
    ratio = geometric_mean(ratios)
    claim = f"At most {TIME_RATIO_TARGET} of the best peer's time in the geometric mean"
    return outcomes | {f"{claim} ({ratio:.2f})": ratio <= TIME_RATIO_TARGET}
