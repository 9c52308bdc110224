//! `nerite load`: loads local files into a table, which it creates if need be.
//!
//! Every file is surveyed before any is sent, so one that is ambiguous stops the command with nothing
//! loaded. Each is then one commit.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use indicatif::{ProgressBar, ProgressStyle};
use nerite_ingest::BadRow;
use nerite_ingest::ordinary::{
    DateOrder, DecimalMark, FileFormat, Hints, Survey, Watcher, merged_columns,
};
use nerite_types::text::{name_quoted, string_quoted};
use nerite_types::{Column, Error};
use parking_lot::Mutex;

use crate::failure::Failure;
use crate::shell::{Shell, Target};

const SHOWN_ROWS_MAX: usize = 20;
const BAR_STEPS: u64 = 1000;
const SKIPPING_HINT: &str =
    "nothing of this file was loaded, and --skip-bad-rows loads its other rows";

const TEXT_HEADING: &str = "Text, where it cannot be worked out";
const FORMATS: &[(&str, FileFormat)] = &[
    ("csv", FileFormat::Csv),
    ("json", FileFormat::Json),
    ("parquet", FileFormat::Parquet),
    ("orc", FileFormat::Orc),
    ("arrow", FileFormat::Arrow),
];
const MARKS: &[(&str, DecimalMark)] =
    &[("point", DecimalMark::Point), ("comma", DecimalMark::Comma)];
const ORDERS: &[(&str, DateOrder)] =
    &[("dmy", DateOrder::DayFirst), ("mdy", DateOrder::MonthFirst), ("ymd", DateOrder::YearFirst)];

#[derive(Args)]
pub struct LoadArguments {
    #[command(flatten)]
    target: Target,
    /// Load the good rows of a file that has bad ones, instead of none
    #[arg(long)]
    skip_bad_rows: bool,
    /// Leave out a file's columns that the table lacks
    #[arg(long)]
    ignore_extra_columns: bool,
    /// The files' format [default: worked out]
    #[arg(long, value_parser = one_of(FORMATS))]
    format: Option<FileFormat>,
    /// Such as utf-8, windows-1252 or shift_jis
    #[arg(long, value_name = "NAME", help_heading = TEXT_HEADING)]
    encoding: Option<String>,
    /// What comes between fields; \t is a tab
    #[arg(long, value_name = "TEXT", value_parser = separator, help_heading = TEXT_HEADING)]
    separator: Option<String>,
    /// The first row below any titles names the columns
    #[arg(long, conflicts_with = "no_header", help_heading = TEXT_HEADING)]
    header: bool,
    /// The first row is data, and the fields are in the table's order
    #[arg(long, help_heading = TEXT_HEADING)]
    no_header: bool,
    /// Lines to skip at the top of each file
    #[arg(long, value_name = "COUNT", help_heading = TEXT_HEADING)]
    skip_lines: Option<u64>,
    /// What comes before a number's fraction
    #[arg(long, value_name = "MARK", value_parser = one_of(MARKS), help_heading = TEXT_HEADING)]
    decimal: Option<DecimalMark>,
    /// How to read a date such as 03/04/2026
    #[arg(long, value_name = "ORDER", value_parser = one_of(ORDERS), help_heading = TEXT_HEADING)]
    date_order: Option<DateOrder>,
    /// The table. It and its database are created if they are missing
    #[arg(value_name = "DB.TABLE", value_parser = table_name)]
    table: (String, String),
    /// CSV, JSON, Parquet, ORC or Arrow; text may be compressed
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
}

fn one_of<T: Copy + Send + Sync + 'static>(
    choices: &'static [(&'static str, T)],
) -> impl TypedValueParser<Value = T> {
    let chosen = |name: String| {
        choices.iter().find(|(own, _)| *own == name).map(|found| found.1).ok_or("no such choice")
    };
    PossibleValuesParser::new(choices.iter().map(|(name, _)| *name)).try_map(chosen)
}

fn separator(text: &str) -> Result<String, &'static str> {
    let is_valid = !text.is_empty() && !text.contains(['"', '\n', '\r']);
    is_valid
        .then(|| text.replace("\\t", "\t"))
        .ok_or("it must be some text with no quote or line break")
}

fn table_name(text: &str) -> Result<(String, String), &'static str> {
    let names =
        text.split_once('.').filter(|(database, table)| !database.is_empty() && !table.is_empty());
    names
        .map(|(database, table)| (database.to_owned(), table.to_owned()))
        .ok_or("write it as DATABASE.TABLE")
}

pub fn run(arguments: LoadArguments) -> Result<(), Failure> {
    let LoadArguments { target, skip_bad_rows, table: (database, table), files, .. } = arguments;
    let hints = Hints {
        format: arguments.format,
        encoding: arguments.encoding,
        separator: arguments.separator,
        has_header: (arguments.header || arguments.no_header).then_some(arguments.header),
        skip_lines: arguments.skip_lines,
        decimal_mark: arguments.decimal,
        date_order: arguments.date_order,
        ignores_extra_columns: arguments.ignore_extra_columns,
    };
    let mut shell = target.open(None, None)?;
    let name = format!("{}.{}", name_quoted(&database), name_quoted(&table));
    let existing = columns_of(&mut shell, &database, &table)?;
    let survey = |path: &PathBuf| {
        let _bar = bar(format!("{}: looking", path.display()));
        Survey::of(path, &hints, existing.as_deref()).map_err(Failure::fatal)
    };
    let surveys = files.iter().map(survey).collect::<Result<Vec<_>, _>>()?;
    if existing.is_none() {
        create(&mut shell, &database, &name, &merged_columns(&surveys))?;
    }
    for (path, survey) in files.iter().zip(surveys) {
        let file = path.display().to_string();
        let is_given =
            |column: &&Column| survey.columns.iter().any(|given| given.name == column.name);
        let missing = existing
            .iter()
            .flatten()
            .filter(|column| !is_given(column) && !survey.columns.is_empty());
        let missing = missing
            .map(|column| format!("it has no column `{}`, which takes its default", column.name));
        for note in survey.notes.iter().cloned().chain(missing) {
            writeln!(io::stderr(), "{file}: {note}")?;
        }
        send(&mut shell, &name, file, survey, skip_bad_rows)?;
    }
    Ok(())
}

/// Those that take values. `None` if there is no such table.
fn columns_of(
    shell: &mut Shell,
    database: &str,
    table: &str,
) -> Result<Option<Vec<Column>>, Failure> {
    let rows = shell.records(&format!(
        "SELECT column_name AS name, column_type AS type FROM internal.information_schema.columns \
         WHERE table_schema = {} AND table_name = {} AND coalesce(generation_expression, '') = '' \
         ORDER BY ordinal_position",
        string_quoted(database),
        string_quoted(table)
    ))?;
    let columns = rows.iter().map(|row| {
        // This is how MySQL's tools are told of a BOOLEAN.
        let ty = if row["type"] == "tinyint(1)" { "boolean" } else { &row["type"] };
        Ok(Column::new(&row["name"], nerite_syntax::parse_type(ty)?, true))
    });
    let columns = columns.collect::<Result<Vec<_>, Error>>().map_err(Failure::fatal)?;
    Ok(Some(columns).filter(|columns| !columns.is_empty()))
}

fn create(
    shell: &mut Shell,
    database: &str,
    name: &str,
    columns: &[Column],
) -> Result<(), Failure> {
    if columns.is_empty() {
        return Err(Failure::Fatal(format!(
            "the files are empty, so the columns of {name} are unknown"
        )));
    }
    let lines = Vec::from_iter(
        columns.iter().map(|column| format!("    {} {}", name_quoted(&column.name), column.ty)),
    );
    let mut statements = vec![format!("CREATE TABLE {name} (\n{}\n)", lines.join(",\n"))];
    if !shell.first_column("SHOW DATABASES")?.iter().any(|other| other == database) {
        statements.insert(0, format!("CREATE DATABASE {}", name_quoted(database)));
    }
    for statement in statements {
        writeln!(io::stdout(), "{statement};")?;
        shell.first_column(&statement)?;
    }
    Ok(())
}

/// The rows that were found to be bad before they were sent.
#[derive(Default)]
struct Rejected {
    count: u64,
    shown: Vec<String>,
    failure: Option<Error>,
}

struct Sending {
    bar: ProgressBar,
    skips_bad_rows: bool,
    rejected: Arc<Mutex<Rejected>>,
}

impl Watcher for Sending {
    fn sent(&mut self, share: f64) {
        self.bar.set_position((share * BAR_STEPS as f64) as u64);
    }

    fn rejected(&mut self, row: BadRow) -> Result<(), Error> {
        if !self.skips_bad_rows {
            return Err(Error::invalid(row.to_string()).with_hint(SKIPPING_HINT));
        }
        let mut rejected = self.rejected.lock();
        rejected.count += 1;
        if rejected.shown.len() < SHOWN_ROWS_MAX {
            rejected.shown.push(format!("rejected {row}"));
        }
        Ok(())
    }
}

fn send(
    shell: &mut Shell,
    table: &str,
    file: String,
    survey: Survey,
    skips_bad_rows: bool,
) -> Result<(), Failure> {
    if survey.columns.is_empty() {
        return Ok(writeln!(io::stdout(), "{file}: it has no rows")?);
    }
    let (started, rejected) = (Instant::now(), Arc::new(Mutex::new(Rejected::default())));
    let ratio = if skips_bad_rows { "1" } else { "0" };
    let options = survey
        .options
        .iter()
        .copied()
        .chain([("strict_mode", "true"), ("max_filter_ratio", ratio)]);
    let options = Vec::from_iter(
        options.map(|(key, value)| format!("{} = {}", string_quoted(key), string_quoted(value))),
    );
    let columns = Vec::from_iter(survey.columns.iter().map(|column| name_quoted(&column.name)));
    let sql = format!(
        "LOAD DATA LOCAL INFILE {} INTO TABLE {table} ({}) PROPERTIES ({})",
        string_quoted(&file),
        columns.join(", "),
        options.join(", ")
    );
    let bar = bar(file.clone());
    let mut sending = Sending { bar: bar.clone(), skips_bad_rows, rejected: Arc::clone(&rejected) };
    let outcome = shell.load(
        &sql,
        Box::new(move |out| {
            survey.send(out, &mut sending).map_err(|error| {
                io::Error::other(sending.rejected.lock().failure.insert(error).clone())
            })
        }),
    );
    bar.finish_and_clear();
    let Rejected { count, shown, failure } = std::mem::take(&mut *rejected.lock());
    let (loaded, skipped) = match (outcome, failure) {
        (Err(Failure::Interrupted), _) => return Err(Failure::Interrupted),
        (Err(Failure::Statement { message, .. }), _)
            if message.starts_with("too many filtered rows") =>
        {
            let first =
                message.split_once("the first is at ").map_or(message.as_str(), |(_, first)| first);
            return Err(Failure::Fatal(format!("{file}: {first}; {SKIPPING_HINT}")));
        }
        (_, Some(error)) => return Err(Failure::Fatal(format!("{file}: {error}"))),
        (outcome, None) => outcome?,
    };
    for warning in shown.into_iter().chain(shell.warnings()?).take(SHOWN_ROWS_MAX) {
        writeln!(io::stderr(), "{file}: {warning}")?;
    }
    let (rejected, seconds) = (count + skipped, started.elapsed().as_secs_f64());
    Ok(writeln!(io::stdout(), "{file}: {loaded} loaded, {rejected} rejected ({seconds:.1} s)")?)
}

/// It is drawn only on a terminal.
fn bar(message: String) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {percent}%")
        .unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = ProgressBar::new(BAR_STEPS)
        .with_style(style)
        .with_message(message)
        .with_finish(indicatif::ProgressFinish::AndClear);
    bar.tick();
    bar
}
