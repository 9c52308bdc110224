//! What the shell needs from wherever its statements run.

use std::collections::HashMap;
use std::io;

use crate::failure::Failure;

/// Asks the running statement to stop, from another thread.
pub type Cancel = Box<dyn Fn() + Send>;

/// Opens another session on the same database, from another thread.
pub type Reopen = Box<dyn FnOnce() -> Result<Box<dyn Backend>, Failure> + Send>;

/// Writes the file of a LOAD DATA, on another thread or this one.
pub type SendFile = Box<dyn FnOnce(&mut dyn io::Write) -> io::Result<()> + Send>;

pub enum Outcome {
    /// They have been given to the sink.
    Rows,
    Done {
        affected_rows: u64,
    },
}

pub struct Heading {
    pub name: String,
    pub is_numeric: bool,
    pub is_json: bool,
}

/// Where a result goes. NULL is `None`.
pub trait RowSink {
    fn start(&mut self, headings: &mut dyn Iterator<Item = Heading>);

    fn push(&mut self, values: &mut dyn Iterator<Item = Option<String>>) -> io::Result<()>;
}

pub struct FirstColumn(pub Vec<String>);

impl RowSink for FirstColumn {
    fn start(&mut self, _: &mut dyn Iterator<Item = Heading>) {}

    fn push(&mut self, values: &mut dyn Iterator<Item = Option<String>>) -> io::Result<()> {
        self.0.extend(values.next().flatten());
        Ok(())
    }
}

/// Keeps a whole result, with each value under its column's name.
#[derive(Default)]
pub struct Records {
    names: Vec<String>,
    pub rows: Vec<HashMap<String, String>>,
}

impl RowSink for Records {
    fn start(&mut self, headings: &mut dyn Iterator<Item = Heading>) {
        self.names = headings.map(|heading| heading.name).collect();
    }

    fn push(&mut self, values: &mut dyn Iterator<Item = Option<String>>) -> io::Result<()> {
        let values = values.map(Option::unwrap_or_default);
        self.rows.push(self.names.iter().cloned().zip(values).collect());
        Ok(())
    }
}

pub trait Backend {
    /// `sql` is one statement.
    fn execute(&mut self, sql: &str, sink: &mut dyn RowSink) -> Result<Outcome, Failure>;

    /// `sql` is LOAD DATA. Gives the number of rows loaded, and the line that sums it up. If `send`
    /// fails, nothing is loaded.
    fn load(&mut self, sql: &str, send: SendFile) -> Result<(u64, String), Failure>;

    /// Those of the last statement.
    fn warnings(&mut self) -> Result<Vec<String>, Failure>;

    fn canceller(&self) -> Cancel;

    fn reopener(&self) -> Reopen;
}
