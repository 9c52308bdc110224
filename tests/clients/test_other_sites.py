"""What a page of another site could make a browser send, on every HTTP route."""

import json

import pytest
from loading import basic, request
from support import rows

ROUTES = [
    ("GET", "/"),
    ("GET", "/console"),
    ("GET", "/console/main.js"),
    ("POST", "/console/login"),
    ("POST", "/console/run"),
    ("GET", "/health"),
    ("GET", "/ready"),
    ("GET", "/metrics"),
    ("GET", "/api/health"),
    ("GET", "/api/backends"),
    ("GET", "/api/_load_error_log?file=x"),
    ("GET", "/api/shop/get_load_state?label=x"),
    ("GET", "/api/shop/t/_schema"),
    ("POST", "/api/shop/t/_query_plan"),
    ("POST", "/api/query/default_cluster/shop"),
    ("PUT", "/api/shop/t/_stream_load"),
    ("PUT", "/api/shop/_stream_load_2pc"),
    ("PUT", "/api/_http_stream"),
    ("OPTIONS", "/api/query/default_cluster/shop"),
]


def create_table(server, name, login="root:", **headers):
    body = json.dumps({"stmt": f"CREATE TABLE {name} (k INT)"})
    path = "/api/query/default_cluster/shop"
    return request(server, path, "POST", body, Authorization=basic(login), **headers)


def test_every_route_refuses_another_origin_and_a_rebound_name(server, cursor):
    own, port = server.addresses["http"], server.addresses["http"].split(":")[1]
    origins = ["http://a.example", "null", "http://127.0.0.1:1", f"http://{own}.a.example", own]
    names = [f"a.example:{port}", "localhost.a.example", "127.0.0.1.a.example", "notlocalhost", ""]
    suspects = [{"Origin": origin} for origin in origins] + [{"Host": name} for name in names]
    suspects.append({"Host": f"a.example:{port}", "Origin": f"http://a.example:{port}"})
    for headers in suspects:
        for method, path in ROUTES:
            status, text = request(server, path, method, Authorization=basic("root:"), **headers)
            assert (status, text[:13]) == (403, "Access denied"), (path, headers)
        create_table(server, "t", **headers)
    assert rows(cursor, "SHOW TABLES") == []


@pytest.mark.parametrize("serve_flags", [["--http-hosts", "db.example, other.example"]])
def test_the_names_of_this_server_pass(server, cursor):
    hosts = [server.addresses["http"], "localhost:1", "a.localhost", "[::1]:80", "Other.Example"]
    for number, host in enumerate(hosts):
        create_table(server, f"t{number}", Host=host, Origin=f"https://{host}")
    assert len(rows(cursor, "SHOW TABLES")) == len(hosts)


def test_any_name_passes_with_a_password_and_none_without(server, cursor):
    cursor.execute("SET PASSWORD = PASSWORD('pw')")
    cursor.execute("CREATE USER ann DEFAULT ROLE 'admin'")
    assert request(server, "/ready", Host="db.example")[0] == 200
    assert create_table(server, "a", "root:pw", Host="db.example")[0] == 200
    status, text = create_table(server, "b", "ann:", Host="db.example")
    assert status == 401 and "--http-hosts" in text
    assert create_table(server, "c", "ann:")[0] == 200
    assert rows(cursor, "SHOW TABLES") == [("a",), ("c",)]
