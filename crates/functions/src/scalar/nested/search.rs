//! Looks for a value in an array. NULL is looked for like any other value.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, DynComparator, Int64Array, make_comparator};
use arrow::buffer::BooleanBuffer;
use arrow::compute::SortOptions;
use nerite_types::{Result, SqlType};

use super::arguments::{array_argument, array_type, check_comparable, search_type};
use super::members::{Members, picked_arrays};
use crate::coerce::implicit;
use crate::kernel::{Batch, Kernel, evaluate_once, is_copyable};
use crate::operators::keys::canonical_floats;
use crate::scalar::{Call, Scalar, wrong_type};
use crate::{CastMode, Typed, cast};

pub(in crate::scalar) static FUNCTIONS: &[Scalar] = &[
    Scalar::new("array_contains", &[], 2..=2, |call| {
        let [array, wanted] = call.exactly()?;
        contains("array_contains", array, wanted)
    }),
    Scalar::new("array_position", &[], 2..=2, |call| {
        count(call, |search, row| {
            search.matches(row).position(|found| found).map_or(0, |at| at + 1)
        })
    }),
    Scalar::new("countequal", &[], 2..=2, |call| {
        count(call, |search, row| search.matches(row).filter(|found| *found).count())
    }),
    Scalar::new("array_remove", &[], 2..=2, |call| {
        let operands: [Typed; 2] = call.exactly()?;
        if is_copyable(&operands[0]) { remove(operands) } else { evaluate_once(operands, remove) }
    }),
];

/// A batch whose first two arguments are from [`comparable`].
struct Search {
    arrays: Members,
    wanted: ArrayRef,
    compare: DynComparator,
}

impl Search {
    fn new(batch: &Batch) -> Result<Self> {
        let (arrays, wanted) =
            (Members::of(batch, 0)?, canonical_floats(batch.argument_compact(1)?));
        let elements = canonical_floats(&arrays.values);
        let compare = make_comparator(&elements, &wanted, SortOptions::default())?;
        Ok(Self { arrays, wanted, compare })
    }

    /// Whether each element of a row is the wanted value.
    fn matches(&self, row: usize) -> impl Iterator<Item = bool> {
        let wanted = Batch::row_in(&self.wanted, row);
        self.arrays.span(row).map(move |element| (self.compare)(element, wanted).is_eq())
    }
}

fn comparable(function: &str, array: Typed, wanted: Typed) -> Result<Vec<Typed>> {
    let (array, element) = array_argument(function, array)?;
    if element.is_nested() {
        return Err(wrong_type(function, &array.ty));
    }
    let (common, wanted) = search_type(&element, wanted)?;
    check_comparable(function, &common)?;
    // Text that is no value of the elements' type must not pass for NULL.
    let wanted = cast(wanted, &common, CastMode::ErrorOnFailure)?;
    Ok(vec![implicit(array, &array_type(common))?, wanted])
}

pub(super) fn contains(function: &str, array: Typed, wanted: Typed) -> Result<Typed> {
    Kernel::new(function, comparable(function, array, wanted)?).returns(SqlType::Boolean, |batch| {
        let search = Search::new(batch)?;
        let found =
            BooleanBuffer::collect_bool(batch.rows, |row| search.matches(row).any(|found| found));
        Ok(Arc::new(BooleanArray::new(found, search.arrays.nulls(batch.rows))))
    })
}

fn count(call: Call, count_in: fn(&Search, usize) -> usize) -> Result<Typed> {
    let name = call.name;
    let [array, wanted] = call.exactly()?;
    Kernel::new(name, comparable(name, array, wanted)?).returns(SqlType::BigInt, move |batch| {
        let search = Search::new(batch)?;
        let counts = (0..batch.rows).map(|row| count_in(&search, row) as i64);
        Ok(Arc::new(Int64Array::new(counts.collect(), search.arrays.nulls(batch.rows))))
    })
}

/// The elements keep their type, whichever they are compared in.
fn remove([array, unwanted]: [Typed; 2]) -> Result<Typed> {
    let name = "array_remove";
    let (array, element) = array_argument(name, array)?;
    let mut arguments = comparable(name, array.clone(), unwanted)?;
    arguments.push(array);
    Kernel::new(name, arguments).returns(array_type(element), |batch| {
        let (search, arrays) = (Search::new(batch)?, Members::of(batch, 2)?);
        picked_arrays(batch, &arrays.values, arrays.nulls(batch.rows), |row, kept| {
            let elements = arrays.span(row).zip(search.matches(row));
            kept.extend(elements.filter(|(_, found)| !found).map(|(element, _)| element));
            Ok(())
        })
    })
}
