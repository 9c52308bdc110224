//! Takes a column of arrays or maps apart, and puts one together.
//!
//! A function works on the members of all its rows as one flat column, and picks among them by
//! position, so it is written once for every type of element.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, UInt64Array, new_null_array};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{concat, take};
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, Rows, SortField};
use nerite_types::{Error, ErrorKind, Result};

use crate::cast::assemble;
use crate::kernel::{Batch, Output, check_memory};
use crate::operators::keys::canonical_floats;

/// Counted at every level. It keeps Arrow's 32-bit offsets from overflowing.
const BATCH_MEMBERS_MAX: usize = 100_000_000;
/// Its position among the values that it is picked from, and then its own value.
const WORKING_BYTES_PER_MEMBER: usize = 24;

/// One compact argument that holds arrays or maps.
pub(super) struct Members {
    /// Elements, or entries as structs.
    pub values: ArrayRef,
    containers: ArrayRef,
    offsets: OffsetBuffer<i32>,
    /// Where the first row's members are in `values`.
    start: usize,
}

impl Members {
    pub fn of(batch: &Batch, position: usize) -> Result<Self> {
        batch.argument_compact(position).map(Self::new)
    }

    pub fn new(containers: &ArrayRef) -> Self {
        let (offsets, values): (_, &dyn Array) = match containers.as_map_opt() {
            Some(maps) => (maps.offsets(), maps.entries()),
            None => (containers.as_list::<i32>().offsets(), containers.as_list::<i32>().values()),
        };
        // A slice of a column still holds the members of all its rows.
        let (first, end) = (offsets[0] as usize, offsets[containers.len()] as usize);
        let values = values.slice(first, end - first);
        Self { values, containers: Arc::clone(containers), offsets: offsets.clone(), start: 0 }
    }

    /// Every argument, all of one type, and the one column that their spans then refer to.
    pub fn pooled(batch: &Batch) -> Result<(Vec<Self>, ArrayRef)> {
        let mut all: Vec<_> = batch.compact().iter().map(Self::new).collect();
        check_size(all.iter().map(|members| total_size(&members.values)).sum())?;
        let pool = concat(&all.iter().map(|members| members.values.as_ref()).collect::<Vec<_>>())?;
        let mut start = 0;
        for members in &mut all {
            members.start = start;
            start += std::mem::replace(&mut members.values, Arc::clone(&pool)).len();
        }
        Ok((all, pool))
    }

    /// Where a row's members are in `values`. Empty for NULL.
    pub fn span(&self, row: usize) -> Range<usize> {
        if self.is_null(row) {
            return 0..0;
        }
        let place = |row: usize| self.start + (self.offsets[row] - self.offsets[0]) as usize;
        let row = Batch::row_in(&self.containers, row);
        place(row)..place(row + 1)
    }

    pub fn is_null(&self, row: usize) -> bool {
        self.containers.is_null(Batch::row_in(&self.containers, row))
    }

    /// For a result that is NULL only where this argument is.
    pub fn nulls(&self, rows: usize) -> Option<NullBuffer> {
        self.containers.nulls().map(|_| (0..rows).map(|row| !self.is_null(row)).collect())
    }
}

/// Which members belong to which row of a result.
#[derive(Clone)]
pub(in crate::scalar) struct Layout {
    offsets: OffsetBuffer<i32>,
    nulls: Option<NullBuffer>,
}

impl Layout {
    /// `fill` appends the members of each row that is not NULL.
    pub fn filled<T>(
        rows: usize,
        nulls: Option<NullBuffer>,
        mut fill: impl FnMut(usize, &mut Vec<T>) -> Result<()>,
    ) -> Result<(Self, Vec<T>)> {
        let (mut members, mut offsets) = (Vec::new(), Vec::with_capacity(rows + 1));
        offsets.push(0);
        for row in 0..rows {
            if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
                fill(row, &mut members)?;
                check_size(members.len())?;
            }
            offsets.push(members.len() as i32);
        }
        Ok((Self { offsets: OffsetBuffer::new(offsets.into()), nulls }, members))
    }

    pub fn spans(&self) -> impl Iterator<Item = Range<usize>> {
        self.offsets.windows(2).map(|ends| ends[0] as usize..ends[1] as usize)
    }

    /// Containers of type `ty`, around their elements, or their keys and values.
    pub fn around(self, ty: &DataType, columns: Vec<ArrayRef>) -> Result<ArrayRef> {
        assemble(ty, self.offsets, columns, self.nulls)
    }
}

/// Arrays of the `values` whose positions `fill` appends.
pub(super) fn picked_arrays(
    batch: &Batch,
    values: &ArrayRef,
    nulls: Option<NullBuffer>,
    fill: impl FnMut(usize, &mut Vec<usize>) -> Result<()>,
) -> Result<ArrayRef> {
    let (layout, places) = Layout::filled(batch.rows, nulls, fill)?;
    layout.around(&batch.result, vec![pick(values, places)?])
}

/// Arrays of the values that `fill` appends.
pub(in crate::scalar) fn computed_arrays<T: Output>(
    batch: &Batch,
    nulls: Option<NullBuffer>,
    fill: impl FnMut(usize, &mut Vec<T>) -> Result<()>,
) -> Result<ArrayRef> {
    let (layout, values) = Layout::filled(batch.rows, nulls, fill)?;
    layout.around(&batch.result, vec![column_of(values, element_type(&batch.result)?)?])
}

pub(super) fn column_of<T: Output>(values: Vec<T>, ty: &DataType) -> Result<ArrayRef> {
    let mut builder = T::builder(values.len());
    values.into_iter().try_for_each(|value| value.push_to(&mut builder))?;
    T::finish(builder, ty)
}

pub(super) fn element_type(array: &DataType) -> Result<&DataType> {
    match array {
        DataType::List(element) => Ok(element.data_type()),
        other => Err(Error::internal(format_args!("{other} is not an array"))),
    }
}

/// Arrays of structs, with a field for each of `columns`.
pub(super) fn struct_arrays(
    batch: &Batch,
    layout: Layout,
    columns: Vec<ArrayRef>,
) -> Result<ArrayRef> {
    let ty = element_type(&batch.result)?;
    layout.around(&batch.result, vec![assemble(ty, OffsetBuffer::new_empty(), columns, None)?])
}

/// The elements of the first `count` arguments, side by side. A row is NULL if any of them is.
pub(super) fn side_by_side(
    function: &str,
    batch: &Batch,
    count: usize,
) -> Result<(Layout, Vec<ArrayRef>)> {
    let arrays: Vec<_> = batch.compact().iter().take(count).map(Members::new).collect();
    let nulls = (arrays.iter())
        .fold(None, |all, array| NullBuffer::union(all.as_ref(), array.nulls(batch.rows).as_ref()));
    let (mut layout, mut columns) = (None, Vec::new());
    for array in &arrays {
        let (shared, places) = Layout::filled(batch.rows, nulls.clone(), |row, places| {
            places.extend(array.span(row));
            check_same_size(function, arrays[0].span(row), array.span(row))
        })?;
        layout = Some(shared);
        columns.push(pick(&array.values, places)?);
    }
    Ok((layout.ok_or_else(|| Error::internal("an argument is missing"))?, columns))
}

pub(super) fn check_same_size(
    function: &str,
    first: Range<usize>,
    second: Range<usize>,
) -> Result<()> {
    let (first, second) = (first.len(), second.len());
    if first == second {
        return Ok(());
    }
    let message = format!("`{function}` takes arrays of one size, not of {first} and {second}");
    Err(Error::new(ErrorKind::BadValue, message))
}

pub(super) fn pick(values: &ArrayRef, places: Vec<usize>) -> Result<ArrayRef> {
    if places.iter().copied().eq(0..values.len()) {
        return Ok(Arc::clone(values));
    }
    if let Some(sizes) = sizes(values) {
        check_size(places.iter().map(|place| sizes[*place]).sum())?;
    }
    let places: Vec<_> = places.into_iter().map(|place| place as u64).collect();
    Ok(take(values, &UInt64Array::from(places), None)?)
}

pub(super) fn pick_or_null(
    values: &ArrayRef,
    places: impl Iterator<Item = Option<usize>>,
) -> Result<ArrayRef> {
    let places: UInt64Array = places.map(|place| Some(place? as u64)).collect();
    if values.is_empty() {
        return Ok(new_null_array(values.data_type(), places.len()));
    }
    if let Some(sizes) = sizes(values) {
        check_size(places.iter().flatten().map(|place| sizes[place as usize]).sum())?;
    }
    Ok(take(values, &places, None)?)
}

/// For each value, one more than its members at every level. `None` if the type has no members.
pub(super) fn sizes(values: &ArrayRef) -> Option<Vec<usize>> {
    if let Some(structs) = values.as_struct_opt() {
        let mut totals = vec![1; values.len()];
        for field in structs.columns().iter().filter_map(sizes) {
            totals.iter_mut().zip(field).for_each(|(total, size)| *total += size);
        }
        return Some(totals);
    }
    if !matches!(values.data_type(), DataType::List(_) | DataType::Map(..)) {
        return None;
    }
    let members = Members::new(values);
    let inner = sizes(&members.values);
    let size = |span: Range<usize>| match &inner {
        Some(inner) => inner[span].iter().sum(),
        None => span.len(),
    };
    Some((0..values.len()).map(|row| 1 + size(members.span(row))).collect())
}

pub(super) fn total_size(values: &ArrayRef) -> usize {
    sizes(values).map_or(values.len(), |sizes| sizes.iter().sum())
}

pub(super) fn check_size(members: usize) -> Result<()> {
    if members <= BATCH_MEMBERS_MAX {
        return check_memory(members * WORKING_BYTES_PER_MEMBER);
    }
    let message = format!(
        "a function's arrays are over the limit of {BATCH_MEMBERS_MAX} elements for one batch of rows"
    );
    Err(Error::new(ErrorKind::Limit, message).with_hint("use LATERAL VIEW to work on rows instead"))
}

/// Bytes that are equal, and that sort, as the rows of `columns` do. NULL is the least.
pub(super) fn keys_of(columns: &[ArrayRef]) -> Result<Rows> {
    let fields = columns.iter().map(|column| SortField::new(column.data_type().clone()));
    let columns: Vec<_> = columns.iter().map(canonical_floats).collect();
    Ok(RowConverter::new(fields.collect())?.convert_columns(&columns)?)
}
