"""TPC-H's 22 queries, with the same text for every engine."""

from decimal import Decimal
from functools import cache

import answers
import datafusion
import report
from answers import Rows
from query_set import DUCKDB, NERITE, QuerySet, Times, duckdb_answers
from setting import METHOD, Setting

DATAFUSION = "DataFusion on Parquet"


def check_published(label: str, number: int, rows: Rows, published: Rows) -> None:
    """Allows for two flaws in the answers. The check against DuckDB covers both in full."""
    if number == 11:
        # Our copy has lost the last two digits of each part key.
        rows = [(str(key)[:-2], value) for key, value in rows]
    # Query 17 is given as 348406.02, and its exact value is 348406.054...
    answers.check(label, rows, published, Decimal("0.04" if number == 17 else 0))


@cache
def query_set(setting: Setting) -> QuerySet:
    files, texts = setting.tpch_files(), setting.inputs.queries()
    published = setting.inputs.published_answers() if setting.is_full_scale else {}
    exact = duckdb_answers(files, texts)

    def check(engine: str, number: int, rows: Rows) -> None:
        label = f"{engine}, query {number}"
        if published:
            check_published(f"{label}, against TPC", number, rows, published[number])
        answers.check(f"{label}, against DuckDB", rows, exact[number])

    storage = {NERITE: setting.nerite_storage, DUCKDB: setting.duckdb_storage}
    return QuerySet("TPC-H", "tpch", files, storage, {NERITE: texts, DUCKDB: texts}, check)


def time_datafusion(queries: QuerySet) -> Times:
    context = datafusion.SessionContext()
    for file in queries.files:
        context.register_parquet(file.stem, file)

    def fetch(sql: str) -> Rows:
        columns = context.sql(sql).to_arrow_table().columns
        return list(zip(*(column.to_pylist() for column in columns), strict=True))

    return queries.time({DATAFUSION: fetch})[DATAFUSION]


def run(setting: Setting) -> None:
    queries = query_set(setting)
    times = queries.hot_times(setting)
    if setting.with_peers and setting.is_full_scale:
        times[DATAFUSION] = time_datafusion(queries)
    report.section(
        "TPC-H",
        f"Milliseconds until every row is a Python value, {METHOD}. All 22 answers match "
        + ("the published ones and DuckDB's." if setting.is_full_scale else "DuckDB's."),
    )
    outcomes = queries.report(times)
    if DATAFUSION in times:
        own, peer = (sum(times[engine].values()) for engine in (NERITE, DATAFUSION))
        outcomes["No slower than stock DataFusion on Parquet"] = own <= peer
    if outcomes:
        report.targets(outcomes)
