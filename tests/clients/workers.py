"""What the tests of Python workers share."""

import time
from pathlib import Path

from support import rows

PATIENCE_SECONDS = 120

SCALED_SUM = """
CREATE {replace} AGGREGATE FUNCTION total(BIGINT) RETURNS BIGINT AS $$
import os, time
class Total:
    def __init__(self): self.sum = 0
    def accumulate(self, value):
        self.sum += value
        {pause}
    @property
    def aggregate_state(self): return self.sum
    def merge(self, other): self.sum += other
    def finish(self): return self.sum * {factor}
$$"""


def scaled_sum(factor, pause="", replace=""):
    return SCALED_SUM.format(factor=factor, pause=pause, replace=replace)


def create_gate(cursor, folder):
    """`gate(n)` gives n once the file `open` exists, and makes `reached` as it begins to wait."""
    cursor.execute(f"""CREATE FUNCTION gate(BIGINT) RETURNS BIGINT AS $$
import pathlib, time
def gate(n):
    folder = pathlib.Path({str(folder)!r})
    (folder / "reached").touch()
    while not (folder / "open").exists():
        time.sleep(0.02)
    return n
$$""")
    return folder / "reached", folder / "open"


def query_alone(server, query):
    """On a connection of its own, so that it can run in another thread."""
    with server.connect(database="shop") as connection, connection.cursor() as cursor:
        return rows(cursor, query)


def wait_until(condition):
    """The deadline only turns a hang into a failure; nothing here measures time."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return result


def worker_ids(cursor, where="1"):
    return [row[2] for row in rows(cursor, f"SHOW PYTHON WORKERS WHERE {where}")]


def children(server):
    """As the system sees them, zombies included."""
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            parent = stat.read_text().rpartition(")")[2].split()[1]
        except OSError:
            continue
        if int(parent) == server.process.pid:
            found.append(int(stat.parent.name))
    return found
