"""Mixes every kind of work for a long time, and watches whether anything grows.

The data stays the same size throughout, so whatever else rises is a leak.
"""

import base64
import http.client
import json
import random
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from threading import Event

import answers
import report
from server import Server, serve
from setting import Setting

MINUTES = 20
SAMPLE_SECONDS = 2
PAUSE_SECONDS = 0.2
MEMORY_LIMIT = "1GiB"
KEYS = 200_000
ROWS_PER_WRITE = 5_000
BATCHES_KEPT = 20
GROWTH_RATIO_MAX = 1.15
# A count may be higher by this many too, since each is sampled in the middle of the work.
COUNT_SLACK = 4

SCHEMA = f"""
CREATE DATABASE soak; USE soak;
CREATE TABLE events (batch INT, id INT, note STRING) DUPLICATE KEY (batch, id)
    PROPERTIES ("history_retention_seconds" = "10");
CREATE TABLE accounts (id INT, turn INT, note STRING) UNIQUE KEY (id)
    PROPERTIES ("history_retention_seconds" = "10");
INSERT INTO accounts SELECT number, 0, md5(number) FROM numbers("number" = "{KEYS}");
CREATE CATALOG lake PROPERTIES ("type" = "lance", "warehouse" = "WAREHOUSE");
CREATE TABLE lake.default.items PROPERTIES ("lance.vector.emb" = "3") AS
    SELECT number AS id, CAST(array(number, number % 7, number % 11) AS ARRAY<FLOAT>) AS emb
    FROM numbers("number" = "5000")
"""

SCALED_SUM = """CREATE OR REPLACE AGGREGATE FUNCTION total(INT) RETURNS BIGINT AS $$
class Total:
    def __init__(self): self.sum = 0
    def accumulate(self, value): self.sum += value
    @property
    def aggregate_state(self): return self.sum
    def merge(self, other): self.sum += other
    def finish(self): return self.sum * FACTOR
$$"""

# One turn of a client, by its number from 1.
Work = Callable[[Server, int], None]


def load(server: Server, turn: int) -> None:
    body = "".join(f"{turn}\t{row}\tevent {row * turn}\n" for row in range(ROWS_PER_WRITE))
    connection = http.client.HTTPConnection(server.addresses["http"])
    login = {"Authorization": f"Basic {base64.b64encode(b'root:').decode()}"}
    connection.request("PUT", "/api/soak/events/_stream_load", body, login)
    answers.check("a load", [[json.load(connection.getresponse())["Status"]]], [["Success"]])
    connection.close()
    server.query(f"DELETE FROM events WHERE batch <= {turn - BATCHES_KEPT}")
    kept = ROWS_PER_WRITE * min(turn, BATCHES_KEPT)
    answers.check("the loaded rows", server.query("SELECT count(*) FROM events"), [[kept]])


def upsert(server: Server, turn: int) -> None:
    key = f"(number * 37 + {random.Random(turn).randrange(KEYS)}) % {KEYS}"
    rows = f'SELECT {key}, {turn}, md5(number) FROM numbers("number" = "{ROWS_PER_WRITE}")'
    server.query(f"INSERT INTO accounts {rows}")
    counts = server.query(f"SELECT count(*), sum(turn = {turn}) FROM accounts")
    answers.check("the upserted rows", counts, [[KEYS, ROWS_PER_WRITE]])


def call_python(server: Server, turn: int) -> None:
    """The function is replaced every ten turns, so its workers come and go."""
    factor = (turn - 1) // 10
    if turn % 10 == 1:
        server.query(SCALED_SUM.replace("FACTOR", str(factor)))
    grouped = "SELECT total(id) AS part FROM accounts WHERE id < 50000 GROUP BY id % 1000"
    total = server.query(f"SELECT sum(part) FROM ({grouped}) parts")
    answers.check("a Python aggregate", total, [[factor * sum(range(50_000))]])


def build_index(server: Server, turn: int) -> None:
    server.query("SET lance_index_wait = true")
    server.query("CREATE OR REPLACE INDEX near ON lake.default.items (emb) USING IVF_FLAT")
    number = turn % 5000
    search = f"""SELECT id FROM vector_search("table" = "lake.default.items", "column" = "emb",
        "top_k" = "1", "query_vector" = "{[number, number % 7, number % 11]}")"""
    answers.check("a search", server.query(search), [[number]])
    time.sleep(10 * PAUSE_SECONDS)


def query(server: Server, turn: int) -> None:
    """On a new connection each time."""
    joined = f"""SELECT count(*), count(DISTINCT b.id) FROM accounts a
        JOIN accounts b ON b.id = (a.id + {turn}) % {KEYS}"""
    with server.sessions(1, "soak") as (session,):
        answers.check("a join", session.query(joined), [[KEYS, KEYS]])


WORK: dict[str, Work] = {
    "loads": load,
    "upserts": upsert,
    "Python queries": call_python,
    "index jobs": build_index,
    "joins": query,
}


def repeat(work: Work, server: Server, stop: Event) -> int:
    turn = 0
    try:
        while not stop.wait(PAUSE_SECONDS):
            turn += 1
            work(server, turn)
    finally:
        stop.set()
    return turn


def sample(server: Server, data: Path) -> dict[str, float]:
    process, family = Path(f"/proc/{server.process_id}"), server.processes()
    # A file may go while it is being counted.
    usage = subprocess.run(["du", "--summarize", "--bytes", data], capture_output=True, text=True)
    return {
        "Memory of the server, MiB": family[server.process_id] / 2**20,
        "Memory with its workers, MiB": sum(family.values()) / 2**20,
        "Descriptors": len(list((process / "fd").iterdir())),
        "Threads": len(list((process / "task").iterdir())),
        "Processes": len(family),
        "Data folder, MiB": int(usage.stdout.split()[0]) / 2**20,
    }


def is_level(quarters: list[float]) -> bool:
    _, second, _, last = quarters
    return last <= max(GROWTH_RATIO_MAX * second, second + COUNT_SLACK)


def run(setting: Setting) -> None:
    data, lake = setting.scratch / "soak", setting.scratch / "soak-lake"
    seconds, stop = 60 * MINUTES * setting.inputs.scale, Event()
    samples: list[dict[str, float]] = []
    with serve(setting.binary, data, "--memory-limit", MEMORY_LIMIT) as server:
        server.query(SCHEMA.replace("WAREHOUSE", str(lake)))
        server.query("SELECT 1")
        with server.sessions(len(WORK), "soak") as sessions, ThreadPoolExecutor(8) as threads:
            pairs = zip(WORK.values(), sessions, strict=True)
            clients = [threads.submit(repeat, work, session, stop) for work, session in pairs]
            end = time.monotonic() + seconds
            try:
                while time.monotonic() < end and not stop.wait(SAMPLE_SECONDS):
                    samples.append(sample(server, data))
            finally:
                stop.set()
            turns = [f"{it.result():,} {name}" for name, it in zip(WORK, clients, strict=True)]

    size = len(samples) // 4
    quarters = [samples[start * size : (start + 1) * size] for start in range(4)]
    levels = {name: [median(it[name] for it in part) for part in quarters] for name in samples[0]}
    report.section(
        "Soak",
        f"{seconds / 60:g} minutes under `--memory-limit {MEMORY_LIMIT}`: {', '.join(turns)}, with "
        "every answer checked. Each figure is the median of a quarter of the run. The first "
        "warms up, so the last is compared with the second.",
    )
    report.table(
        ["Quarter", "1", "2", "3", "4"],
        [[name, *(f"{level:.0f}" for level in series)] for name, series in levels.items()],
    )
    report.targets({f"{name.split(',')[0]}: level": is_level(it) for name, it in levels.items()})
