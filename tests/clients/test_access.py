"""Users, roles and privileges, as users other than root meet them."""

import threading

import pymysql
import pytest
from support import one, refusal, rows

NO_PRIVILEGE = 1142

OBJECTS = """
CREATE TABLE t (k INT, v INT, words STRING) UNIQUE KEY (k)
    PARTITION BY RANGE (k) (PARTITION p VALUES LESS THAN (100));
CREATE TABLE other LIKE t;
INSERT INTO t VALUES (1, 10, 'a');
CREATE VIEW v AS SELECT k FROM t;
CREATE MATERIALIZED VIEW m REFRESH AUTO AS SELECT k FROM t;
CREATE TABLE lake.default.l AS SELECT 1 AS n, 'word' AS s;
CREATE USER bob; CREATE ROLE readers; CREATE USER ann IDENTIFIED BY 'pw'
"""

FUNCTION = "CREATE FUNCTION shop.f(INT) RETURNS INT AS $$\ndef f(n): return n\n$$"
SEARCH = "full_text_search('table' = 'lake.default.l', 'column' = s, 'query' = word)"

# Each kind of statement, and the grants that it needs: without any one of them, it is refused.
STATEMENTS = [
    ("SELECT * FROM shop.t", "SELECT shop.t"),
    ("SELECT no_such_column FROM shop.t", "SELECT shop.t"),
    ("SELECT * FROM shop.absent", "SELECT shop.absent"),
    ("SELECT * FROM shop.t FOR VERSION AS OF 2", "SELECT shop.t"),
    ("WITH c AS (SELECT k FROM shop.t) SELECT 1 IN (SELECT k FROM c)", "SELECT shop.t"),
    ("SELECT * FROM shop.v", "SELECT shop.v"),
    ("SELECT * FROM shop.v, shop.t", "SELECT shop.v", "SELECT shop.t"),
    ("EXPLAIN SELECT * FROM shop.t", "SELECT shop.t"),
    ("SET @k = (SELECT max(k) FROM shop.t)", "SELECT shop.t"),
    ("SHOW VARIABLES WHERE 1 IN (SELECT k FROM shop.t)", "SELECT shop.t"),
    ("ANALYZE TABLE shop.t", "SELECT shop.t"),
    ("SELECT * FROM lake.default.l", "SELECT lake.default.l"),
    (f"SELECT * FROM {SEARCH}", "SELECT lake.default.l"),
    ("SELECT * FROM local(file_path = 'a.csv', format = csv)", "ADMIN *.*.*"),
    ("SELECT * FROM s3(format = csv)", "ADMIN *.*.*"),
    ("SELECT * FROM shop.t INTO OUTFILE 'file://out_'", "ADMIN *.*.*"),
    ("SHOW STREAM LOAD FROM shop", "LOAD shop.t"),
    ("DESC FUNCTION local(file_path = 'a.csv', format = csv)", "ADMIN *.*.*"),
    ("INSERT INTO shop.t VALUES (2, 20, 'b')", "LOAD shop.t"),
    ("INSERT INTO shop.other SELECT * FROM shop.t", "LOAD shop.other", "SELECT shop.t"),
    (
        "INSERT INTO shop.other (k) VALUES ((SELECT max(k) FROM shop.t))",
        "LOAD shop.other",
        "SELECT shop.t",
    ),
    ("INSERT OVERWRITE TABLE shop.t VALUES (1, 1, 'a')", "LOAD shop.t"),
    ("EXPLAIN INSERT INTO shop.t VALUES (2, 20, 'b')", "LOAD shop.t"),
    ("UPDATE shop.t SET v = 2 WHERE k = 1", "LOAD shop.t"),
    ("DELETE FROM shop.other USING shop.t WHERE t.k = other.k", "LOAD shop.other", "SELECT shop.t"),
    ("TRUNCATE TABLE shop.other", "LOAD shop.other"),
    ("INSERT INTO lake.default.l VALUES (2, 'b')", "LOAD lake.default.l"),
    ("CREATE DATABASE made", "CREATE made.*"),
    ("DROP DATABASE made", "DROP made.*"),
    ("CREATE TABLE shop.n (k INT)", "CREATE shop.n"),
    ("CREATE TABLE shop.n2 AS SELECT * FROM shop.t", "CREATE shop.n2", "SELECT shop.t"),
    ("CREATE TABLE shop.n3 LIKE shop.t", "CREATE shop.n3", "SELECT shop.t"),
    (
        "CREATE TABLE lake.default.n AS SELECT k FROM shop.t",
        "CREATE lake.default.n",
        "SELECT shop.t",
    ),
    ("DROP TABLE lake.default.n", "DROP lake.default.n"),
    ("ALTER TABLE shop.n ADD COLUMN c INT", "ALTER shop.n"),
    ("ALTER TABLE shop.n RENAME n4", "ALTER shop.n", "CREATE shop.n4"),
    ("ALTER TABLE shop.n3 REPLACE WITH TABLE other", "ALTER shop.n3", "ALTER shop.other"),
    ("CREATE INDEX i ON shop.t (v) USING INVERTED", "ALTER shop.t"),
    ("DROP INDEX i ON shop.t", "ALTER shop.t"),
    ("CREATE INDEX i ON lake.default.l (absent) USING BTREE", "ALTER lake.default.l"),
    ("DROP TABLE shop.n4", "DROP shop.n4"),
    ("RECOVER TABLE shop.n4", "ADMIN *.*.*"),
    ("ADMIN COMPACT TABLE shop.t", "ADMIN *.*.*"),
    ("CREATE VIEW shop.w AS SELECT v FROM shop.t", "CREATE shop.w", "SELECT shop.t"),
    ("CREATE OR REPLACE VIEW shop.w AS SELECT 1", "CREATE shop.w", "ALTER shop.w"),
    ("ALTER VIEW shop.w AS SELECT v FROM shop.t", "ALTER shop.w", "SELECT shop.t"),
    ("SHOW CREATE VIEW shop.w", "SHOW_VIEW shop.w"),
    ("DROP VIEW shop.w", "DROP shop.w"),
    (
        "CREATE MATERIALIZED VIEW shop.m2 REFRESH AUTO AS SELECT v FROM shop.t",
        "CREATE shop.m2",
        "SELECT shop.t",
    ),
    ("REFRESH MATERIALIZED VIEW shop.m COMPLETE", "ALTER shop.m"),
    ("DROP MATERIALIZED VIEW shop.m2", "DROP shop.m2"),
    (FUNCTION, "ADMIN *.*.*"),
    ("DROP FUNCTION shop.f(INT)", "ADMIN *.*.*"),
    ("USE shop", "LOAD shop.t"),
    ("SWITCH lake", "LOAD lake.default.l"),
    ("DESC shop.t", "LOAD shop.t"),
    ("DESC lake.default.absent", "LOAD lake.default.absent"),
    ("SHOW CREATE TABLE shop.t", "LOAD shop.t"),
    ("SHOW PARTITIONS FROM shop.t", "LOAD shop.t"),
    ("SHOW HISTORY FROM shop.t", "LOAD shop.t"),
    ("SHOW INDEX FROM lake.default.l", "LOAD lake.default.l"),
    ("SHOW TABLES FROM shop", "LOAD shop.t"),
    ("SHOW TABLE STATUS FROM shop", "LOAD shop.t"),
    ("SHOW FUNCTIONS FROM shop", "LOAD shop.t"),
    ("SHOW DATABASES FROM lake", "LOAD lake.default.l"),
    ("SHOW CREATE CATALOG lake", "LOAD lake.default.l"),
    ("SELECT * FROM lake.information_schema.tables", "LOAD lake.default.l"),
    ("SELECT * FROM mv_infos('database' = 'shop')", "LOAD shop.t"),
    ("SHOW CATALOG RECYCLE BIN", "ADMIN *.*.*"),
    ("SHOW PYTHON OUTPUT", "ADMIN *.*.*"),
    ("SHOW REPOSITORIES", "ADMIN *.*.*"),
    ("BACKUP SNAPSHOT shop.s TO absent", "ADMIN *.*.*"),
    ("SET GLOBAL query_timeout = 800", "ADMIN *.*.*"),
    ("ADMIN SHOW FRONTEND CONFIG", "ADMIN *.*.*"),
    ("CREATE CATALOG c PROPERTIES (type = absent)", "ADMIN *.*.*"),
    ("ALTER CATALOG lake MODIFY COMMENT 'a'", "ALTER lake.*.*"),
    ("CREATE USER carl", "GRANT *.*.*"),
    ("SET PASSWORD FOR carl = PASSWORD('a')", "GRANT *.*.*"),
    ("DROP USER carl", "GRANT *.*.*"),
    ("CREATE ROLE writers", "GRANT *.*.*"),
    ("GRANT 'readers' TO bob", "GRANT *.*.*"),
    ("GRANT SELECT_PRIV ON shop.t TO bob", "GRANT shop.*", "SELECT shop.t"),
    ("SHOW GRANTS FOR bob", "GRANT *.*.*"),
    ("DROP USER bob", "GRANT *.*.*", "SELECT shop.t"),
    ("SHOW ALL GRANTS", "GRANT *.*.*"),
    ("SHOW ROLES", "GRANT *.*.*"),
    ("DROP CATALOG lake", "DROP lake.*.*"),
]


@pytest.fixture
def root(cursor, lake):
    for statement in OBJECTS.split(";"):
        cursor.execute(statement)
    return cursor


@pytest.fixture
def ann(server, root):
    with server.connect("ann", password="pw") as connection, connection.cursor() as cursor:
        yield cursor


def column(cursor, sql, position=0):
    return [row[position] for row in rows(cursor, sql)]


def is_denied(cursor, sql):
    try:
        cursor.execute(sql)
    except pymysql.MySQLError as error:
        assert error.args[0] not in (1064, 2013), f"{sql}: {error}"
        return error.args[0] == NO_PRIVILEGE
    return False


def test_every_kind_of_statement_needs_each_of_its_privileges(root, ann):
    def change(verb, preposition, grant):
        privilege, level = grant.split()
        root.execute(f"{verb} {privilege}_PRIV ON {level} {preposition} ann")

    wrong = []
    for sql, *grants in STATEMENTS:
        ann.execute("SWITCH internal")
        for grant in grants:
            change("GRANT", "TO", grant)
        for grant in grants:
            change("REVOKE", "FROM", grant)
            if not is_denied(ann, sql):
                wrong.append(f"ran without {grant}: {sql}")
            change("GRANT", "TO", grant)
        if is_denied(ann, sql):
            wrong.append(f"refused with all of {grants}: {sql}")
        for grant in grants:
            change("REVOKE", "FROM", grant)
    assert not wrong, "\n".join(wrong)


def test_reading_a_table_allows_nothing_else_on_it(root, ann):
    root.execute("GRANT SELECT_PRIV ON *.*.* TO ann")
    root.execute("CREATE VIEW w AS SELECT 1")
    for sql, *grants in STATEMENTS:
        only_reads = all(grant.startswith("SELECT") for grant in grants)
        only_lists = sql.startswith(("USE", "SWITCH", "DESC", "SHOW", "SELECT"))
        if not only_reads and not (only_lists and grants[0].startswith("LOAD")):
            ann.execute("SWITCH internal")
            assert is_denied(ann, sql) or "absent" in sql, sql


def test_listings_hide_what_a_user_may_not_see(root, ann):
    root.execute("CREATE DATABASE payroll")
    assert column(ann, "SHOW CATALOGS", 1) == ["internal"]
    assert column(ann, "SHOW DATABASES") == ["information_schema"]
    root.execute("GRANT SELECT_PRIV ON shop.v TO ann")
    assert column(ann, "SHOW DATABASES") == ["information_schema", "shop"]
    ann.execute("USE shop")
    for sql in ["SHOW TABLES", "SHOW TABLE STATUS"]:
        assert column(ann, sql) == ["v"]
    assert column(ann, "SHOW DATA") == ["Total"]
    assert rows(ann, "SELECT * FROM mv_infos('database' = 'shop')") == []
    for table in ["tables", "columns", "views"]:
        sql = f"SELECT table_name FROM information_schema.{table} WHERE table_schema = 'shop'"
        assert column(ann, sql) == ["v"]
    assert rows(ann, "SELECT * FROM information_schema.partitions") == []
    assert one(ann, "SELECT view_definition FROM information_schema.views") == ""
    assert one(ann, "SELECT grantee FROM information_schema.table_privileges") == "'ann'@'%'"
    assert rows(ann, "SELECT * FROM information_schema.user_privileges") == []

    root.execute("CREATE TABLE lake.default.hidden (n INT)")
    root.execute("GRANT SELECT_PRIV ON lake.default.l TO ann")
    assert column(ann, "SHOW CATALOGS", 1) == ["internal", "lake"]
    assert column(ann, "SHOW TABLES FROM lake.default") == ["l"]
    sql = "SELECT column_name FROM lake.information_schema.columns WHERE table_schema = 'default'"
    assert column(ann, sql) == ["n", "s"]


def test_a_view_reads_for_whoever_may_read_the_view(root, ann):
    root.execute("CREATE VIEW through AS SELECT n, k FROM lake.default.l, t")
    root.execute("GRANT SELECT_PRIV ON shop.through TO ann")
    assert rows(ann, "SELECT * FROM shop.through") == [(1, 1)]
    assert is_denied(ann, "SELECT * FROM shop.through, lake.default.l")
    assert is_denied(ann, "SELECT * FROM lake.default.l, shop.through")


def test_a_role_gives_its_privileges_until_it_is_dropped(root, ann):
    root.execute("GRANT READ_ONLY ON shop.* TO ROLE readers")
    root.execute("GRANT readers TO ann")
    assert one(ann, "SELECT v FROM shop.t") == 10
    root.execute("DROP ROLE readers")
    root.execute("CREATE ROLE readers")
    root.execute("GRANT READ_ONLY ON shop.* TO ROLE readers")
    assert is_denied(ann, "SELECT v FROM shop.t")


def test_managing_users_gains_no_privilege(root, ann):
    root.execute("GRANT GRANT_PRIV ON *.*.* TO ann")
    root.execute("GRANT 'admin' TO bob")
    for sql in [
        "GRANT SELECT_PRIV ON shop.t TO ann",
        "GRANT 'admin' TO ann",
        "ALTER USER ann DEFAULT ROLE 'admin'",
        "CREATE USER carl DEFAULT ROLE 'admin'",
        "CREATE USER root@'127.0.0.1'",
        "SET PASSWORD FOR bob = PASSWORD('mine')",
        "SET PASSWORD FOR root = PASSWORD('mine')",
    ]:
        assert is_denied(ann, sql), sql
    root.execute("GRANT 'admin' TO ann")
    assert is_denied(ann, "SET PASSWORD FOR root = PASSWORD('mine')")


def test_users_and_passwords_outlive_a_crash_and_are_stored_hashed(server, cursor, tmp_path):
    cursor.execute("CREATE USER ann IDENTIFIED BY 'first-secret'")
    cursor.execute("GRANT SELECT_PRIV ON shop.* TO ann")
    cursor.execute("SET PASSWORD = PASSWORD('root-secret')")
    with server.connect("ann", password="first-secret") as connection:
        connection.query("SET PASSWORD = PASSWORD('second-secret')")
    server.kill()
    server.start()
    for user, password in [("ann", "first-secret"), ("ann", ""), ("root", ""), ("eve", "")]:
        with pytest.raises(pymysql.OperationalError, match=f"Access denied for user '{user}'"):
            server.connect(user, password=password)
    server.connect("ann", password="second-secret", database="shop").close()
    server.connect(password="root-secret").close()
    stored = b"".join(file.read_bytes() for file in (tmp_path / "data/log").iterdir())
    assert b'"ann"' in stored and b"-secret" not in stored


def test_the_user_whose_host_says_most_is_the_one_that_logs_in(server, cursor):
    for host in ["%", "127.%", "10.%"]:
        cursor.execute("CREATE USER ann@%s IDENTIFIED BY %s", [host, host])
    with server.connect("ann", password="127.%") as connection:
        names = rows(connection.cursor(), "SELECT current_user(), user()")
    assert names == [("'ann'@'127.%'", "'ann'@'127.0.0.1'")]
    for password in ["%", "10.%"]:
        with pytest.raises(pymysql.OperationalError, match="Access denied"):
            server.connect("ann", password=password)


def test_a_dropped_users_session_ends(root, ann):
    root.execute("DROP USER ann")
    root.execute("CREATE USER ann DEFAULT ROLE 'admin'")
    with pytest.raises(pymysql.OperationalError) as raised:
        ann.execute("SELECT * FROM shop.t")
    assert raised.value.args[0] in (2006, 2013)


def test_the_process_list_shows_ones_own_sessions_and_no_secret(root, ann):
    own_id, root_id = one(ann, "SELECT connection_id()"), one(root, "SELECT connection_id()")
    assert column(ann, "SHOW PROCESSLIST", 1) == [own_id]
    assert is_denied(ann, f"KILL {root_id}")

    failures = []
    sql = "SELECT sleep(60) AS password, 'hunter2'"
    sleeper = threading.Thread(target=lambda: failures.append(refusal(ann, sql)))
    sleeper.start()
    shown = f"SELECT info FROM information_schema.processlist WHERE id = {own_id}"
    while "sleep" not in (info := one(root, shown) or ""):
        assert sleeper.is_alive()
    assert info == "SELECT sleep(60) AS password, '*XXX'"
    root.execute(f"KILL QUERY {own_id}")
    sleeper.join()
    assert failures == ["Query execution was interrupted"]


def test_a_syntax_error_does_not_repeat_a_password(cursor):
    for sql in ["CREATE USER a IDENTIFIED BY hunter2", "SET PASSWORD = PASSWORD('a' hunter2)"]:
        assert "hunter2" not in refusal(cursor, sql)
