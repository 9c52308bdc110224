//! `nerite sql` with scripts, and `nerite demo`. The prompt is tested in `tests/clients`.

use std::fs::{self, File};
use std::io::Read;
use std::process::{Command, Stdio};

use tempfile::TempDir;

use crate::support::{
    Process, Server, Spinner, assert_contains, create_function, create_table, finish, nerite,
    wait_until_gone,
};

/// Runs `test` on a server, then on a data folder. It gets a scratch folder, and a way to make
/// commands that run there.
fn both_ways(test: impl Fn(&TempDir, &dyn Fn() -> Command)) {
    let server = Server::start();
    for target in [["--connect", &server.address.to_string()], ["--data", "data"]] {
        let folder = TempDir::new().unwrap();
        test(&folder, &|| {
            let mut command = nerite();
            command.arg("sql").args(target).current_dir(&folder);
            command
        });
    }
}

#[test]
fn a_script_prints_tables_and_its_work_lasts() {
    both_ways(|folder, shell| {
        let script = format!(
            "\u{feff}-- Set-up; with a comment.\nCREATE DATABASE shop; USE shop;\n{};\n{};\n\
             INSERT INTO t VALUES (1, 'a;b'), (20, NULL)",
            create_table("t", "id INT, name STRING"),
            create_function(
                "twice(INT) RETURNS INT",
                "def run(n):\n    m = n; return m + n # it's"
            ),
        );
        fs::write(folder.path().join("setup.sql"), script).unwrap();
        let setup = finish(shell().arg("setup.sql"));
        assert_eq!((setup.code, setup.stderr.as_str()), (Some(0), ""));
        assert_contains(&setup.stdout, "OK, 2 rows (");

        let query = "SELECT twice(id) AS two, name FROM t ORDER BY id";
        let table = "\
+-----+------+
| two | name |
+-----+------+
|   2 | a;b  |
|  40 | NULL |
+-----+------+
2 rows (";
        assert_contains(&finish(shell().args(["-D", "shop", "-e", query])).stdout, table);
    });
}

#[test]
fn a_script_stops_at_its_first_error_and_names_the_line() {
    both_ways(|folder, shell| {
        let path = folder.path().join("bad.sql");
        fs::write(&path, "SELECT 'first';\n\n-- Next:\nSELECT\n  nope;\nSELECT 'third';").unwrap();
        let from_file = finish(shell().arg("bad.sql"));
        let from_input = finish(shell().stdin(File::open(&path).unwrap()));
        for (run, name) in [(from_file, "bad.sql"), (from_input, "stdin")] {
            assert_eq!(run.code, Some(1));
            assert_contains(&run.stderr, &format!("{name}:4: ERROR 1054 (42S22): "));
            assert!(run.stdout.contains("first") && !run.stdout.contains("third"));
        }

        let missing = finish(shell().args(["bad.sql", "absent.sql"]));
        assert_eq!((missing.code, missing.stdout.as_str()), (Some(1), ""));
        assert_contains(&missing.stderr, "cannot read absent.sql");

        assert_eq!(finish(shell().args(["-e", "SELECT 'unfinished"])).code, Some(1));
    });
}

#[test]
fn warnings_are_shown() {
    both_ways(|_, shell| {
        let run = finish(shell().args(["-e", "SET no_such_knob = 1"]));
        assert_eq!(run.code, Some(0));
        assert!(run.stderr.starts_with("Warning: "), "{}", run.stderr);
        assert_contains(&run.stderr, "no_such_knob");
    });
}

#[test]
fn ctrl_c_cancels_the_statement_and_ends_the_script() {
    both_ways(|folder, shell| {
        let spinner = Spinner::new(folder.path());
        let script = format!(
            "CREATE DATABASE shop; USE shop; {}; {}; CREATE DATABASE later",
            Spinner::create_function(),
            spinner.query()
        );
        let mut command = shell();
        command.args(["-e", &script]).stdout(Stdio::null()).stderr(Stdio::null());
        let mut running = Process(command.spawn().unwrap());
        let worker = spinner.wait_until_running();
        running.signal(libc::SIGINT);
        assert_eq!(running.wait().code(), Some(130));
        wait_until_gone(worker);
        assert_contains(&finish(shell().args(["-e", "USE later"])).stderr, "ERROR 1049");
    });
}

#[test]
fn closing_the_output_ends_an_endless_result() {
    both_ways(|_, shell| {
        let mut command = shell();
        command.args(["-e", "SELECT * FROM numbers('number'='9000000000000')"]);
        let mut running = Process(command.stdout(Stdio::piped()).spawn().unwrap());
        running.0.stdout.take().unwrap().read_exact(&mut [0; 100]).unwrap();
        assert_eq!(running.wait().code(), Some(1));
    });
}

#[test]
fn the_password_comes_from_a_variable() {
    let server = Server::start_with(|command| {
        command.env("NERITE_ROOT_PASSWORD", "s3cret");
    });
    let mut shell = nerite();
    shell.args(["sql", "--connect", &server.address.to_string(), "-e", "SELECT 1"]);
    assert_contains(&finish(&mut shell).stderr, "ERROR 1045");
    assert_eq!(finish(shell.env("NERITE_PASSWORD", "s3cret")).code, Some(0));
}

#[test]
fn the_demo_runs_its_tour_and_leaves_nothing() {
    let folder = TempDir::new().unwrap();
    let demo = finish(nerite().arg("demo").env("TMPDIR", folder.path()).current_dir(&folder));
    assert_eq!((demo.code, demo.stderr.as_str()), (Some(0), ""));
    assert_contains(&demo.stdout, "CREATE AGGREGATE FUNCTION");

    // What the tour's sample data and its aggregate come to for Quito.
    let minutes = (9..100_000u64).step_by(10).map(|n| 3 + n * 7919 % 97 % 83);
    let mean = (minutes.map(|minutes| (minutes as f64).ln()).sum::<f64>() / 10_000.0).exp();
    let rounded = (mean * 100.0).round() / 100.0;
    assert_contains(&demo.stdout, &format!("| Quito  | {rounded:>15} |"));
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
}

#[test]
fn bash_completes_commands_and_flags() {
    let script = finish(nerite().args(["completions", "bash"])).stdout;
    let ask = "COMP_WORDS=(nerite serve --dr); COMP_CWORD=2; _nerite nerite --dr serve";
    let completed =
        finish(Command::new("bash").arg("-c").arg(format!("{script}{ask}; echo $COMPREPLY")));
    assert_eq!(completed.stdout, "--drain-seconds\n");
}
