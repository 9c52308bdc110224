//! A coordinator with workers, which shares out every query.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use tempfile::TempDir;

use crate::support::{Process, Server, nerite};

/// The data is in a folder, or under a new prefix of `bucket`. All log to the server's file.
pub fn start_cluster(
    worker_count: usize,
    bucket: Option<String>,
    configure: impl FnOnce(&mut Command),
) -> (Server, Vec<Process>) {
    let folder = TempDir::new().unwrap();
    let prefix: u64 = rand::random();
    let data = bucket.map_or(folder.path().join("data"), |it| format!("{it}/{prefix}").into());
    let scratch = folder.path().join("scratch");
    let node = |role| {
        let mut command = nerite();
        command.args([role, "--cluster-port", "0", "--data"]).arg(&data);
        command.arg("--scratch").arg(&scratch).env("NERITE_CLUSTER_SECRET", "only-for-these-tests");
        command
    };
    let mut command = node("serve");
    configure(command.args(["--mysql-port", "0", "--http-port", "0", "--flight-port", "0"]));
    let server = Server::launch(command, folder);
    let mut client = server.connect();
    client.run("SET GLOBAL distributed_rows_min = 0");
    let coordinator = &client.try_run("SHOW BACKENDS").unwrap().rows.unwrap()[0];
    let address = format!("{}:{}", coordinator[1], coordinator[2]);
    let start = |_| {
        let log = File::options().append(true).open(server.path("server.log")).unwrap();
        let mut command = node("worker");
        command.args(["--join", &address]).current_dir(server.folder.path());
        Process(command.stdout(Stdio::piped()).stderr(log).spawn().unwrap())
    };
    let mut workers: Vec<_> = (0..worker_count).map(start).collect();
    for worker in &mut workers {
        let mut line = String::new();
        BufReader::new(worker.0.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        assert!(line.starts_with("ready"), "a worker did not start: {}", server.log());
    }
    (server, workers)
}
