//! `nerite sql`: runs statements one at a time, on a server or on an engine in this process.
//!
//! Results go to standard output, warnings and errors to standard error. Timings go with tables, and
//! are left out of the formats that programs read.

mod backend;
mod embedded;
mod interrupt;
mod lines;
mod progress;
mod prompt;
mod remote;
mod script;
mod table;

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::PathBuf;
use std::time::Instant;

use clap::Args;
use nerite_engine::EngineConfig;
use nerite_syntax::ast::{Statement, TransferStatement};
use nerite_syntax::{Dialect, Script};
use nerite_types::Error;

use self::backend::{Backend, FirstColumn, Outcome, Records, RowSink, SendFile};
pub use self::embedded::Embedded;
use self::interrupt::Interrupts;
use self::lines::{Lines, OutputFormat};
use self::progress::ProgressLine;
use self::remote::Remote;
use self::script::ScriptText;
use self::table::Table;
use crate::failure::Failure;
use crate::settings::{ByteSize, Folder};

#[derive(Args)]
pub struct SqlArguments {
    #[command(flatten)]
    target: Target,
    /// With --data: memory for queries and caches, such as 8GiB
    #[arg(long, value_name = "SIZE", requires = "data")]
    memory_limit: Option<ByteSize>,
    /// With --data: the folder that local() may read, and OUTFILE may write in
    #[arg(long, value_name = "DIR", requires = "data")]
    file_root: Option<Folder>,
    /// How results are printed
    #[arg(long, value_enum, default_value = "table")]
    format: OutputFormat,
    /// Run these statements
    #[arg(long, short, value_name = "SQL", conflicts_with = "files", allow_hyphen_values = true)]
    execute: Option<String>,
    /// Run these scripts in order. With none, statements come from standard input
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
}

impl SqlArguments {
    /// All are read first, so that a misspelt name runs nothing.
    fn scripts(&self) -> Result<Vec<ScriptText>, Failure> {
        match &self.execute {
            Some(sql) => Ok(vec![ScriptText::given(sql)]),
            None if self.files.is_empty() && !io::stdin().is_terminal() => {
                Ok(vec![ScriptText::standard_input()?])
            }
            None => self.files.iter().map(|path| ScriptText::file(path)).collect(),
        }
    }
}

// Where statements run. A doc comment here would become the help of each command that has it.
#[derive(Args)]
pub struct Target {
    /// Open this data folder in this process, with no server
    #[arg(long, value_name = "DIR", conflicts_with_all = ["connect", "user"])]
    data: Option<Folder>,
    /// The server
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:9030")]
    connect: String,
    /// The user on the server
    #[arg(long, short, default_value = "root")]
    user: String,
    /// The user's password. Prefer the variable: others on this machine can see a flag
    #[arg(long, short, env = "NERITE_PASSWORD", hide_env_values = true)]
    password: Option<String>,
    /// The database to use
    #[arg(long, short = 'D')]
    database: Option<String>,
}

impl Target {
    /// The settings apply only to a data folder.
    pub fn open(
        self,
        memory_limit: Option<ByteSize>,
        file_root: Option<Folder>,
    ) -> Result<Shell, Failure> {
        let Some(data) = self.data else {
            return Shell::new(Remote::connect(
                &self.connect,
                self.user,
                self.password,
                self.database,
            )?);
        };
        let config = EngineConfig {
            memory_limit_bytes: memory_limit.map(|size| size.0),
            file_root: file_root.map(|root| root.0),
            ..EngineConfig::default()
        };
        Shell::new(Embedded::open(&data.0, config, self.database)?)
    }
}

pub fn run(arguments: SqlArguments) -> Result<(), Failure> {
    let scripts = arguments.scripts()?;
    let mut shell = arguments.target.open(arguments.memory_limit, arguments.file_root)?;
    shell.format = arguments.format;
    if scripts.is_empty() {
        return prompt::run(&mut shell);
    }
    scripts.iter().try_for_each(|script| script.run(&mut shell))
}

pub struct Shell {
    backend: Box<dyn Backend>,
    interrupts: Interrupts,
    format: OutputFormat,
}

impl Shell {
    pub fn new(backend: impl Backend + 'static) -> Result<Self, Failure> {
        let interrupts = Interrupts::watch(backend.canceller())?;
        Ok(Self { backend: Box::new(backend), interrupts, format: OutputFormat::Table })
    }

    /// Runs one statement, and prints its result, its time and its warnings.
    pub fn execute(&mut self, sql: &str) -> Result<(), Failure> {
        if let Some(Ok(Statement::Transfer(statement))) =
            Script::new(sql, Dialect::default()).next()
            && let TransferStatement::LoadData(load) = *statement
        {
            return self.load_data(sql, &load.file);
        }
        let (started, mut out) = (Instant::now(), BufWriter::new(io::stdout()));
        if self.format != OutputFormat::Table {
            let mut lines = Lines::new(&mut out, self.format);
            self.fill(sql, &mut lines)?;
            lines.finish()?;
            out.flush()?;
            return self.print_warnings();
        }
        let mut table = Table::new(&mut out);
        let outcome = self.fill(sql, &mut table);
        let seconds = started.elapsed().as_secs_f64();
        // Rows that came before an error are shown too.
        let row_count = table.finish();
        let summary = match outcome? {
            Outcome::Rows => rows(row_count?),
            Outcome::Done { affected_rows: 0 } => "OK".to_owned(),
            Outcome::Done { affected_rows } => format!("OK, {}", rows(affected_rows)),
        };
        writeln!(out, "{summary} ({seconds:.3} s)")?;
        out.flush()?;
        self.print_warnings()
    }

    /// Runs one statement, and prints nothing.
    pub fn first_column(&mut self, sql: &str) -> Result<Vec<String>, Failure> {
        let mut column = FirstColumn(Vec::new());
        self.interrupts.guard(|| self.backend.execute(sql, &mut column))?;
        Ok(column.0)
    }

    /// Runs one statement, and gives its rows.
    pub fn records(&mut self, sql: &str) -> Result<Vec<HashMap<String, String>>, Failure> {
        let mut records = Records::default();
        self.fill(sql, &mut records).map(|_| records.rows)
    }

    /// Runs LOAD DATA, and gives the numbers of rows loaded and skipped.
    pub fn load(&mut self, sql: &str, send: SendFile) -> Result<(u64, u64), Failure> {
        let (loaded, summary) = self.interrupts.guard(|| self.backend.load(sql, send))?;
        let skipped = summary.split_whitespace().skip_while(|word| *word != "Skipped:").nth(1);
        Ok((loaded, skipped.and_then(|count| count.parse().ok()).unwrap_or(0)))
    }

    fn load_data(&mut self, sql: &str, path: &str) -> Result<(), Failure> {
        let unreadable =
            |cause| Failure::of_statement(Error::invalid(format!("cannot read {path}: {cause}")));
        let (started, mut file) = (Instant::now(), File::open(path).map_err(unreadable)?);
        let (loaded, _) =
            self.load(sql, Box::new(move |out| io::copy(&mut file, out).map(drop)))?;
        if self.format == OutputFormat::Table {
            writeln!(
                io::stdout(),
                "OK, {} ({:.3} s)",
                rows(loaded),
                started.elapsed().as_secs_f64()
            )?;
        }
        self.print_warnings()
    }

    fn fill(&mut self, sql: &str, sink: &mut dyn RowSink) -> Result<Outcome, Failure> {
        let _progress = ProgressLine::start(sql, self.backend.as_ref());
        self.interrupts.guard(|| self.backend.execute(sql, sink))
    }

    /// Those of the last statement.
    pub fn warnings(&mut self) -> Result<Vec<String>, Failure> {
        self.backend.warnings()
    }

    pub fn print_warnings(&mut self) -> Result<(), Failure> {
        for warning in self.warnings()? {
            writeln!(io::stderr(), "Warning: {warning}")?;
        }
        Ok(())
    }
}

fn rows(count: u64) -> String {
    if count == 1 { "1 row".to_owned() } else { format!("{count} rows") }
}
