"""Measures Nerite beside its peers in one run, and prints Markdown to standard output.

Every answer is checked, and a wrong one ends the run before its suite reports any time.
"""

import argparse
import json
import os
import platform
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import clients
import cluster
import keyed_tables
import lance_vectors
import loading
import long_log
import pressure
import python_functions
import python_growth
import python_latency
import soak
import startup
import tpcds
import tpch
import wide_table
from answers import WrongAnswer
from inputs import Inputs
from report import progress
from setting import Setting

SUITES = {
    "tpch": tpch.run,
    "tpcds": tpcds.run,
    "wide": wide_table.run,
    "first-run": pressure.first_run,
    "tight-memory": pressure.tight_memory,
    "crowd": pressure.crowd,
    "python": python_functions.run,
    "python-latency": python_latency.run,
    "python-growth": python_growth.run,
    "keyed": keyed_tables.run,
    "long-log": long_log.run,
    "load": loading.run,
    "lance": lance_vectors.run,
    "clients": clients.run,
    "cluster": cluster.speed,
    "cluster-answers": cluster.answers,
    "startup": startup.run,
    "soak": soak.run,
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"of {', '.join(SUITES)}; default: all")
    add("--binary", type=Path, help="measure this binary instead of building a release")
    add("--scale", type=float, default=1.0, help="size of the data")
    add("--only-nerite", action="store_true", help="check answers, but time no peer")
    add("--bucket", metavar="s3://NAME", help="for cluster-answers; AWS_* variables reach it")
    add("--cache", type=Path, required=True, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    for name in set(arguments.suites) - SUITES.keys():
        parser.error(f"there is no suite `{name}`; choose from {', '.join(SUITES)}")
    if arguments.binary and not arguments.binary.is_file():
        parser.error(f"{arguments.binary} is not a file")
    return arguments


def build_release() -> Path:
    command = ["cargo", "build", "--workspace", "--release", "--locked"]
    command.append("--message-format=json-render-diagnostics")
    output = subprocess.check_output(command, cwd=Path(__file__).parent.parent, text=True)
    (executable,) = filter(
        None, (json.loads(line).get("executable") for line in output.splitlines())
    )
    return Path(executable)


def hardware() -> str:
    processor = platform.machine()
    cpuinfo = Path("/proc/cpuinfo")
    for line in cpuinfo.read_text().splitlines() if cpuinfo.exists() else []:
        if line.startswith("model name"):
            processor = line.partition(":")[2].strip()
    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return f"{os.cpu_count()} cores of {processor}, {memory_gib:.0f} GiB, {platform.system()}"


def main() -> int:
    arguments = parse_arguments()
    binary = (arguments.binary or build_release()).resolve()
    inputs = Inputs(arguments.cache, arguments.scale)
    print(
        f"{hardware()}. CPython {platform.python_version()}, DuckDB {version('duckdb')}, "
        f"DataFusion {version('datafusion')}. Scale {inputs.scale:g}.\n"
    )
    # Not the system's temporary folder, which may be in memory.
    with tempfile.TemporaryDirectory(prefix="run-", dir=arguments.cache) as scratch:
        setting = Setting(
            binary, inputs, Path(scratch), not arguments.only_nerite, arguments.bucket
        )
        try:
            for name in dict.fromkeys(arguments.suites or SUITES):
                SUITES[name](setting)
        except WrongAnswer as wrong:
            progress(f"wrong answer: {wrong}")
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
