//! The settings of `nerite serve`.

use std::fs;

use mysql::Conn;
use tempfile::TempDir;

use crate::support::{
    Client, Server, assert_contains, create_function, finish, nerite, serve_command,
};

#[test]
fn a_flag_beats_a_variable_which_beats_the_file() {
    let candidates = ["nerite-data", "conf/from-file", "from-variable", "from-flag"];
    for (sources, expected) in candidates.into_iter().enumerate() {
        let folder = TempDir::new().unwrap();
        fs::create_dir(folder.path().join("conf")).unwrap();
        let data = if sources >= 1 { "data = 'from-file'" } else { "" };
        let config = format!("mysql_port = 0\nflight_port = 0\nmemory_limit = '1GiB'\n{data}");
        fs::write(folder.path().join("conf/nerite.toml"), config).unwrap();
        let mut command = nerite();
        command.args(["serve", "--config", "conf/nerite.toml"]);
        if sources >= 2 {
            command.env("NERITE_DATA", "from-variable");
        }
        if sources >= 3 {
            command.args(["--data", "from-flag"]);
        }
        let server = Server::launch(command, folder);
        let made: Vec<_> =
            candidates.into_iter().filter(|name| server.path(name).exists()).collect();
        assert_eq!(made, [expected]);
        assert!(server.address.ip().is_loopback());
    }
}

#[test]
fn a_bad_setting_is_named_and_nothing_is_made() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("typo.toml"), "mysql_prot = 1").unwrap();
    fs::write(folder.path().join("bucket.toml"), "data = 'gs://bucket/db'").unwrap();
    for (flag, value, reason) in [
        ("--bind", "0.0.0.0", "NERITE_ROOT_PASSWORD"),
        ("--data", "gs://bucket/db", "gs:// is not supported"),
        ("--tls-cert", "absent.pem", "--tls-key"),
        ("--memory-limit", "lots", "8GiB"),
        ("--config", "typo.toml", "unknown field `mysql_prot`"),
        ("--config", "bucket.toml", "gs:// is not supported"),
        ("--config", "absent.toml", "absent.toml"),
    ] {
        let refused =
            finish(nerite().args(["serve", "--mysql-port", "0", flag, value]).current_dir(&folder));
        assert_ne!(refused.code, Some(0));
        assert_contains(&refused.stderr, reason);
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
}

#[test]
fn a_port_in_use_is_named() {
    let server = Server::start();
    let port = server.address.port().to_string();
    let second =
        finish(nerite().args(["serve", "--mysql-port", &port]).current_dir(&server.folder));
    assert_eq!(second.code, Some(1));
    assert_contains(&second.stderr, &format!("cannot listen on {}", server.address));
}

#[test]
fn only_a_debug_build_says_that_real_work_needs_release() {
    assert_eq!(Server::start().log().contains("--release"), cfg!(debug_assertions));
}

#[test]
fn python_does_not_inherit_the_root_password() {
    let folder = TempDir::new().unwrap();
    let mut command = serve_command(folder.path());
    command.env("NERITE_ROOT_PASSWORD", "s3cret");
    let server = Server::launch(command, folder);
    let mut client = Client(Conn::new(server.options().pass(Some("s3cret"))).unwrap());
    client.run("CREATE DATABASE shop; USE shop");
    let source = "import os\ndef run():\n    return os.environ.get('NERITE_ROOT_PASSWORD')";
    client.run(&create_function("inherited() RETURNS STRING", source));
    assert_eq!(client.run("SELECT inherited()"), ["NULL"]);
}
