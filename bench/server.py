"""A Nerite server with its default settings, reached through its MySQL port."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Event, Thread

import pymysql
from answers import Rows
from pymysql.constants import CLIENT

FREE_PORTS = ["--mysql-port", "0", "--http-port", "0", "--flight-port", "0"]


@dataclass(frozen=True)
class Server:
    process_id: int
    ready_seconds: float
    addresses: dict[str, str]
    connection: "pymysql.Connection[pymysql.cursors.Cursor]"

    def query(self, sql: str) -> Rows:
        with self.connection.cursor() as cursor:
            cursor.execute(sql)
            return cursor.fetchall()

    @contextmanager
    def sessions(self, count: int, database: str) -> Iterator[list["Server"]]:
        """The same server through that many more connections."""
        host, port = self.connection.host, self.connection.port
        with ExitStack() as stack:
            connections = (
                pymysql.connect(host=host, port=port, user="root", database=database)
                for _ in range(count)
            )
            yield [replace(self, connection=stack.enter_context(each)) for each in connections]

    def processes(self) -> dict[int, int]:
        """The resident bytes of the server and of each of its workers, by process id."""
        listing = subprocess.check_output(["ps", "-A", "-o", "pid=,ppid=,rss="], text=True)
        rows = (map(int, line.split()) for line in listing.splitlines())
        return {own: 1024 * kib for own, parent, kib in rows if self.process_id in (own, parent)}

    def resident_bytes(self) -> int:
        return sum(self.processes().values())

    def lifetime_peak_bytes(self) -> int:
        """The most that the server itself has ever held, as the kernel counts it."""
        status = Path(f"/proc/{self.process_id}/status").read_text()
        return 1024 * int(status.split("VmHWM:")[1].split()[0])

    @contextmanager
    def peak_resident_bytes(self) -> Iterator[Callable[[], int]]:
        """Samples ten times a second, and gives a way to ask for the highest so far."""
        samples, stop = [self.resident_bytes()], Event()

        def sample() -> None:
            while not stop.wait(0.1):
                samples.append(self.resident_bytes())

        sampler = Thread(target=sample)
        sampler.start()
        try:
            yield lambda: max(samples)
        finally:
            stop.set()
            sampler.join()


@contextmanager
def process_of(command: list[str], **settings: str) -> Iterator[tuple[int, dict[str, str]]]:
    """The id and the addresses of a server or a worker, once it is ready."""
    environment = {
        name: text for name, text in os.environ.items() if not name.startswith("NERITE_")
    }
    # Workers then run the same interpreter as the peers.
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
    environment |= {"NERITE_LOG": "warn"} | settings
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            ready = process.stdout.readline() if process.stdout else ""
            if not ready.startswith("ready "):
                raise RuntimeError(f"{command[0]} did not start")
            yield process.pid, dict(listener.split("=") for listener in ready.split()[1:])
        finally:
            process.terminate()


@contextmanager
def serve(binary: Path, data: Path | str, *flags: str, **settings: str) -> Iterator[Server]:
    command = [str(binary), "serve", *FREE_PORTS, "--data", str(data), *flags]
    started = time.perf_counter()
    with process_of(command, **settings) as (process_id, addresses):
        ready_seconds = time.perf_counter() - started
        host, port = addresses["mysql"].split(":")
        with pymysql.connect(
            host=host, port=int(port), user="root", client_flag=CLIENT.MULTI_STATEMENTS
        ) as connection:
            yield Server(process_id, ready_seconds, addresses, connection)
