//! Splits text at a separator, and joins it with one.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListBuilder, StringViewBuilder};
use arrow::buffer::NullBuffer;
use nerite_types::SqlType::{self, Int};
use nerite_types::{Error, ErrorKind, Result};

use super::Parameter::{Integer, Text};
use super::string::to_count;
use super::{Call, Scalar};
use crate::Typed;
use crate::coerce::implicit;
use crate::kernel::{Batch, Kernel, check_memory};
use crate::registry::MANY;

const STRING: SqlType = SqlType::String;
const BATCH_BYTES_MAX: usize = 1 << 30;
/// What an element takes besides its text.
const VIEW_BYTES: usize = 16;

pub(super) static FUNCTIONS: &[Scalar] = &[
    Scalar::new("concat_ws", &[], 2..=MANY, concat_ws),
    Scalar::new("split_part", &[], 3..=3, |call| {
        call.taking(&[Text, Text, Integer])?
            .nullable()
            .returns(STRING, |batch| batch.map3(split_part))
    }),
    Scalar::new("substring_index", &[], 3..=3, |call| {
        call.taking(&[Text, Text, Integer])?.returns(STRING, |batch| batch.map3(substring_index))
    }),
    Scalar::new("find_in_set", &[], 2..=2, |call| {
        call.taking(&[Text])?.returns(Int, |batch| {
            batch.map2(|wanted: &str, set: &str| {
                let index = set.split(',').position(|item| item == wanted && !set.is_empty());
                index.map_or(0, |index| index as i32 + 1)
            })
        })
    }),
    Scalar::new("split_by_string", &["split"], 2..=2, |call| {
        call.taking(&[Text])?.returns(texts_type(), |batch| {
            let (texts, separators) = (batch.argument::<&str>(0)?, batch.argument::<&str>(1)?);
            each_list(batch, |row, out| match (texts.get(row), separators.get(row)) {
                ("", _) => Ok(()),
                (text, "") => out.extend(text.split_inclusive(|_| true)),
                (text, separator) => out.extend(text.split(separator)),
            })
        })
    }),
];

fn split_part<'a>(text: &'a str, delimiter: &str, position: i64) -> Option<&'a str> {
    let index = usize::try_from(position.unsigned_abs()).ok()?.checked_sub(1)?;
    if delimiter.is_empty() {
        Some("")
    } else if !text.contains(delimiter) {
        None
    } else if position > 0 {
        text.split(delimiter).nth(index)
    } else {
        text.rsplit(delimiter).nth(index)
    }
}

fn substring_index<'a>(text: &'a str, delimiter: &str, count: i64) -> &'a str {
    let index = to_count(count.saturating_abs() - 1);
    if count == 0 || delimiter.is_empty() {
        ""
    } else if count > 0 {
        text.match_indices(delimiter).nth(index).map_or(text, |(at, _)| &text[..at])
    } else {
        text.rmatch_indices(delimiter)
            .nth(index)
            .map_or(text, |(at, _)| &text[at + delimiter.len()..])
    }
}

/// Skips NULL values, and spreads arrays. Only a NULL separator makes it NULL.
fn concat_ws(call: Call) -> Result<Typed> {
    let arguments =
        call.arguments.into_iter().enumerate().map(|(position, value)| match value.ty {
            SqlType::Array(_) if position > 0 => implicit(value, &texts_type()),
            _ => implicit(value, &STRING),
        });
    Kernel::new(call.name, arguments.collect::<Result<_>>()?).returns(STRING, |batch| {
        let nulls: Option<NullBuffer> = batch.array(0)?.logical_nulls();
        let separators = batch.argument(0)?;
        batch.write_except(nulls, |row, out| {
            let mut separator = "";
            for values in batch.compact().iter().skip(1) {
                for piece in pieces_in(values, Batch::row_in(values, row)) {
                    out.push(std::mem::replace(&mut separator, separators.get(row)))?;
                    out.push(piece)?;
                }
            }
            Ok(())
        })
    })
}

/// The text in one row of an array of text, or of an array of lists of text.
fn pieces_in(values: &dyn Array, row: usize) -> impl Iterator<Item = &str> {
    let (texts, span) = match values.as_list_opt::<i32>() {
        Some(lists) => {
            let offsets = lists.value_offsets();
            (lists.values().as_string_view(), offsets[row] as usize..offsets[row + 1] as usize)
        }
        None => (values.as_string_view(), row..row + 1),
    };
    let is_valid = values.is_valid(row);
    span.filter(move |at| is_valid && texts.is_valid(*at)).map(|at| texts.value(at))
}

pub(super) fn texts_type() -> SqlType {
    SqlType::Array(Box::new(STRING))
}

/// One row's array, which refuses to grow past the limit.
pub(super) struct ListOut {
    lists: ListBuilder<StringViewBuilder>,
    batch_bytes: usize,
}

impl ListOut {
    pub fn extend<'a>(&mut self, pieces: impl Iterator<Item = &'a str>) -> Result<()> {
        for piece in pieces {
            self.batch_bytes += VIEW_BYTES + piece.len();
            if self.batch_bytes > BATCH_BYTES_MAX {
                let message =
                    "the pieces of text are over the limit of 1 GiB for one batch of rows";
                return Err(Error::new(ErrorKind::Limit, message));
            }
            check_memory(self.batch_bytes)?;
            self.lists.values().append_value(piece);
        }
        Ok(())
    }
}

/// Like [`Batch::write_each`], for a result of [`texts_type`].
pub(super) fn each_list(
    batch: &Batch,
    mut write: impl FnMut(usize, &mut ListOut) -> Result<()>,
) -> Result<ArrayRef> {
    let lists = ListBuilder::with_capacity(StringViewBuilder::new(), batch.rows);
    let (mut out, nulls) = (ListOut { lists, batch_bytes: 0 }, batch.nulls());
    for row in 0..batch.rows {
        let is_valid = nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        if is_valid {
            write(row, &mut out)?;
        }
        out.lists.append(is_valid);
    }
    Ok(Arc::new(out.lists.finish()))
}
