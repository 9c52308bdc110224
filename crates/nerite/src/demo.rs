//! `nerite demo`: runs the tour in `demo.sql` on a temporary database, showing each statement.

use std::io::{self, Write};

use nerite_engine::EngineConfig;
use nerite_syntax::split_statements;

use crate::failure::Failure;
use crate::shell::{Embedded, Shell};

const TOUR: &str = include_str!("demo.sql");

pub fn run() -> Result<(), Failure> {
    let folder = tempfile::Builder::new().prefix("nerite-demo-").tempdir()?;
    let mut shell = Shell::new(Embedded::open(folder.path(), EngineConfig::default(), None)?)?;
    let mut shown_until = 0;
    for statement in split_statements(TOUR).complete {
        // From the end of the last statement, so that the comments between are shown too.
        let shown = TOUR[shown_until..statement.end].trim_matches([';', '\n']);
        writeln!(io::stdout(), "{shown};")?;
        shown_until = statement.end;
        shell.execute(&TOUR[statement])?;
        writeln!(io::stdout())?;
    }
    let mut out = io::stdout();
    writeln!(
        out,
        "Next: `nerite sql --data DIR` opens a shell, and `nerite serve` starts a server."
    )?;
    if cfg!(debug_assertions) {
        writeln!(out, "This debug build is many times slower; real work needs --release.")?;
    }
    Ok(())
}
