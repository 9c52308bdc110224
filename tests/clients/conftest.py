"""A real server for each test, from the debug build or from NERITE_TEST_BINARY."""

import json
import os
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import lance
import pymysql
import pytest
from lance_jobs import Pauses
from loading import Web
from seaweed import running_store

FREE_PORTS = ["--mysql-port", "0", "--http-port", "0", "--flight-port", "0"]


@pytest.fixture(scope="session")
def binary():
    if "NERITE_TEST_BINARY" in os.environ:
        return Path(os.environ["NERITE_TEST_BINARY"]).resolve()
    command = ["cargo", "metadata", "--format-version", "1", "--no-deps"]
    metadata = json.loads(subprocess.check_output(command, cwd=Path(__file__).parent))
    path = Path(metadata["target_directory"]) / "debug" / "nerite"
    assert path.exists(), f"{path} is not built; run scripts/test"
    return path


@pytest.fixture(autouse=True)
def no_outside_settings(binary, monkeypatch):
    for name in list(os.environ):
        if name.startswith(("NERITE_", "MYSQL_")):
            monkeypatch.delenv(name)


class Server:
    def __init__(self, binary, folder, *flags, log=None):
        self.log = log
        self.command = [binary, "serve", *FREE_PORTS, "--data", folder, *flags]
        self.start()

    def start(self):
        # Python functions then run in this environment, which has numpy, pandas and pyarrow.
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        environment = os.environ | {"PATH": path}
        with open(self.log, "a") if self.log else nullcontext() as log:
            self.process = subprocess.Popen(
                self.command, stdout=subprocess.PIPE, stderr=log, text=True, env=environment
            )
        ready = self.process.stdout.readline()
        assert ready.startswith("ready mysql="), "the server did not start"
        self.addresses = dict(listener.split("=") for listener in ready.split()[1:])
        self.host, port = self.addresses["mysql"].split(":")
        self.port = int(port)

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()

    def connect(self, user="root", **options):
        return pymysql.connect(
            host=self.host, port=self.port, user=user, read_timeout=120, **options
        )


@pytest.fixture
def serve_flags():
    """To pass more flags, override this fixture or parametrize a test by its name."""
    return []


@pytest.fixture
def serve_log():
    """To send the server's log to a file, override this fixture with its path."""
    return None


@pytest.fixture
def server(binary, tmp_path, serve_flags, serve_log):
    server = Server(binary, tmp_path / "data", *serve_flags, log=serve_log)
    yield server
    server.kill()


@pytest.fixture
def cursor(server):
    """In the empty database `shop`."""
    with server.connect() as connection, connection.cursor() as cursor:
        cursor.execute("CREATE DATABASE shop")
        connection.select_db("shop")
        yield cursor


@pytest.fixture
def web(server, cursor):
    return Web(server)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with running_store(tmp_path_factory.mktemp("weed")) as store:
        yield store


@pytest.fixture
def pauses(no_outside_settings, tmp_path, monkeypatch):
    """It must be asked for before `server`."""
    monkeypatch.setenv("NERITE_TEST_PAUSES", str(tmp_path / "pauses"))
    return Pauses(tmp_path / "pauses")


class Lake:
    """A Lance warehouse, reached both through SQL and through pylance."""

    def __init__(self, cursor, path):
        self.cursor = cursor
        self.path = path

    def sql(self, text, args=None):
        self.cursor.execute(text, args)
        return list(self.cursor.fetchall())

    def column(self, text):
        return [row[0] for row in self.sql(text)]

    def error(self, text):
        with pytest.raises(pymysql.MySQLError) as raised:
            self.sql(text)
        return raised.value

    def create_catalog(self, name, properties):
        pairs = {"type": "lance"} | properties
        marks = ", ".join(["%s = %s"] * len(pairs))
        texts = [str(text) for pair in pairs.items() for text in pair]
        self.sql(f"CREATE CATALOG {name} PROPERTIES ({marks})", texts)

    def write(self, name, rows, **options):
        return lance.write_dataset(rows, self.path / f"{name}.lance", **options)

    def dataset(self, name):
        return lance.dataset(self.path / f"{name}.lance")


@pytest.fixture
def lake(server, tmp_path):
    """In the database `lake.default`, over an empty folder."""
    path = tmp_path / "lake"
    path.mkdir(exist_ok=True)
    with server.connect() as connection, connection.cursor() as cursor:
        lake = Lake(cursor, path)
        lake.create_catalog("lake", {"warehouse": path})
        lake.sql("USE lake.default")
        yield lake
