"""Builds a vector index, searches it and scans its table, beside pylance."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median, quantiles

import answers
import lance
import numpy as np
import pyarrow.compute as pc
import report
from answers import Rows, WrongAnswer
from lance_data import DIMENSION, QUERIES, TOP_K, Vectors, generate
from server import Server, serve
from setting import SHORT_METHOD, Setting, short_seconds

NERITE, PYLANCE = "Nerite", "pylance"
FULL_SCALE_ROWS = 1_000_000
# Fewer cannot train a quantizer.
ROWS_MIN = 1000
PARTITION_ROWS = 4000
SUB_VECTORS = 16
BUILDS = 2
PASSES = 3
REFINE_FACTOR = 10
PROBE_COUNTS = [1, 2, 4, 6, 8, 12, 16, 24, 32, 64, 128, 256]

RECALL_MIN = 0.9
# Training is random, and 2,000 neighbours give a recall to about this much.
RECALL_SPREAD = 0.01
BUILD_RATIO_TARGET = 1.1
EXTRA_MILLISECONDS_TARGET = 1

# From a query's number and nprobes to the ids and distances found.
Search = Callable[[int, int], Rows]


@dataclass(frozen=True)
class Engine:
    # Drops the index, if there is one.
    reset: Callable[[], None]
    build: Callable[[], None]
    # Opens the engine's own table, and so the index that it built.
    open_search: Callable[[], Search]
    scans: dict[str, Callable[[], Rows]]


SCANS = {
    "numbers": "SELECT count(*), sum(price), max(id) FROM items",
    "filtered": "SELECT count(*), sum(id) FROM items WHERE price < 1000",
}


def nerite(server: Server, vectors: Vectors, partitions: int) -> Engine:
    def build() -> None:
        ((job, *_),) = server.query(
            f"""CREATE INDEX emb_idx ON items (emb) USING ANN PROPERTIES ("index_type" = "IVF_PQ",
                "num_partitions" = "{partitions}", "num_sub_vectors" = "{SUB_VECTORS}")"""
        )
        server.query(f"WAIT LANCE INDEX JOB {job}")

    def reset() -> None:
        if server.query("SHOW INDEX FROM items"):
            ((job, *_),) = server.query("DROP INDEX emb_idx ON items")
            server.query(f"WAIT LANCE INDEX JOB {job}")

    def search(query: int, nprobes: int) -> Rows:
        vector = json.dumps(vectors.queries[query].tolist())
        return server.query(
            f"""SELECT id, _distance FROM vector_search("table" = "lake.default.items",
                "column" = "emb", "query_vector" = "{vector}", "top_k" = "{TOP_K}",
                "nprobes" = "{nprobes}", "refine_factor" = "{REFINE_FACTOR}") ORDER BY _distance"""
        )

    scans = {name: partial(server.query, sql) for name, sql in SCANS.items()}
    return Engine(reset, build, lambda: search, dict(scans))


def pylance(own: Path, vectors: Vectors, partitions: int) -> Engine:
    def build() -> None:
        options = {"num_partitions": partitions, "num_sub_vectors": SUB_VECTORS}
        lance.dataset(str(own)).create_index("emb", "IVF_PQ", name="emb_idx", **options)

    def reset() -> None:
        dataset = lance.dataset(str(own))
        if dataset.describe_indices():
            dataset.drop_index("emb_idx")

    def open_search() -> Search:
        dataset = lance.dataset(str(own))

        def search(query: int, nprobes: int) -> Rows:
            nearest = {"column": "emb", "q": vectors.queries[query], "k": TOP_K}
            nearest |= {"nprobes": nprobes, "refine_factor": REFINE_FACTOR}
            found = dataset.to_table(columns=["id", "_distance"], nearest=nearest)
            return list(zip(found["id"].to_pylist(), found["_distance"].to_pylist(), strict=True))

        return search

    dataset = lance.dataset(str(own))

    def numbers() -> Rows:
        table = dataset.to_table(columns=["id", "price"])
        return [[len(table), pc.sum(table["price"]).as_py(), pc.max(table["id"]).as_py()]]

    def filtered() -> Rows:
        table = dataset.to_table(columns=["id"], filter="price < 1000")
        return [[len(table), pc.sum(table["id"]).as_py()]]

    return Engine(reset, build, open_search, {"numbers": numbers, "filtered": filtered})


def build_seconds(engines: dict[str, Engine]) -> dict[str, float]:
    times: dict[str, list[float]] = {name: [] for name in engines}
    for _ in range(BUILDS):
        for name, engine in engines.items():
            report.progress(f"{name}, building the index")
            engine.reset()
            started = time.perf_counter()
            engine.build()
            times[name].append(time.perf_counter() - started)
    return {name: min(each) for name, each in times.items()}


def check_index(folder: Path, rows: int) -> None:
    indexes = lance.dataset(str(folder)).describe_indices()
    built = [[index.index_type, index.num_rows_indexed] for index in indexes]
    answers.check(f"the index of {folder.name}", built, [["IVF_PQ", rows]])


def recall(label: str, vectors: Vectors, results: list[Rows]) -> float:
    """Also checks that each result is ten different rows, in order, at their true distances."""
    found = 0
    for query, rows in enumerate(results):
        ids = [int(str(row_id)) for row_id, _ in rows]
        distances = [float(str(distance)) for _, distance in rows]
        is_true = np.allclose(distances, vectors.distances(query, ids), rtol=1e-4)
        if len(set(ids)) != TOP_K or distances != sorted(distances) or not is_true:
            raise WrongAnswer(f"{label}, query {query}: {rows}")
        found += len(vectors.nearest[query].intersection(ids))
    return found / (TOP_K * len(results))


def fewest_probes(search: Search, vectors: Vectors) -> int:
    for nprobes in PROBE_COUNTS:
        results = [search(query, nprobes) for query in range(QUERIES)]
        if recall(NERITE, vectors, results) >= RECALL_MIN:
            return nprobes
    raise WrongAnswer(f"{NERITE}: no number of probes gives a recall of {RECALL_MIN}")


@dataclass(frozen=True)
class Searched:
    recall: float
    milliseconds: list[float]


def time_searches(
    searches: dict[str, Search], vectors: Vectors, nprobes: int
) -> dict[str, Searched]:
    """The engines take turns pass by pass, so that drift falls on both. The first pass warms up."""
    times: dict[str, list[float]] = {name: [] for name in searches}
    recalls = {}
    for _ in range(1 + PASSES):
        for name, search in searches.items():
            results = []
            for query in range(QUERIES):
                started = time.perf_counter()
                results.append(search(query, nprobes))
                times[name].append(1000 * (time.perf_counter() - started))
            recalls[name] = recall(name, vectors, results)
    return {name: Searched(recalls[name], times[name][QUERIES:]) for name in searches}


def scan_seconds(engines: list[Engine], vectors: Vectors) -> dict[str, list[float]]:
    cheap = np.flatnonzero(vectors.prices < 1000)
    count = len(vectors.rows)
    expected = {
        "numbers": [[count, int(vectors.prices.sum(dtype=np.int64)), count - 1]],
        "filtered": [[len(cheap), int(cheap.sum())]],
    }
    return {
        scan: short_seconds(
            [engine.scans[scan] for engine in engines], partial(answers.check, scan, expected=rows)
        )
        for scan, rows in expected.items()
    }


def run(setting: Setting) -> None:
    count = max(ROWS_MIN, round(FULL_SCALE_ROWS * setting.inputs.scale))
    partitions = max(1, count // PARTITION_ROWS)
    report.progress(f"making {count:,} vectors")
    vectors = generate(count)
    warehouse = setting.scratch / "lake"
    tables = {NERITE: warehouse / "items.lance", PYLANCE: setting.scratch / "peer.lance"}
    vectors.write(tables[NERITE])
    vectors.write(tables[PYLANCE])

    with serve(setting.binary, setting.scratch / "lance", "--file-root", str(warehouse)) as server:
        properties = f'"type" = "lance", "warehouse" = {json.dumps(str(warehouse))}'
        server.query(f"CREATE CATALOG lake PROPERTIES ({properties})")
        server.query("USE lake.default")
        engines = {NERITE: nerite(server, vectors, partitions)}
        if setting.with_peers:
            engines[PYLANCE] = pylance(tables[PYLANCE], vectors, partitions)
        builds = build_seconds(engines)
        for name in engines:
            check_index(tables[name], count)
        report.progress("searching")
        searches = {name: engine.open_search() for name, engine in engines.items()}
        nprobes = fewest_probes(searches[NERITE], vectors)
        searched = time_searches(searches, vectors, nprobes)
        scans = scan_seconds(list(engines.values()), vectors)

    report.section(
        "Lance",
        f"{count:,} clustered vectors of {DIMENSION} dimensions. The index is IVF_PQ with "
        f"{partitions} partitions and {SUB_VECTORS} sub-vectors; the faster of {BUILDS} builds "
        f"counts. Each engine searches the index that it built, with nprobes {nprobes} and "
        f"refine_factor {REFINE_FACTOR}: {PASSES} passes over {QUERIES} queries, after one to warm "
        f"up. Scans are {SHORT_METHOD}. pylance {lance.__version__} runs in the client's process, "
        "on a table that is already open. Distances, recall and sums are checked with numpy.",
    )
    rows = {
        "Index build, s": [f"{seconds:.1f}" for seconds in builds.values()],
        f"Recall@{TOP_K}": [f"{each.recall:.3f}" for each in searched.values()],
        "Search, median ms": [f"{median(each.milliseconds):.2f}" for each in searched.values()],
        "Search, 99th percentile ms": [
            f"{quantiles(each.milliseconds, n=100)[-1]:.2f}" for each in searched.values()
        ],
    }
    for scan, sql in SCANS.items():
        rows[f"`{sql}`, ms"] = [f"{1000 * each:.1f}" for each in scans[scan]]
    report.table(["", *engines], [[name, *figures] for name, figures in rows.items()])
    if setting.with_peers and setting.is_full_scale:
        ours, theirs = searched[NERITE], searched[PYLANCE]
        extra = median(ours.milliseconds) - median(theirs.milliseconds)
        report.targets(
            {
                f"A build within {BUILD_RATIO_TARGET} times pylance's time": (
                    builds[NERITE] <= BUILD_RATIO_TARGET * builds[PYLANCE]
                ),
                f"At equal recall, a search within {EXTRA_MILLISECONDS_TARGET} ms of pylance's": (
                    ours.recall >= theirs.recall - RECALL_SPREAD
                    and extra <= EXTRA_MILLISECONDS_TARGET
                ),
                "Scans no slower than pylance's": all(own <= peer for own, peer in scans.values()),
            }
        )
