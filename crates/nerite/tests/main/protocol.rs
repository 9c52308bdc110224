//! The MySQL protocol, well and badly spoken.

use std::io::{self, Write};
use std::net::Shutdown;
use std::time::Duration;
use std::{fs, thread};

use mysql::Conn;
use mysql::consts::{CapabilityFlags, Command};
use mysql::prelude::Queryable;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::raw_client::{RawClient, login_request};
use crate::support::{
    Server, assert_contains, create_function, eventually, path_literal, server_error,
};

const PLAIN: CapabilityFlags = CapabilityFlags::empty();

#[test]
fn only_the_right_password_logs_in() {
    let server = Server::start_with(|command| {
        command.env("NERITE_ROOT_PASSWORD", "pässword");
    });
    Conn::new(server.options().pass(Some("pässword"))).unwrap();
    for (user, password) in [("root", "password"), ("root", ""), ("ann", "pässword")] {
        let error = server_error(Conn::new(server.options().user(Some(user)).pass(Some(password))));
        assert_eq!((error.code, error.state.as_str()), (1045, "28000"));
        assert_contains(&error.message, &format!("Access denied for user '{user}'"));
    }
}

#[test]
fn a_client_that_opens_with_another_plugin_is_switched() {
    let server = Server::start();
    let mut client = RawClient::greeted(&server);
    client.send(1, &login_request(PLAIN, "sha256_password"));
    assert!(client.packet().starts_with(b"\xfemysql_native_password\0"));
    client.send(3, b"");
    client.expect_ok();
}

#[test]
fn a_bad_login_gets_its_reason_and_is_closed() {
    let server = Server::start();
    let tls = login_request(CapabilityFlags::CLIENT_SSL, "");
    let whole = login_request(PLAIN, "");
    for (sequence, payload, code, reason) in [
        (1, &tls[..32], 1235, "TLS"),
        (1, &whole[..20], 1835, "login request"),
        (1, &[0; 65_537][..], 1153, "65536 bytes"),
        (7, &whole[..], 1835, "out of order"),
    ] {
        let mut client = RawClient::greeted(&server);
        client.send(sequence, payload);
        assert_contains(&client.expect_error(code), reason);
        client.expect_close();
    }
}

#[test]
fn a_client_that_never_logs_in_is_closed() {
    let server = Server::start();
    let mut client = RawClient::greeted(&server);
    assert_contains(&client.expect_error(1105), "10 seconds");
    client.expect_close();
}

#[test]
fn a_result_ends_in_the_way_the_client_asked_for() {
    let server = Server::start();
    let replies = |capabilities, count| {
        let mut client = RawClient::logged_in(&server, capabilities);
        client.query("SELECT 7, NULL");
        assert_eq!(client.packet(), [2]);
        (0..2 + count).map(|_| client.packet()).skip(2).collect::<Vec<_>>()
    };
    let row = &b"\x017\xfb"[..];
    let eof = &[0xFE, 0, 0, 2, 0][..];
    assert_eq!(replies(PLAIN, 3), [eof, row, eof]);
    assert_eq!(replies(CapabilityFlags::CLIENT_DEPRECATE_EOF, 2), [row, &[0xFE, 0, 0, 2, 0, 0, 0]]);
}

#[test]
fn each_statement_gets_a_result_until_the_first_error() {
    let server = Server::start();
    let mut client = server.connect();
    let sql = "SELECT 1; CREATE DATABASE one; SELECT 2; SELEKT 3; CREATE DATABASE two";
    let mut result = client.0.query_iter(sql).unwrap();
    let mut replies = Vec::new();
    while let Some(mut set) = result.iter() {
        replies.push(match set.next() {
            None => "ok".to_owned(),
            Some(Ok(row)) => mysql::from_row(row),
            Some(error) => server_error(error).code.to_string(),
        });
    }
    drop(result);
    assert_eq!(replies, ["1", "ok", "2", "1064"]);
    client.run("USE one");
    assert_eq!(client.error("USE two").code, 1049);
    assert_eq!(client.run("SELECT 4; -- the end"), ["4"]);
}

#[test]
fn several_statements_run_only_for_a_client_that_asked() {
    let server = Server::start();
    let mut client = RawClient::logged_in(&server, PLAIN);
    let sql = "CREATE DATABASE one; CREATE DATABASE two;";
    client.query(sql);
    assert_contains(&client.expect_error(1064), "multi-statement");

    client.command(Command::COM_SET_OPTION, [0, 0]);
    assert_eq!(client.packet()[0], 0xFE);
    // Had the refused query run its first statement, `one` would exist by now.
    client.query(sql);
    client.expect_ok();
    client.expect_ok();
}

#[test]
fn a_comment_succeeds_and_an_empty_query_does_not() {
    let server = Server::start();
    let mut client = server.connect();
    for comment in ["-- note", "/* note */", ";"] {
        assert!(client.try_run(comment).unwrap().rows.is_none());
    }
    assert_eq!(client.error(" ").code, 1065);
}

#[test]
fn an_error_can_follow_rows_and_the_connection_goes_on() {
    let server = Server::start();
    let mut client = server.shop();
    let source = "def run(n):\n    if n == 499999:\n        raise ValueError('late')\n    return n";
    client.run(&create_function("late(BIGINT) RETURNS BIGINT", source));
    let result = client.0.query_iter("SELECT late(number) FROM numbers('number'='500000')");
    let mut rows: Vec<_> = result.unwrap().collect();
    assert_contains(&server_error(rows.pop().unwrap()).message, "ValueError: late");
    assert!(!rows.is_empty());
    assert_eq!(client.run("SELECT 1"), ["1"]);
}

#[test]
fn a_packet_of_several_frames_crosses_both_ways_up_to_the_limit() {
    let server = Server::start();
    let mut client = server.connect();
    // The query, then the row, fills one frame exactly; the last needs more than one.
    for length in [0xFF_FFFF - "\x03SELECT '' v".len(), 0xFF_FFFF - 4, 17 << 20] {
        let value = "x".repeat(length);
        assert!(client.run(&format!("SELECT '{value}' v")) == [value], "{length} bytes");
    }
    let error = client.error(&" ".repeat(64 << 20));
    assert_eq!(error.code, 1153);
    assert_eq!(client.run("SELECT 1"), ["1"]);
}

#[test]
fn a_bad_command_is_refused_and_the_connection_goes_on() {
    let server = Server::start();
    let mut client = RawClient::logged_in(&server, PLAIN);
    for (payload, code, reason) in [
        (&b""[..], 1835, "empty packet"),
        (b"\x7f", 1047, "unknown command 0x7f"),
        (b"\x03SELECT '\xff'", 1366, "UTF-8"),
        (b"\x03SELECT ?", 1235, "outside a prepared statement"),
        (b"\x17\x07\0\0\0\0\x01\0\0\0", 1243, "Unknown prepared statement"),
        (b"\x17\x07", 1835, "cut short"),
        (b"\x1b\x09", 1835, "COM_SET_OPTION"),
        (b"\x02nowhere", 1049, "nowhere"),
    ] {
        client.send(0, payload);
        assert_contains(&client.expect_error(code), reason);
    }
    client.command(Command::COM_STMT_CLOSE, [1, 0, 0, 0]);
    client.command(Command::COM_PING, "");
    client.expect_ok();
    client.command(Command::COM_QUIT, "");
    client.expect_close();
}

#[test]
fn the_statement_prepared_last_is_gone_after_a_failed_prepare_or_a_close() {
    let server = Server::start();
    let mut client = RawClient::logged_in(&server, PLAIN);
    let prepare = |client: &mut RawClient| {
        client.command(Command::COM_STMT_PREPARE, "SET autocommit = 1");
        client.expect_ok();
    };
    let run = |client: &mut RawClient, id: u32| {
        client
            .command(Command::COM_STMT_EXECUTE, [&id.to_le_bytes()[..], &[0, 1, 0, 0, 0]].concat());
    };
    for (sql, code) in [(&b"SELEKT 1"[..], 1064), (b"SELECT '\xff'", 1366)] {
        prepare(&mut client);
        run(&mut client, u32::MAX);
        client.expect_ok();
        client.command(Command::COM_STMT_PREPARE, sql);
        run(&mut client, u32::MAX);
        client.expect_error(code);
        client.expect_error(1243);
    }
    prepare(&mut client);
    client.command(Command::COM_STMT_CLOSE, u32::MAX.to_le_bytes());
    run(&mut client, 3);
    client.expect_error(1243);
}

#[test]
fn fields_statistics_and_reset_are_answered() {
    let server = Server::start();
    server.shop().run("CREATE VIEW `a``b` AS SELECT 1 AS amount");
    let mut client = RawClient::logged_in(&server, PLAIN);
    client.command(Command::COM_INIT_DB, "shop");
    client.expect_ok();
    client.command(Command::COM_FIELD_LIST, "a`b\0");
    assert_contains(&String::from_utf8_lossy(&client.packet()), "amount");
    assert_eq!(client.packet()[0], 0xFE);

    client.command(Command::COM_STATISTICS, "");
    assert!(client.packet().starts_with(b"Uptime: "));

    client.query("SET autocommit = 0");
    assert_eq!(client.packet(), [0, 0, 0, 0, 0, 0, 0]);
    client.command(Command::COM_RESET_CONNECTION, "");
    assert_eq!(client.packet(), [0, 0, 0, 2, 0, 0, 0]);
}

#[test]
fn random_packets_cause_no_panic() {
    let server = Server::start();
    let mut random = StdRng::seed_from_u64(9030);
    for round in 0..200 {
        let mut client = if round % 2 == 0 {
            RawClient::greeted(&server)
        } else {
            RawClient::logged_in(&server, PLAIN)
        };
        let mut payload = vec![random.random_range(0..32)];
        payload.extend((0..random.random_range(0..60)).map(|_| random.random_range(0..140u8)));
        if round % 3 == 0 {
            client.socket.get_mut().write_all(&payload).unwrap();
        } else {
            client.send(u8::from(round % 2 == 0), &payload);
        }
        // The server may have closed first.
        let _ = client.socket.get_ref().shutdown(Shutdown::Write);
        let _ = io::copy(&mut client.socket, &mut io::sink());
    }
    assert_eq!(server.connect().run("SELECT 1"), ["1"]);
    assert!(!server.log().contains("panicked"), "{}", server.log());
}

#[test]
fn a_query_waits_for_a_client_that_stops_reading() {
    let server = Server::start();
    let source = "\
def run(n, path):
    if n % 1000 == 0:
        with open(path, 'a') as file:
            file.write('.')
    return 'x' * 200";
    server.shop().run(&create_function("tally(BIGINT, STRING) RETURNS STRING", source));
    let tally = server.path("tally");
    let rows_made = || fs::metadata(&tally).map_or(0, |file| file.len() * 1000);

    let mut client = RawClient::logged_in(&server, PLAIN);
    let path = path_literal(&tally);
    client.query(&format!("SELECT shop.tally(number, {path}) FROM numbers('number'='1000000000')"));
    assert_eq!(client.packet(), [1]);
    let stopped_at = eventually("the query stops", || {
        let before = rows_made();
        thread::sleep(Duration::from_secs(1));
        assert!(before < 5_000_000, "the query runs on with no reader");
        (rows_made() == before).then_some(before)
    });
    for _ in 0..stopped_at + 2000 {
        client.packet();
    }
    assert!(rows_made() > stopped_at);
}
