//! Repeats arrays, maps and structs only if there is memory for it. Each row gets its own copy of
//! such a value, so a small input can make a huge batch. Texts are shared, and need no check.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use arrow::compute::take;
use datafusion::error::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool};
use nerite_types::{Error, ErrorKind};

/// The widest common value: a decimal, or the view of a text.
const BYTES_PER_MEMBER: usize = 16;
/// An ordinary batch takes less, and is never refused.
const FREE_BYTES: usize = 4 << 20;

/// Arrow's `take`. The memory is reserved only while it copies.
pub(crate) fn take_within(
    pool: &Arc<dyn MemoryPool>,
    column: &ArrayRef,
    rows: &UInt32Array,
) -> Result<ArrayRef> {
    if !column.data_type().is_nested() {
        return Ok(take(column, rows, None)?);
    }
    let members = rows.values().iter().map(|row| members(column, *row as usize..*row as usize + 1));
    let (member_count, reservation) =
        (members.sum::<usize>(), MemoryConsumer::new("repeated values").register(pool));
    let bytes = member_count * BYTES_PER_MEMBER;
    if bytes <= FREE_BYTES
        || (member_count <= i32::MAX as usize && reservation.try_grow(bytes).is_ok())
    {
        return Ok(take(column, rows, None)?);
    }
    let message = format!(
        "copying an array, map or struct into {} rows needs up to {} MiB, more than the memory limit leaves",
        rows.len(),
        bytes >> 20
    );
    let hint = "take what you need from the value first, or raise --memory-limit";
    Err(Error::new(ErrorKind::Limit, message).with_hint(hint).into())
}

pub(crate) fn between(offsets: &[i32], rows: Range<usize>) -> Range<usize> {
    offsets[rows.start] as usize..offsets[rows.end] as usize
}

/// How many values these rows hold inside them, at every level.
pub(crate) fn members(column: &dyn Array, rows: Range<usize>) -> usize {
    let (inner, values): (_, &dyn Array) = if let Some(arrays) = column.as_list_opt::<i32>() {
        (between(arrays.value_offsets(), rows), arrays.values())
    } else if let Some(maps) = column.as_map_opt() {
        (between(maps.value_offsets(), rows), maps.entries())
    } else {
        let fields = column.as_struct_opt().map_or(&[][..], |structs| structs.columns());
        return fields.iter().map(|field| members(field, rows.clone())).sum();
    };
    inner.len() + members(values, inner)
}
