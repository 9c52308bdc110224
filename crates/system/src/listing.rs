//! A small result that is complete before it is sent.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringViewArray};
use arrow::compute::{CastOptions, cast_with_options};
use nerite_types::{Column, Result, SqlType, arrow_schema};

/// One row, as each column's name and text.
pub(crate) type NamedCells = Vec<(&'static str, String)>;

#[derive(Debug, Clone)]
pub struct Listing {
    pub columns: Vec<Column>,
    pub batch: RecordBatch,
}

impl Listing {
    /// Text columns with these names. A cell is a `String`, or an `Option` of one for NULL.
    pub fn from_text<const WIDTH: usize, Cell: Into<Option<String>>>(
        names: [&str; WIDTH],
        rows: impl IntoIterator<Item = [Cell; WIDTH]>,
    ) -> Result<Self> {
        Self::from_typed_text(names.map(|name| (name, TEXT)), rows)
    }

    /// The same, with each cell parsed as its column's type.
    pub fn from_typed_text<const WIDTH: usize, Cell: Into<Option<String>>>(
        columns: [(&str, SqlType); WIDTH],
        rows: impl IntoIterator<Item = [Cell; WIDTH]>,
    ) -> Result<Self> {
        let columns = Vec::from(columns.map(|(name, ty)| Column::new(name, ty, true)));
        let rows: Vec<_> = rows.into_iter().map(|row| row.map(Into::into)).collect();
        Self::parsed(columns, |position, _| {
            rows.iter().map(|row| row[position].as_deref()).collect()
        })
    }

    /// `shape` names the columns, with blanks between. Each is text, unless `:int`, `:real`,
    /// `:time` or `:instant` follows its name. A cell that a row leaves out is NULL.
    pub(crate) fn from_named_cells(
        shape: &str,
        rows: impl IntoIterator<Item = NamedCells>,
    ) -> Result<Self> {
        let rows = Vec::from_iter(rows);
        Self::parsed(shaped_columns(shape), |_, name| {
            let cells = rows.iter().map(|row| row.iter().find(|(heading, _)| *heading == name));
            cells.map(|cell| cell.map(|(_, text)| text)).collect()
        })
    }

    pub(crate) fn empty(shape: &str) -> Result<Self> {
        Self::from_named_cells(shape, [])
    }

    pub(crate) fn new(columns: Vec<Column>, arrays: Vec<ArrayRef>) -> Result<Self> {
        let batch = RecordBatch::try_new(arrow_schema(&columns), arrays)?;
        Ok(Self { columns, batch })
    }

    /// `texts` is given each column's position and name.
    fn parsed(
        columns: Vec<Column>,
        texts: impl Fn(usize, &str) -> StringViewArray,
    ) -> Result<Self> {
        let strict = CastOptions { safe: false, ..CastOptions::default() };
        let arrays = columns.iter().enumerate().map(|(position, column)| {
            let text: ArrayRef = Arc::new(texts(position, &column.name));
            cast_with_options(&text, &column.ty.to_arrow(), &strict)
        });
        let arrays = arrays.collect::<Result<_, _>>()?;
        Self::new(columns, arrays)
    }
}

pub(crate) fn shaped_columns(shape: &str) -> Vec<Column> {
    let column = |word: &str| match word.split_once(':') {
        Some((name, "int")) => Column::new(name, SqlType::BigInt, true),
        Some((name, "real")) => Column::new(name, SqlType::Double, true),
        Some((name, "instant")) => Column::new(name, SqlType::DateTime { precision: 6 }, true),
        Some((name, _)) => Column::new(name, SqlType::DateTime { precision: 0 }, true),
        None => Column::new(word, TEXT, true),
    };
    shape.split_whitespace().map(column).collect()
}

pub(crate) const TEXT: SqlType = SqlType::Varchar { length: SqlType::VARCHAR_LENGTH_MAX };
