//! Statements that are stopped from outside, and workers that die.

use std::thread;

use mysql::consts::CapabilityFlags;

use crate::raw_client::RawClient;
use crate::support::{
    Client, Server, Spinner, assert_contains, create_function, eventually, path_literal,
    wait_until_gone,
};

fn server_with_spinner() -> (Server, Client, Spinner) {
    let server = Server::start_with(|command| _ = command.args(["--drain-seconds", "0"]));
    let mut client = server.shop();
    client.run(&Spinner::create_function());
    let spinner = Spinner::new(server.folder.path());
    (server, client, spinner)
}

/// Starts the query on a connection that the test need not wait on.
fn spin(server: &Server, spinner: &Spinner) -> (RawClient, i32) {
    let mut client = RawClient::logged_in(server, CapabilityFlags::empty());
    client.query("USE shop");
    client.expect_ok();
    client.query(&spinner.query());
    (client, spinner.wait_until_running())
}

#[test]
fn closing_the_socket_cancels_the_statement() {
    let (server, _, spinner) = server_with_spinner();
    let (client, worker) = spin(&server, &spinner);
    drop(client);
    wait_until_gone(worker);
}

#[test]
fn a_stuck_worker_does_not_outlive_a_killed_server() {
    let (server, _, spinner) = server_with_spinner();
    let (_client, worker) = spin(&server, &spinner);
    server.process.signal(libc::SIGKILL);
    wait_until_gone(worker);
}

#[test]
fn a_signal_stops_a_busy_server_cleanly() {
    for signal in [libc::SIGTERM, libc::SIGINT] {
        let (mut server, _idle, spinner) = server_with_spinner();
        let (_client, worker) = spin(&server, &spinner);
        server.process.signal(signal);
        assert!(server.process.wait().success(), "{}", server.log());
        wait_until_gone(worker);
    }
}

#[test]
fn kill_query_stops_python_and_keeps_the_connection() {
    let (server, mut client, spinner) = server_with_spinner();
    let kill = format!("KILL QUERY {}", client.0.connection_id());
    thread::scope(|scope| {
        let running = scope.spawn(|| client.error(&spinner.query()));
        let worker = spinner.wait_until_running();
        server.connect().run(&kill);
        assert_eq!(running.join().unwrap().code, 1317);
        wait_until_gone(worker);
    });
    assert_eq!(client.run("SELECT 1"), ["1"]);
}

#[test]
fn kill_query_stops_plain_sql() {
    let server = Server::start();
    let (mut client, mut killer) = (server.connect(), server.connect());
    let kill = format!("KILL QUERY {}", client.0.connection_id());
    for sql in
        ["SELECT sleep(100000)", "SELECT max(number % 7) FROM numbers('number'='9000000000000')"]
    {
        thread::scope(|scope| {
            let running = scope.spawn(|| client.error(sql));
            eventually("the statement ends", || {
                killer.run(&kill);
                running.is_finished().then_some(())
            });
            assert_eq!(running.join().unwrap().code, 1317);
        });
    }
}

#[test]
fn kill_closes_a_connection() {
    let server = Server::start();
    let (mut victim, mut killer) = (server.connect(), server.connect());
    killer.run(&format!("KILL {}", victim.0.connection_id()));
    eventually("the connection is closed", || victim.0.ping().err());
    assert_eq!(killer.error("KILL 999999").code, 1094);
}

#[test]
fn a_worker_that_dies_fails_only_its_query() {
    let server = Server::start();
    let mut client = server.shop();
    let source = "\
import os, time
def run(n, folder):
    if n == 1:
        os._exit(3)
    if n == 2:
        open(folder + '/waiting', 'w').close()
        while not os.path.exists(folder + '/go'):
            time.sleep(0.01)
    return n";
    client.run(&create_function("fragile(INT, STRING) RETURNS INT", source));
    let folder = path_literal(server.folder.path());
    let call = |n: i32| format!("SELECT fragile({n}, {folder})");
    thread::scope(|scope| {
        let bystander = scope.spawn(|| server.shop().run(&call(2)));
        eventually("the other query runs", || server.path("waiting").exists().then_some(()));
        assert_contains(&client.error(&call(1)).message, "fragile");
        std::fs::write(server.path("go"), "").unwrap();
        assert_eq!(bystander.join().unwrap(), ["2"]);
    });
    assert_eq!(client.run(&call(3)), ["3"]);
}
