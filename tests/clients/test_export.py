"""SELECT ... INTO OUTFILE, `s3()`, and the shell's formats for other programs."""

import csv
import io
import json
import subprocess
import uuid

import pyarrow as pa
import pytest
from pyarrow import parquet
from seaweed import BUCKET, SECRET_KEY, running_store
from support import one, refusal, rows

QUERY = "SELECT * FROM t ORDER BY k"
TEXTS = ['a,"b"\n\t\\', "", "\\N", "=1+1", None]


@pytest.fixture
def root(tmp_path):
    (tmp_path / "files").mkdir()
    return tmp_path / "files"


@pytest.fixture
def serve_flags(root):
    return ["--file-root", root]


@pytest.fixture(autouse=True)
def table(cursor):
    cursor.execute("CREATE TABLE t (k INT, s STRING)")
    cursor.executemany("INSERT INTO t VALUES (%s, %s)", list(enumerate(TEXTS)))


def pairs(options):
    return ", ".join(f"'{key}' = '{value}'" for key, value in options.items())


def export(cursor, target, form="csv", query=QUERY, **options):
    properties = f"PROPERTIES ({pairs(options)})" if options else ""
    cursor.execute(f"{query} INTO OUTFILE '{target}' FORMAT AS {form} {properties}")
    return cursor.fetchone()


def test_each_format_reads_back(cursor):
    quoted = {"column_separator": ",", "enclose": '"'}
    cases = [
        ("parquet", {}),
        ("arrow", {}),
        ("csv_with_names", quoted),
        ("csv_with_names_and_types", quoted),
    ]
    cases += [
        ("json", {"compress_type": name})
        for name in ["plain", "gz", "zstd", "bz2", "lz4", "deflate"]
    ]
    for form, options in cases:
        files, count, _, url = export(cursor, "file://out/new/t_", form, **options)
        source = pairs(options | {"file_path": url.removeprefix("file://"), "format": form})
        read = rows(cursor, f"SELECT CAST(k AS INT), s FROM local({source}) ORDER BY 1")
        assert (files, count, read) == (1, 5, list(enumerate(TEXTS))), form


def test_other_programs_read_the_files(cursor, root):
    query = "SELECT k, [s] AS list, CAST(k AS LARGEINT) AS large, k = 1 AS flag FROM t WHERE k = 1"
    for form in ["parquet", "arrow", "json"]:
        size = export(cursor, f"file://{root}/", form, query, success_file_name="DONE")[2]
        (file,) = root.glob(f"*_0.{form}")
        assert file.stat().st_size == size
    wanted = {"k": 1, "list": [""], "large": "1", "flag": True}
    assert parquet.read_table(next(root.glob("*.parquet"))).to_pylist() == [wanted]
    assert pa.ipc.open_file(next(root.glob("*.arrow"))).read_all().to_pylist() == [wanted]
    assert json.loads(next(root.glob("*.json")).read_text()) == wanted | {"large": 1}
    assert (root / "DONE").exists()


def test_csv_warns_of_an_empty_line_and_of_a_final_carriage_return(cursor, root):
    for query in ["SELECT '' AS s", "SELECT 1 AS k, concat('a', char(13)) AS s"]:
        export(cursor, "file://a_", query=query)
        assert "column `s`" in str(rows(cursor, "SHOW WARNINGS")), query


def test_csv_has_doriss_defaults_and_warns_of_what_will_not_read_back(cursor, root):
    export(cursor, "file://a_", query="SELECT * FROM t WHERE k > 2 ORDER BY k")
    assert (next(root.glob("a_*")).read_text(), rows(cursor, "SHOW WARNINGS")) == (
        "3\t=1+1\n4\t\\N\n",
        [],
    )
    export(cursor, "file://b_", escape_formulas="true", with_bom="true")
    assert "column `s` holds a separator" in rows(cursor, "SHOW WARNINGS")[0][2]
    text = next(root.glob("b_*")).read_text()
    assert text.startswith("\ufeff0\t") and "\t'=1+1\n" in text


def test_a_large_result_is_cut_into_files_and_a_failed_one_leaves_none(cursor, root):
    numbers = "FROM numbers('number' = '100000')"
    files = export(cursor, "file://ok/", query=f"SELECT * {numbers}", max_file_size="100KB")[0]
    assert 1 < files == len(list((root / "ok").iterdir()))
    assert (
        one(cursor, "SELECT count(DISTINCT c1) FROM local(file_path = 'ok/*', format = csv)")
        == 100_000
    )
    failing = f"SELECT 9223372036854700000 + number {numbers} INTO OUTFILE 'file://bad/'"
    assert "overflow" in refusal(cursor, f"{failing} PROPERTIES ('max_file_size' = '10KB')")
    assert list((root / "bad").iterdir()) == []


def test_it_cannot_leave_the_root(cursor, root, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (root / "link").symlink_to(outside)
    for target, options, phrase in [
        ("file://../outside/", "", "may not contain .."),
        (f"file://{outside}/", "", "is outside the folder"),
        ("file://link/new/", "", "is a link"),
        ("file://a", "PROPERTIES (file_suffix = '/../../outside/x')", "file_suffix must be"),
        (
            "file://.",
            "PROPERTIES (success_file_name = '../outside/x')",
            "success_file_name must be",
        ),
        ("hdfs://a/b", "", "not supported"),
        ("file://a", "FORMAT AS ORC", "the format ORC is not supported"),
    ]:
        assert phrase in refusal(cursor, f"{QUERY} INTO OUTFILE '{target}' {options}")
    assert (list(outside.iterdir()), list(root.iterdir())) == ([], [root / "link"])


@pytest.mark.system
def test_rows_go_to_s3_and_come_back(cursor, tmp_path_factory):
    with running_store(tmp_path_factory.mktemp("weed")) as store:
        keys, folder = store.properties(), f"s3://{BUCKET}/{uuid.uuid4()}"
        query = "SELECT number AS n, md5(number) AS s FROM numbers('number' = '400000')"
        for form, options in [("parquet", {}), ("csv_with_names", {"max_file_size": "12MB"})]:
            url = export(cursor, f"{folder}/day=7/", form, query, **keys, **options)[3]
            source = pairs(keys | {"uri": url, "format": form, "path_partition_keys": "day"})
            read = rows(
                cursor, f"SELECT count(DISTINCT n), max(day), min(s = md5(n)) FROM s3({source})"
            )
            assert read == [(400_000, "7", 1)]
        assert len(store.objects(folder)) == 3
        source = keys | {"uri": f"{folder}/absent", "format": "csv"}
        assert "no object matches" in refusal(cursor, f"SELECT * FROM s3({pairs(source)})")
        source |= {"uri": f"{folder}/*/*", "s3.secret_key": SECRET_KEY + "x"}
        assert SECRET_KEY not in refusal(cursor, f"SELECT * FROM s3({pairs(source)})")


def test_the_shell_prints_csv_tsv_and_json_lines(binary, server):
    def printed(form):
        command = [binary, "sql", "--connect", server.addresses["mysql"], "-D", "shop"]
        return subprocess.check_output([*command, "--format", form, "-e", QUERY]).decode()

    assert [row["s"] for row in csv.DictReader(io.StringIO(printed("csv")))] == [*TEXTS[:-1], ""]
    assert printed("csv").endswith('1,""\n2,"\\N"\n3,=1+1\n4,\n')
    assert printed("excel").startswith("\ufeffk,s\n") and "3,'=1+1\n" in printed("excel")
    assert printed("tsv") == 'k\ts\n0\ta,"b"\\n\\t\\\\\n1\t\n2\t\\\\N\n3\t=1+1\n4\t\\N\n'
    objects = [json.loads(line) for line in printed("jsonl").splitlines()]
    assert objects == [{"k": k, "s": s} for k, s in enumerate(TEXTS)]
