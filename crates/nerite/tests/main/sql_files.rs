//! Runs every `tests/sql/**/*.slt` over the wire, each on a new server with a new database.
//!
//! Files are found at run time. `SLT_FILTER=python/` runs those whose path holds that text.
//!
//! `$TEMP` stands for a folder of the file's own, in its SQL and in its results. `local()` reads
//! `tests/data`, except that in `tests/sql/lance` and `tests/sql/backup` the root is that folder.
//!
//! With `SLT_WORKERS=3`, every query is shared out among that many workers, on a folder or under
//! `SLT_BUCKET=s3://..`. Rows may then come in any order unless the query says ORDER BY, and
//! `skipif cluster` marks what holds only of one node.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;

use mysql::Conn;
use parking_lot::Mutex;
use sqllogictest::{
    DB, DBOutput, DefaultColumnType, Normalizer, Record, Runner, default_validator,
};

use crate::cluster::start_cluster;
use crate::support::{Client, Server};

const DATABASE: &str = "slt";
const TEMP: &str = "$TEMP";

/// The driver's text for a server's error wraps it in the name of its variant.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ErrorText(String);

impl From<mysql::Error> for ErrorText {
    fn from(error: mysql::Error) -> Self {
        match error {
            mysql::Error::MySqlError(error) => Self(error.to_string()),
            // A pattern must not be able to match a crash.
            error => panic!("lost the server: {error}"),
        }
    }
}

struct Connection {
    client: Client,
    temp: String,
}

impl DB for Connection {
    type Error = ErrorText;
    type ColumnType = DefaultColumnType;

    fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, ErrorText> {
        let answer = self.client.try_run(&sql.replace(TEMP, &self.temp))?;
        let Some(mut rows) = answer.rows else {
            return Ok(DBOutput::StatementComplete(answer.affected_rows));
        };
        for value in rows.iter_mut().flatten() {
            *value = if value.is_empty() {
                "(empty)".to_owned()
            } else {
                value.replace(&self.temp, TEMP)
            };
        }
        let types = vec![DefaultColumnType::Any; rows.first().map_or(0, Vec::len)];
        Ok(DBOutput::Rows { types, rows })
    }
}

fn tests_folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests").canonicalize().unwrap()
}

/// Goes on after a record fails, and describes each one that does.
fn failures_of(file: &Path) -> Vec<String> {
    let records = match sqllogictest::parse_file(file) {
        Ok(records) => records,
        Err(error) => return vec![error.to_string()],
    };
    let temp = tempfile::tempdir().unwrap();
    let writes_files =
        ["sql/lance", "sql/backup"].iter().any(|name| file.starts_with(tests_folder().join(name)));
    let file_root = if writes_files { temp.path().to_owned() } else { tests_folder().join("data") };
    let worker_count = std::env::var("SLT_WORKERS").map_or(0, |count| count.parse().unwrap());
    let configure = |command: &mut Command| _ = command.arg("--file-root").arg(&file_root);
    let (server, _workers) = match worker_count {
        0 => (Server::start_with(configure), Vec::new()),
        _ => start_cluster(worker_count, std::env::var("SLT_BUCKET").ok(), configure),
    };
    server.connect().run(&format!("CREATE DATABASE {DATABASE}"));
    let mut runner = Runner::new(|| async {
        let client = Client(Conn::new(server.options().db_name(Some(DATABASE)))?);
        Ok(Connection { client, temp: temp.path().display().to_string() })
    });
    let mut failures = Vec::new();
    for record in records.into_iter().take_while(|record| !matches!(record, Record::Halt { .. })) {
        let shown = record.to_string();
        if worker_count > 0 {
            runner.add_label("cluster");
            let is_ordered = shown.to_uppercase().contains("ORDER BY");
            runner.with_validator(if is_ordered { default_validator } else { in_any_order });
        }
        match catch_unwind(AssertUnwindSafe(|| runner.run(record))) {
            Ok(Ok(_)) => {}
            Ok(Err(error)) => failures.push(error.display(false).to_string()),
            Err(_) => {
                failures.push(format!("{}: gave up at\n{shown}\n{}", file.display(), server.log()));
                return failures;
            }
        }
    }
    for trouble in ["panicked", "was run again"].iter().filter(|it| server.log().contains(*it)) {
        failures.push(format!("{}: something {trouble}\n{}", file.display(), server.log()));
    }
    failures
}

fn in_any_order(normalize: Normalizer, actual: &[Vec<String>], expected: &[String]) -> bool {
    let actual = actual.iter().map(|row| row.iter().map(normalize).collect::<Vec<_>>().join(" "));
    let (mut actual, mut expected): (Vec<_>, Vec<_>) =
        (actual.collect(), expected.iter().map(normalize).collect());
    actual.sort();
    expected.sort();
    actual == expected
}

#[test]
fn every_record_of_every_file_passes() {
    let filter = std::env::var("SLT_FILTER").unwrap_or_default();
    let root = tests_folder().join("sql");
    let pattern = format!("{}/**/*.slt", glob::Pattern::escape(root.to_str().unwrap()));
    let files: Vec<PathBuf> = (glob::glob(&pattern).unwrap().map(Result::unwrap))
        .filter(|file| file.to_string_lossy().contains(&filter))
        .collect();
    assert!(!files.is_empty(), "no file under {} matches `{filter}`", root.display());

    let waiting = Mutex::new(files.iter());
    let failed = Mutex::new(Vec::new());
    let next_file = || waiting.lock().next();
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                while let Some(file) = next_file() {
                    let failures = failures_of(file);
                    if !failures.is_empty() {
                        eprintln!("{}", failures.join("\n"));
                        failed.lock().push(format!(
                            "{}: {} failed",
                            file.display(),
                            failures.len()
                        ));
                    }
                }
            });
        }
    });
    let failed = failed.into_inner();
    assert!(failed.is_empty(), "of {} files:\n{}", files.len(), failed.join("\n"));
}

#[test]
fn the_runner_reports_each_failing_record_and_keeps_connections_apart() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let records = [
        "query I\nSELECT 1\n----\n2",
        "statement error ERROR 1146\nSELECT 1",
        "query TT\nSELECT '', NULL\n----\n(empty) NULL",
        "connection other\nstatement ok\nCREATE DATABASE elsewhere; USE elsewhere",
        "query T\nSELECT database()\n----\nslt",
        "connection other\nquery T\nSELECT database()\n----\nelsewhere",
        "statement error ^ERROR 1146 \\(42S02\\): \nSELECT 1; SELECT * FROM absent",
    ];
    std::fs::write(&file, records.join("\n\n")).unwrap();
    let failures = failures_of(file.path());
    assert_eq!(failures.len(), 2, "{failures:#?}");
}
