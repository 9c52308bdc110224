//! One reply's share of a table function's output, and which input row each value came from.

use std::iter::repeat_n;
use std::ops::Range;

use arrow::array::{Array, ArrayRef, UInt32Array};
use nerite_types::SqlType;

use crate::concatenated;
use crate::wire::{Malformed, Reply};

pub(super) struct Chunk {
    pub(super) values: ArrayRef,
    /// For each input row that was begun, where its values start. Those before the first of them
    /// continue the row that the previous chunk left open.
    starts: Vec<usize>,
    /// Nothing is left of the input batch.
    pub(super) is_last: bool,
    /// Values that are NULL because `on_error` forgave a failure.
    pub(super) failed_rows: u64,
    pub(super) first_failure: String,
}

/// How far a worker has come through an input batch.
pub(super) struct Progress {
    rows: usize,
    rows_begun: usize,
    /// Whether the row begun last has yielded anything.
    has_yielded: bool,
}

/// The output rows of a chunk.
pub(super) struct Pairs {
    pub(super) input_rows: UInt32Array,
    /// NULL for an input row that yielded nothing. `None` if the values serve as they are.
    pub(super) value_positions: Option<UInt32Array>,
}

impl Chunk {
    /// Accepts only a reply that follows from `progress`, and that brings the batch nearer its end.
    pub(super) fn read(
        reply: &mut Reply,
        row_type: &SqlType,
        rows_max: usize,
        progress: &Progress,
    ) -> Result<Self, Malformed> {
        let is_last = reply.number()? != 0;
        let failed_rows = reply.number()?;
        let first_failure = String::from_utf8_lossy(reply.buffer()?).into_owned();
        let (mut pieces, mut starts, mut total) = (Vec::new(), Vec::new(), 0);
        for _ in 0..reply.number()? {
            let rows = usize::try_from(reply.number()?).unwrap_or(usize::MAX);
            if rows > rows_max - total {
                return Err("more rows than were asked for".into());
            }
            let (piece_starts, []) = reply.buffer()?.as_chunks() else {
                return Err("a buffer has the wrong length".into());
            };
            starts.extend(piece_starts.iter().map(|&at| total + u32::from_le_bytes(at) as usize));
            pieces.push(reply.column(row_type, rows)?);
            total += rows;
        }
        let rows_left = progress.rows - progress.rows_begun;
        let is_sound = starts.is_sorted()
            && starts.last().is_none_or(|&last| last <= total)
            && (progress.has_begun() || starts.first() == Some(&0))
            && if is_last { starts.len() == rows_left } else { starts.len() <= rows_left }
            && (is_last || total > 0)
            && failed_rows <= total as u64;
        if !is_sound {
            return Err("its row counts do not add up".into());
        }
        let values = concatenated(&pieces)?;
        Ok(Self { values, starts, is_last, failed_rows, first_failure })
    }

    /// The values of the row left open, and then those of each row begun.
    fn runs(&self) -> impl Iterator<Item = Range<usize>> {
        let ends = self.starts.iter().copied().chain([self.values.len()]);
        [0].into_iter().chain(self.starts.iter().copied()).zip(ends).map(|(start, end)| start..end)
    }
}

impl Progress {
    pub(super) fn new(rows: usize) -> Self {
        Self { rows, rows_begun: 0, has_yielded: false }
    }

    pub(super) fn has_begun(&self) -> bool {
        self.rows_begun > 0
    }

    pub(super) fn advance(&mut self, chunk: &Chunk) {
        self.rows_begun += chunk.starts.len();
        self.has_yielded = match chunk.starts.last() {
            Some(&start) => start < chunk.values.len(),
            None => self.has_yielded || !chunk.values.is_empty(),
        };
    }

    /// `chunk` is the next one. With `is_outer`, a row that ends without a value gets a NULL.
    pub(super) fn pairs(&self, chunk: &Chunk, is_outer: bool) -> Pairs {
        let mut input_rows = Vec::with_capacity(chunk.values.len());
        let mut value_positions = Vec::new();
        for (index, run) in chunk.runs().enumerate() {
            let Some(row) = (self.rows_begun + index).checked_sub(1) else { continue };
            input_rows.extend(repeat_n(row as u32, run.len()));
            if is_outer {
                let has_ended = index < chunk.starts.len() || chunk.is_last;
                let has_yielded = !run.is_empty() || (index == 0 && self.has_yielded);
                value_positions.extend(run.map(|position| Some(position as u32)));
                if has_ended && !has_yielded {
                    input_rows.push(row as u32);
                    value_positions.push(None);
                }
            }
        }
        let has_nulls = input_rows.len() > chunk.values.len();
        Pairs {
            input_rows: input_rows.into(),
            value_positions: has_nulls.then(|| value_positions.into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::Int32Array;
    use arrow::datatypes::ToByteSlice;

    use super::*;
    use crate::wire::{Message, Received};

    const ROWS_MAX: usize = 4;

    /// Each piece is a number of values, and its starts.
    fn read(progress: &Progress, is_last: bool, pieces: &[(usize, &[u32])]) -> Option<Chunk> {
        let mut message = Message::new();
        message.push(&[0]);
        message.push(&u64::from(is_last).to_le_bytes());
        message.push(&0_u64.to_le_bytes());
        message.push(&[]);
        message.push(&pieces.len().to_le_bytes());
        for (rows, starts) in pieces {
            message.push(&rows.to_le_bytes());
            message.push(starts.to_byte_slice());
            message.push_column(&Int32Array::from(vec![7; *rows])).unwrap();
        }
        let mut bytes = Vec::new();
        message.write_to(&mut bytes).unwrap();
        let reply = Received::read_from(&mut bytes.as_slice()).unwrap();
        reply.outcome(|reply| Chunk::read(reply, &SqlType::Int, ROWS_MAX, progress)).ok()?.ok()
    }

    #[test]
    fn counts_that_do_not_add_up_are_refused() {
        let progress = Progress::new(3);
        let is_accepted = |is_last, pieces: &[_]| read(&progress, is_last, pieces).is_some();
        assert!(is_accepted(true, &[(2, &[0, 1]), (2, &[2])]));
        assert!(!is_accepted(true, &[(3, &[0, 1]), (2, &[2])]), "too many values");
        assert!(!is_accepted(true, &[(2, &[0, 1])]), "an input row is skipped");
        assert!(!is_accepted(false, &[(2, &[0, 1, 1, 1])]), "too many input rows");
        assert!(!is_accepted(true, &[(2, &[0, 2, 1])]), "out of order");
        assert!(!is_accepted(true, &[(2, &[0, 1, 3])]), "past the end");
        assert!(!is_accepted(true, &[(2, &[1, 1, 1])]), "a value of no input row");
        assert!(!is_accepted(false, &[(0, &[0])]), "no progress");
        assert!(!is_accepted(true, &[]), "no pieces");
    }

    #[test]
    fn an_outer_row_gets_a_null_only_if_no_chunk_held_a_value_of_it() {
        let mut progress = Progress::new(4);
        let mut next = |is_last, piece| {
            let chunk = read(&progress, is_last, &[piece]).unwrap();
            let pairs = progress.pairs(&chunk, true);
            progress.advance(&chunk);
            (pairs.input_rows.values().to_vec(), pairs.value_positions)
        };
        assert_eq!(next(false, (1, &[0, 0])), (vec![0, 1], Some(vec![None, Some(0)].into())));
        assert_eq!(next(false, (1, &[0])), (vec![2], None));
        assert_eq!(next(false, (2, &[])), (vec![2, 2], None));
        assert_eq!(next(true, (0, &[0])), (vec![3], Some(vec![None].into())));
    }
}
