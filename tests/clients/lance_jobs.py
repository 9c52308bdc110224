"""What the tests of index jobs share: a table that pylance writes, and a view of its jobs."""

import lance
import numpy as np
import pyarrow as pa
import pymysql
import pytest
from workers import wait_until

DIMENSION = 8
WORDS = ["wool socks", "red wool hat", "linen shirt", "socks of wool", "green kettle"]


def vectors(values):
    return pa.FixedSizeListArray.from_arrays(pa.array(values.ravel()), values.shape[1])


def embedding(number):
    return np.random.default_rng(number).random(DIMENSION, dtype=np.float32)


def products(start, stop):
    """Every tenth row is NULL in all but `id`."""

    def column(value, type):
        return pa.array([None if n % 10 == 9 else value(n) for n in range(start, stop)], type)

    return pa.table(
        {
            "id": pa.array(range(start, stop), pa.int64()),
            "price": column(lambda n: n * 2, pa.int32()),
            "colour": column(lambda n: ["red", "green", "blue"][n % 3], pa.string()),
            "tags": column(lambda n: [f"t{n % 7}", "all"], pa.list_(pa.string())),
            "title": column(lambda n: f"{WORDS[n % 5]} item{n}", pa.string()),
            "emb": column(embedding, pa.list_(pa.float32(), DIMENSION)),
        }
    )


class Pauses:
    """Holds a job at a step, in a server whose NERITE_TEST_PAUSES names `folder`."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()

    def hold(self, step):
        (self.folder / step).touch()

    def reached(self, step):
        """The process that is waiting there."""
        (marker,) = wait_until(lambda: list(self.folder.glob(f"{step}.*")))
        marker.unlink()
        return int(marker.suffix[1:])

    def release(self, step):
        (self.folder / step).unlink()


class Shop:
    """The table `t` in the current catalog of a connection, and as pylance sees it."""

    def __init__(self, server, warehouse):
        self.server = server
        self.path = warehouse / "t.lance"
        lance.write_dataset(products(0, 400), self.path)
        self.cursor = server.connect().cursor()
        self.run(f"CREATE CATALOG lake PROPERTIES ('type' = 'lance', 'warehouse' = '{warehouse}')")
        self.run("USE lake.default")

    def restart(self):
        self.server.start()
        self.cursor = self.server.connect(database="lake.default").cursor()

    @property
    def dataset(self):
        return lance.dataset(self.path)

    def append(self, start, stop):
        lance.write_dataset(products(start, stop), self.path, mode="append")

    def run(self, sql):
        self.cursor.execute(sql)
        names = [column[0] for column in self.cursor.description or []]
        return [dict(zip(names, row, strict=True)) for row in self.cursor.fetchall()]

    def error(self, sql):
        """The server's number and message."""
        with pytest.raises(pymysql.MySQLError) as caught:
            self.run(sql)
        assert not 2000 <= caught.value.args[0] < 3000, f"lost the server: {caught.value}"
        return caught.value.args

    def start(self, sql):
        (row,) = self.run(sql)
        return row["JobId"]

    def wait(self, job):
        self.run(f"WAIT LANCE INDEX JOB {job}")

    def finish(self, sql):
        job = self.start(sql)
        self.wait(job)
        return job

    def job(self, job):
        (row,) = self.run(f"SHOW LANCE INDEX JOB {job}")
        return row

    def indexes(self, table="t"):
        return {row["Key_name"]: row for row in self.run(f"SHOW INDEX FROM {table}")}

    def coverage(self, name, table="t"):
        row = self.indexes(table)[name]
        return int(row["Indexed_rows"]), int(row["Unindexed_rows"])

    def commits_of(self, job):
        """The properties of each transaction in the history that carries the job's id."""
        dataset = self.dataset
        transactions = [dataset.read_transaction(v["version"]) for v in dataset.versions()]
        properties = [transaction.transaction_properties or {} for transaction in transactions]
        return [found for found in properties if found.get("nerite.job_id") == job]
