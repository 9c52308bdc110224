//! The arguments of one call of a kernel, and the loops that turn a function of one row's values
//! into a function of arrays. Each loop is compiled for its closure; constants are not expanded.

use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, StringViewBuilder, UInt32Array};
use arrow::buffer::NullBuffer;
use arrow::compute::take;
use arrow::datatypes::DataType;
use datafusion::logical_expr::ColumnarValue;
use nerite_types::{Error, ErrorKind, Result};

use super::{Input, Output, check_memory};

pub(crate) const TEXT_VALUE_BYTES_MAX: usize = 64 << 20;
const TEXT_BATCH_BYTES_MAX: usize = 1 << 30;

pub(crate) struct Batch {
    /// Each has `rows` values, or one value that stands for every row.
    arguments: Vec<ArrayRef>,
    pub rows: usize,
    pub result: DataType,
}

/// Reads one argument by row.
pub(crate) struct Argument<'a, T: Input<'a>> {
    values: T::Values,
    /// Zero for a constant, so that every row reads its one value without a branch.
    row_mask: usize,
}

impl<'a, T: Input<'a>> Argument<'a, T> {
    #[inline]
    pub fn get(&self, row: usize) -> T {
        T::get(self.values, row & self.row_mask)
    }
}

impl Batch {
    pub fn new(arguments: Vec<ColumnarValue>, rows: usize, result: DataType) -> Result<Self> {
        let arguments = arguments.into_iter().map(|argument| argument.into_array(1));
        Ok(Self { arguments: arguments.collect::<Result<_, _>>()?, rows, result })
    }

    /// The same arguments, for a step on the way to the result.
    pub fn with_result(&self, result: DataType) -> Self {
        Self { arguments: self.arguments.clone(), rows: self.rows, result }
    }

    pub fn of_array(array: &ArrayRef, result: DataType) -> Self {
        Self { arguments: vec![Arc::clone(array)], rows: array.len(), result }
    }

    /// The arguments as they came, with one value for a constant: see [`Batch::row_in`].
    pub fn compact(&self) -> &[ArrayRef] {
        &self.arguments
    }

    pub fn argument_compact(&self, position: usize) -> Result<&ArrayRef> {
        self.arguments.get(position).ok_or_else(|| Error::internal("an argument is missing"))
    }

    /// Where a row's value is in a compact argument.
    pub fn row_in(compact: &dyn Array, row: usize) -> usize {
        if compact.len() == 1 { 0 } else { row }
    }

    /// An argument with a value for every row.
    pub fn array(&self, position: usize) -> Result<ArrayRef> {
        let array = self.argument_compact(position)?;
        if array.len() == self.rows {
            return Ok(Arc::clone(array));
        }
        if array.data_type().is_nested() {
            check_memory(array.to_data().get_slice_memory_size()?.saturating_mul(self.rows))?;
        }
        Ok(take(array, &UInt32Array::from_value(0, self.rows), None)?)
    }

    pub fn arrays(&self) -> Result<Vec<ArrayRef>> {
        (0..self.arguments.len()).map(|position| self.array(position)).collect()
    }

    pub fn argument<'a, T: Input<'a>>(&'a self, position: usize) -> Result<Argument<'a, T>> {
        let array = self.argument_compact(position)?;
        let values = T::values(array).ok_or_else(|| {
            Error::internal(format_args!("a function cannot read {}", array.data_type()))
        })?;
        Ok(Argument { values, row_mask: if array.len() == 1 { 0 } else { usize::MAX } })
    }

    /// For arguments that all have one type.
    pub fn all<'a, T: Input<'a>>(&'a self) -> Result<Vec<Argument<'a, T>>> {
        (0..self.arguments.len()).map(|position| self.argument(position)).collect()
    }

    /// The rows in which any argument is NULL.
    pub fn nulls(&self) -> Option<NullBuffer> {
        let mut union = None;
        for array in &self.arguments {
            match array.logical_nulls().filter(|nulls| nulls.null_count() > 0) {
                Some(nulls) if nulls.len() != self.rows => {
                    return Some(NullBuffer::new_null(self.rows));
                }
                nulls => union = NullBuffer::union(union.as_ref(), nulls.as_ref()),
            }
        }
        union
    }

    /// Computes the rows in which no argument is NULL; the others are NULL.
    #[inline]
    pub fn each<R: Output>(&self, mut compute: impl FnMut(usize) -> R) -> Result<ArrayRef> {
        let mut builder = R::builder(self.rows);
        let nulls = self.nulls();
        for row in 0..self.rows {
            if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
                R::push_null(&mut builder);
            } else {
                compute(row).push_to(&mut builder)?;
            }
        }
        R::finish(builder, &self.result)
    }

    pub fn map1<'a, A: Input<'a>, R: Output>(
        &'a self,
        mut compute: impl FnMut(A) -> R,
    ) -> Result<ArrayRef> {
        let first = self.argument(0)?;
        self.each(|row| compute(first.get(row)))
    }

    pub fn map2<'a, A: Input<'a>, B: Input<'a>, R: Output>(
        &'a self,
        mut compute: impl FnMut(A, B) -> R,
    ) -> Result<ArrayRef> {
        let (first, second) = (self.argument(0)?, self.argument(1)?);
        self.each(|row| compute(first.get(row), second.get(row)))
    }

    pub fn map3<'a, A: Input<'a>, B: Input<'a>, C: Input<'a>, R: Output>(
        &'a self,
        mut compute: impl FnMut(A, B, C) -> R,
    ) -> Result<ArrayRef> {
        let (first, second, third) = (self.argument(0)?, self.argument(1)?, self.argument(2)?);
        self.each(|row| compute(first.get(row), second.get(row), third.get(row)))
    }

    /// Like [`Batch::each`], for text that is put together from pieces.
    pub fn write_each(
        &self,
        write: impl FnMut(usize, &mut TextOut) -> Result<()>,
    ) -> Result<ArrayRef> {
        self.write_except(self.nulls(), write)
    }

    /// Like [`Batch::write_each`], where the caller says which rows are NULL.
    pub fn write_except(
        &self,
        nulls: Option<NullBuffer>,
        mut write: impl FnMut(usize, &mut TextOut) -> Result<()>,
    ) -> Result<ArrayRef> {
        let mut builder = StringViewBuilder::with_capacity(self.rows);
        let mut out = TextOut { text: String::new(), is_null: false, batch_bytes: 0 };
        for row in 0..self.rows {
            out.text.clear();
            out.is_null = nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
            if !out.is_null {
                write(row, &mut out)?;
            }
            builder.append_option((!out.is_null).then_some(&out.text));
            out.batch_bytes += out.text.len();
        }
        Ok(Arc::new(builder.finish()))
    }
}

/// One row's text, which refuses to grow past the limits.
pub(crate) struct TextOut {
    text: String,
    is_null: bool,
    batch_bytes: usize,
}

impl TextOut {
    pub fn push(&mut self, piece: &str) -> Result<()> {
        self.check_room(piece.len())?;
        self.text.push_str(piece);
        Ok(())
    }

    pub fn push_repeated(&mut self, piece: &str, count: usize) -> Result<()> {
        self.check_room(piece.len().saturating_mul(count))?;
        self.push(&piece.repeat(count))
    }

    /// Serves `write!`.
    pub fn write_fmt(&mut self, piece: fmt::Arguments) -> Result<()> {
        fmt::write(&mut self.text, piece).map_err(Error::internal)?;
        self.check_room(0)
    }

    /// Makes this row NULL.
    pub fn null(&mut self) -> Result<()> {
        self.is_null = true;
        Ok(())
    }

    fn check_room(&self, more_bytes: usize) -> Result<()> {
        let bytes = self.text.len().saturating_add(more_bytes);
        if bytes <= TEXT_VALUE_BYTES_MAX && self.batch_bytes + bytes <= TEXT_BATCH_BYTES_MAX {
            return check_memory(self.batch_bytes + bytes);
        }
        let (value_mib, batch_mib) = (TEXT_VALUE_BYTES_MAX >> 20, TEXT_BATCH_BYTES_MAX >> 20);
        let message = format!(
            "a function's text result is over the limit of {value_mib} MiB for one value or \
             {batch_mib} MiB for one batch of rows"
        );
        Err(Error::new(ErrorKind::Limit, message))
    }
}
