"""Stream Load as its clients send it: by `curl`, or a piece at a time."""

import base64
import http.client
import json
import subprocess
import time


class Web:
    def __init__(self, server):
        self.server = server

    def curl(self, path, *arguments, user="root:", data=None):
        url = path if "://" in path else f"http://{self.server.addresses['http']}{path}"
        command = ["curl", "-sS", "--noproxy", "*", "--location-trusted", *arguments, url]
        command += ["-u", user] if user else []
        return subprocess.run(
            command, input=data, stdout=subprocess.PIPE, check=True
        ).stdout.decode()

    def put(self, path, data=b"", user="root:", **headers):
        flags = [flag for name, value in headers.items() for flag in ("-H", f"{name}: {value}")]
        data = data.encode() if isinstance(data, str) else data
        return json.loads(self.curl(path, "-T", "-", *flags, user=user, data=data))

    def load(self, data, table="t", **headers):
        return self.put(f"/api/shop/{table}/_stream_load", data, **headers)

    def loaded(self, data, table="t", **headers):
        reply = self.load(data, table, **headers)
        assert reply["Status"] == "Success", reply["Message"]
        return reply

    def failure(self, data, table="t", **headers):
        reply = self.load(data, table, **headers)
        assert reply["Status"] == "Fail", reply
        return reply["Message"]

    def end(self, operation, **name):
        return self.put("/api/shop/_stream_load_2pc", txn_operation=operation, **name)

    def get(self, path, *arguments, **options):
        return json.loads(self.curl(path, *arguments, **options))

    def state(self, label):
        return self.get(f"/api/shop/get_load_state?label={label}")["data"]

    def await_state(self, label, wanted):
        deadline = time.monotonic() + 60
        while self.state(label) != wanted:
            assert time.monotonic() < deadline, f"{label} is not {wanted}"
            time.sleep(0.02)

    def begin(self, label, data, table="t", **headers):
        """Sends `data`, and leaves the request open."""
        connection = http.client.HTTPConnection(self.server.addresses["http"])
        connection.putrequest("PUT", f"/api/shop/{table}/_stream_load")
        login = {"Authorization": basic("root:")}
        for name, value in (
            headers | login | {"label": label, "Transfer-Encoding": "chunked"}
        ).items():
            connection.putheader(name, value)
        connection.endheaders(b"%x\r\n%s\r\n" % (len(data), data))
        return connection


def request(node, path, method="GET", body=None, **headers):
    """The status and the text of the reply."""
    connection = http.client.HTTPConnection(node.addresses["http"], timeout=120)
    connection.request(method, path, body, headers)
    with connection.getresponse() as reply:
        answer = reply.status, reply.read().decode()
    connection.close()
    return answer


def basic(login):
    return f"Basic {base64.b64encode(login.encode()).decode()}"


def finish(connection):
    connection.send(b"0\r\n\r\n")
    return json.load(connection.getresponse())


def counts(reply):
    kinds = ["LoadedRows", "FilteredRows", "UnselectedRows", "CoercedValues"]
    return [reply[f"Number{kind}"] for kind in kinds]
