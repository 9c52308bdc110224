//! A run of a source's rows, parsed, with the place of each in case it turns out to be bad.

use std::fmt::{self, Display};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use nerite_types::{Column, Error, Result, arrow_schema};

use crate::blocks::Block;
use crate::source::SourceFile;

const SHOWN_BYTES_MAX: usize = 500;

/// Parsing that is still to be done, on any thread.
pub type Chunk = Box<dyn FnOnce() -> Result<Parsed> + Send>;

/// Taking the next one may block.
pub(crate) type Chunks = Box<dyn Iterator<Item = Result<Chunk>> + Send>;

/// What a format makes of its sources before it reads their rows.
#[derive(Debug, Default)]
pub(crate) struct Layout {
    pub columns: Vec<Column>,
    pub pieces: Vec<Arc<dyn Piece>>,
}

/// Rows of one source that can be read apart from its others.
pub(crate) trait Piece: fmt::Debug + Send + Sync {
    fn source(&self) -> &SourceFile;

    fn read(self: Arc<Self>, request: Arc<Request>) -> Result<Chunks>;
}

/// What a reader wants of each piece.
#[derive(Debug)]
pub(crate) struct Request {
    /// The wanted columns with their positions in the layout, in the order wanted.
    pub columns: Vec<(usize, Column)>,
    pub batch_rows: usize,
    pub schema: SchemaRef,
}

pub struct Parsed {
    pub batch: RecordBatch,
    pub(crate) places: Places,
}

pub(crate) enum Places {
    Text {
        block: Block,
        /// For each row of the batch.
        rows: Vec<Range<usize>>,
        rejected: Vec<(Range<usize>, Error)>,
    },
    /// How many of the source's rows come before.
    After(u64),
}

#[derive(Debug, Clone)]
pub struct BadRow {
    /// Such as `line 7`.
    pub place: String,
    pub error: Error,
    /// The start of the row as it was written, if it was text.
    pub text: String,
}

impl Request {
    pub fn new(columns: Vec<(usize, Column)>, batch_rows: usize) -> Arc<Self> {
        let schema = arrow_schema(&Vec::from_iter(columns.iter().map(|wanted| wanted.1.clone())));
        Arc::new(Self { columns, batch_rows, schema })
    }

    /// `count(*)` wants no columns, so the number of rows is given apart.
    pub fn batch(&self, arrays: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok(RecordBatch::try_new_with_options(Arc::clone(&self.schema), arrays, &options)?)
    }
}

impl Parsed {
    /// The rows that could not be parsed, and so are not in the batch.
    pub fn rejected_count(&self) -> usize {
        match &self.places {
            Places::Text { rejected, .. } => rejected.len(),
            Places::After(_) => 0,
        }
    }

    /// The first few, in the source's order, of the rejected rows and of these rows of the batch.
    pub fn bad_rows(&self, found: Vec<(usize, Error)>, count_max: usize) -> Vec<BadRow> {
        let mut all = Vec::from_iter(found.iter().map(|(row, error)| (self.range(*row), error)));
        if let Places::Text { rejected, .. } = &self.places {
            all.extend(
                rejected.iter().take(count_max).map(|(range, error)| (range.clone(), error)),
            );
        }
        all.sort_by_key(|(range, _)| range.start);
        let first = all.into_iter().take(count_max);
        first.map(|(range, error)| self.places.describe(range, error.clone())).collect()
    }

    pub fn bad_row(&self, row: usize, error: Error) -> BadRow {
        self.places.describe(self.range(row), error)
    }

    fn range(&self, row: usize) -> Range<usize> {
        match &self.places {
            Places::Text { rows, .. } => rows[row].clone(),
            Places::After(_) => row..row,
        }
    }
}

impl Places {
    pub(crate) fn describe(&self, range: Range<usize>, error: Error) -> BadRow {
        let (place, text) = match self {
            Self::Text { block, .. } => {
                let shown = &block.bytes[range.start..range.end.min(range.start + SHOWN_BYTES_MAX)];
                (format!("line {}", block.line_at(range.start)), String::from_utf8_lossy(shown))
            }
            Self::After(before) => (format!("row {}", before + range.start as u64 + 1), "".into()),
        };
        BadRow { place, error, text: text.into_owned() }
    }
}

impl BadRow {
    pub(crate) fn failure(&self, source: &SourceFile) -> Error {
        Error::new(self.error.kind(), format!("cannot read {source} at {self}"))
    }
}

impl Display for BadRow {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}: {}", self.place, self.error)
    }
}
