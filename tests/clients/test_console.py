"""The web console, in headless Chromium. CONSOLE_SCREENSHOTS names a folder for its pictures."""

import csv
import json
import os
import re
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from lance_jobs import Shop
from support import one, rows
from workers import create_gate, query_alone, wait_until

pytestmark = pytest.mark.system

TOUR = Path(__file__).parents[2] / "crates/nerite/src/demo.sql"
MARKUP = "<img src=x onerror=alert(1)>"
QUIET = ["--disable-background-networking", "--disable-component-update", "--no-proxy-server"]
# Any other name fails, so the browser reaches nothing but this machine.
HOSTS = "--host-resolver-rules=MAP other.example 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        program = shutil.which("chromium")
        assert program, "put chromium on PATH"
        yield playwright.chromium.launch(executable_path=program, args=[*QUIET, HOSTS])


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 1280, "height": 860}) as context:
        context.set_default_timeout(90_000)
        yield context.new_page()


class Console:
    def __init__(self, page, server):
        self.page, self.url = page, f"http://{server.addresses['http']}/"
        page.goto(self.url)

    def log_in(self, user="root", password=""):
        self.page.get_by_label("User").fill(user)
        self.page.get_by_label("Password").fill(password)
        self.press("Log in")
        return self

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).first.click()

    def visit(self, name):
        self.page.get_by_role("link", name=name).click()

    def start(self, sql):
        self.page.get_by_label("SQL").fill(sql)
        self.press("Run")

    def run(self, sql):
        self.start(sql)
        self.page.wait_for_selector(".results")

    def text(self, selector):
        return self.page.locator(selector).first.text_content()

    def shows(self, selector, text):
        self.page.locator(selector).filter(has_text=text).first.wait_for()

    def cells(self, within=".results"):
        self.page.wait_for_selector(f"{within} tbody tr")
        read = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
        return self.page.eval_on_selector_all(f"{within} tbody tr", read)

    def photograph(self, name):
        if "CONSOLE_SCREENSHOTS" in os.environ:
            self.page.screenshot(path=Path(os.environ["CONSOLE_SCREENSHOTS"]) / f"{name}.png")


@pytest.fixture
def console(page, server, cursor):
    """At its login. No test may see a fault in a script, a dialog or a request to elsewhere."""
    faults, addresses = [], []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("console", lambda line: "Policy" in line.text and faults.append(line.text))
    page.on("request", lambda request: addresses.append(request.url))
    console = Console(page, server)
    yield console
    assert faults == []
    assert [url for url in addresses if not url.removeprefix("blob:").startswith(console.url)] == []


def test_the_login_is_the_databases_and_so_are_the_privileges(console, page, cursor):
    cursor.execute("CREATE TABLE t (k INT)")
    cursor.execute("CREATE USER ann IDENTIFIED BY 'é:1'")
    console.log_in("ann", "wrong").shows("[role=alert]", "Access denied")
    console.photograph("login")
    console.log_in("ann", "é:1").run("SELECT current_user(); SELECT * FROM shop.t")
    assert console.cells() == [["'ann'@'%'"]]
    assert "Select_priv" in console.text(".results [role=alert]")
    console.shows(".tree", "information_schema")
    assert "shop" not in console.text(".tree")
    page.reload()
    console.visit("Python")
    console.shows("[role=alert]", "Admin_priv")
    cursor.execute("DROP USER ann")
    console.shows(".login", "The session has ended")


def test_logging_out_ends_the_session_and_forgets_the_draft(console, page, cursor):
    console.log_in().run("USE shop")
    console.shows(".place", "shop")
    console.press("Log out")
    page.wait_for_selector(".login")
    assert page.evaluate("sessionStorage.length") == 0
    wait_until(lambda: len(rows(cursor, "SHOW PROCESSLIST")) == 1)


def test_the_tour_runs_with_its_schema_chart_and_plan(console, page):
    tour = TOUR.read_text()
    console.log_in().run(tour)
    assert [row[0] for row in console.cells()] == ["Kraków", "Lisbon", "Osaka", "Quito"]
    for name in ["demo", "rides"]:
        page.locator(".tree summary span", has_text=name).click()
    console.shows(".column", "minutes")

    function = re.search(r"(?s)CREATE FUNCTION.*?\$\$;", tour)[0]
    query = "SELECT concat(city, ' ', ride_kind(minutes)) AS kind, sum(fare) AS takings\n"
    query += "FROM rides GROUP BY 1 ORDER BY takings DESC LIMIT 8;"
    console.run(f"{function.replace('CREATE', 'CREATE OR REPLACE')}\n\n{query}")
    keywords = page.locator(".cm-line .tok-keyword").all_text_contents()
    assert {"SELECT", "def"} <= set(keywords)
    assert page.locator(".cm-line .tok-definition").first.text_content() == "ride_kind"
    table = console.cells()
    console.photograph("table")

    console.press("Chart")
    page.wait_for_selector(".drawing rect")
    assert page.locator(".drawing rect").all_text_contents() == [": ".join(row) for row in table]
    heights = [bar.bounding_box()["height"] for bar in page.locator(".drawing rect").all()]
    assert heights[0] / heights[-1] == pytest.approx(float(table[0][1]) / float(table[-1][1]), 1e-3)
    console.photograph("chart")

    console.press("Plan")
    scan = page.locator(".plan li li .operator", has_text="SegmentScanExec").text_content()
    assert re.search(r"100,000 rows[\d.]+ m?s", scan)
    console.photograph("plan")


def test_values_keep_their_digits_and_a_long_result_says_that_it_is_cut(console, page):
    console.log_in().run("SELECT 9007199254740993, 0.10, NULL, 'NULL', ''")
    assert console.cells() == [["9007199254740993", "0.10", "NULL", "NULL", ""]]
    assert page.locator("td.null").count() == 1
    console.run("SELECT number, number * 2 FROM numbers('number' = '1000000000000')")
    assert "Stopped at the first 10,000 rows" in console.text("output")
    console.press("Show more rows")
    assert len(console.cells()) == 400
    console.press("Chart")
    assert len(page.locator("polyline").get_attribute("points").split()) == 10_000


def test_users_text_is_shown_as_text_everywhere(console, page, cursor):
    cursor.execute(f"CREATE TABLE `{MARKUP}` (`{MARKUP}` STRING)")
    body = f"def say(): print('{MARKUP}'); return '{MARKUP}'"
    cursor.execute(f"CREATE FUNCTION say() RETURNS STRING AS $$\n{body}$$")
    console.log_in().run(f"SELECT concat(shop.say(), '{MARKUP}') AS `{MARKUP}`, 1")
    assert console.cells() == [[MARKUP * 2, "1"]]
    console.shows("th", MARKUP)
    for tab, place in [("Chart", ".drawing"), ("Plan", ".plan")]:
        console.press(tab)
        console.shows(place, MARKUP)
    for name in ["shop", MARKUP]:
        page.locator(".tree summary span", has_text=name).click()
    console.shows(".column", MARKUP)
    console.run(f"SELECT `{MARKUP}`")
    console.shows("[role=alert]", MARKUP)
    for name, place in [("Activity", ".reason"), ("Python", "code")]:
        console.visit(name)
        console.shows(place, MARKUP)
        assert page.locator("main img").count() == 0
    assert console.cells("[aria-label='Python workers']")[0][0] == "say"
    console.photograph("python")


def test_a_downloaded_result_holds_no_formula(console, page):
    texts = ["=1+1", "+1", "-1", "@a", "\t=1", " =1", "＝1", "a;=1", 'say "hi",\nthen', "Kraków"]
    quoted = ", ".join(json.dumps(text, ensure_ascii=False) for text in texts)
    console.log_in().run(f"SELECT -5 AS `=x`, -1.5e-9, NULL, {quoted}")
    with page.expect_download() as download:
        console.press("Download CSV")
    with open(download.value.path(), encoding="utf-8-sig", newline="") as file:
        header, row = csv.reader(file)
    assert header[0] == "'=x"
    assert [float(row[0]), float(row[1]), row[2]] == [-5, -1.5e-9, ""]
    guarded = ["'=1+1", "'+1", "'-1", "'@a", "'\t'=1", "' =1", "'＝1", "a;'=1"]
    assert row[3:] == guarded + texts[-2:]


def test_a_query_is_cancelled_from_the_editor_or_the_list(console, server, cursor, tmp_path):
    reached, _ = create_gate(cursor, tmp_path)
    console.log_in().start("SELECT shop.gate(1)")
    wait_until(reached.exists)
    console.press("Cancel")
    console.shows("[role=alert]", "interrupted")
    threads = ThreadPoolExecutor()
    running = threads.submit(query_alone, server, "SELECT gate(2)")
    console.visit("Activity")
    console.shows("[aria-label=Running]", "SELECT gate(2)")
    console.shows("[aria-label=History]", "CANCELLED")
    console.photograph("activity")
    console.press("Cancel")
    assert running.exception().args[0] == 1317
    console.shows("[aria-label=Running]", "Nothing is running")
    polls = "SELECT count(*) FROM information_schema.query_history WHERE STATEMENT LIKE 'SHOW%'"
    assert one(cursor, polls) == 0
    console.page.locator("tr", has_text="shop.gate(1)").get_by_role("button").click()
    console.shows("dialog .plan", "gate")


def test_an_index_job_shows_its_progress_and_the_node_is_listed(pauses, console, server, tmp_path):
    shop = Shop(server, tmp_path / "lake")
    pauses.hold("after-build")
    shop.start("CREATE INDEX near ON t (emb) USING IVF_FLAT")
    console.log_in().visit("Index jobs")
    console.page.wait_for_selector("progress")
    ((_, table, index, _, state, *_),) = console.cells(".listings")
    assert (table, index, state) == ("lake.default.t", "near", "RUNNING")
    console.photograph("jobs")
    pauses.release("after-build")
    console.shows(".badge", re.compile("^COMMITTED"))
    console.visit("Nodes")
    (node,) = console.cells("[aria-label=Nodes]")
    assert node[:6] == ["coordinator", "127.0.0.1", "", str(server.port), "", "alive"]
    console.photograph("nodes")


class BlankPage(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()


def test_another_site_can_neither_run_sql_nor_frame_the_console(page, server, cursor):
    own = f"http://{server.addresses['http']}"
    attack = """async (own) => {
        const body = JSON.stringify({stmt: "CREATE TABLE t (k INT)"});
        const headers = {authorization: `Basic ${btoa("root:")}`};
        const send = (mode) =>
            fetch(`${own}/api/query/internal/shop`, {method: "POST", body, headers, mode});
        return (await Promise.allSettled([send("cors"), send("no-cors")])).length;
    }"""
    with ThreadingHTTPServer(("127.0.0.1", 0), BlankPage) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        page.goto(f"http://other.example:{site.server_port}/")
        page.evaluate(attack, own)
        page.set_content(f'<iframe src="{own}/console"></iframe>')
        assert page.frames[1].url.startswith("chrome-error:")
        site.shutdown()
    # Its name now leads to the server, as after DNS rebinding.
    assert page.goto(own.replace("127.0.0.1", "other.example")).status == 403
    page.evaluate(attack, "")
    assert rows(cursor, "SHOW TABLES") == []
    page.goto(f"{own}/health")
    page.evaluate(attack, "")
    assert rows(cursor, "SHOW TABLES") == [("t",)]
