"""Runs the SQL of the README and of docs/, and follows their links.

A page's blocks run in order, after tests/manual/PAGE.sql has made what they take for granted.
"""

import re
import subprocess
import zipfile
from pathlib import Path

import pytest
from test_mariadb import FAITHFUL, output

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(?ms)^```(\w*)\n(.*?)^```")
# These need an S3 server, the `mariadb` client or a package index.
NEEDS_MORE = re.compile(r's3://|DELIMITER|"packages"')


def sql_of(page):
    return "".join(text for language, text in BLOCK.findall(page.read_text()) if language == "sql")


def case(page):
    marks = [pytest.mark.system] if NEEDS_MORE.search(sql_of(page)) else []
    return pytest.param(page, marks=marks, id=page.stem)


@pytest.fixture
def serve_flags(tmp_path):
    (tmp_path / "files").mkdir()
    (tmp_path / "files" / "orders.csv").write_text('item,price\n"hat, red",9.50\n')
    (tmp_path / "sales.csv").write_text("id,raw\n1,2.5\n")
    with zipfile.ZipFile(tmp_path / "geo.zip", "w") as archive:
        archive.writestr("geo/grid.py", "def cell(x, y): return int(x + y)")
    return ["--file-root", tmp_path / "files"]


def made_local(sql, folder, request):
    """With this test's own folders, S3 server and version times in place of the page's."""
    sql = sql.replace("/srv/lake", f"{folder}/files/lake").replace("/srv/code", str(folder))
    if "s3://" in sql:
        pairs = request.getfixturevalue("store").properties().items()
        properties = ", ".join(f'"{key}" = "{value}"' for key, value in pairs)
        sql, count = re.subn(r'"s3\.\w+" = [^,)]+(,\s*"s3\.\w+" = [^,)]+)*', properties, sql)
        assert count >= sql.count("s3://")
    return sql.replace("AS OF '2031-04-09 07:05:00'", "AS OF '9999-01-01 00:00:00'")


@pytest.mark.parametrize("page", [case(page) for page in PAGES if sql_of(page)])
def test_the_sql_of_a_page_runs(page, binary, server, cursor, tmp_path, request):
    given = ROOT / "tests" / "manual" / f"{page.stem}.sql"
    script = (given.read_text() if given.exists() else "") + sql_of(page)
    script = made_local(script, tmp_path, request)
    if "DELIMITER" in script:
        assert output(server, f"{script}SELECT twice(21)", *FAITHFUL, "shop") == ["42"]
        return
    command = [binary, "sql", "--connect", server.addresses["mysql"], "-Dshop", "--format=csv"]
    run = subprocess.run(command, input=script, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    for answer in re.findall(r"(?m)^SELECT .*; +-- (\w+)$", script):
        assert answer in run.stdout.splitlines()


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", BLOCK.sub("", page.read_text()))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_links_of_a_page_lead_somewhere(page):
    for link in re.findall(r"\]\((?!http)([^)\s]+)\)", BLOCK.sub("", page.read_text())):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), link
