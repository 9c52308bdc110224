//! Puts the elements of an array in order, or finds the least or the greatest. NULL sorts first.

use std::cmp::{Ordering, Reverse};
use std::slice;

use arrow::array::{Array, make_comparator};
use arrow::compute::SortOptions;
use nerite_types::Result;
use rand::seq::SliceRandom;

use super::arguments::{array_argument, array_type, ordered_array};
use super::members::{Members, check_same_size, keys_of, picked_arrays};
use super::members_at;
use crate::Typed;
use crate::kernel::Kernel;
use crate::operators::keys::canonical_floats;
use crate::scalar::{Call, Scalar};

pub(in crate::scalar) static FUNCTIONS: &[Scalar] = &[
    Scalar::new("array_sort", &[], 1..=1, |call| sort(call, false)),
    Scalar::new("array_reverse_sort", &[], 1..=1, |call| sort(call, true)),
    Scalar::new("array_sortby", &[], 2..=2, sort_by),
    Scalar::new("array_shuffle", &["shuffle"], 1..=1, shuffle),
    Scalar::new("array_min", &[], 1..=1, |call| extreme(call, Ordering::Less)),
    Scalar::new("array_max", &[], 1..=1, |call| extreme(call, Ordering::Greater)),
];

fn sort(call: Call, is_descending: bool) -> Result<Typed> {
    let name = call.name;
    let [array] = call.exactly()?;
    let (array, element) = ordered_array(name, array)?;
    Kernel::new(name, vec![array]).returns(array_type(element), move |batch| {
        let arrays = Members::of(batch, 0)?;
        let keys = keys_of(slice::from_ref(&arrays.values))?;
        picked_arrays(batch, &arrays.values, batch.nulls(), |row, order| {
            let start = order.len();
            order.extend(arrays.span(row));
            if is_descending {
                order[start..].sort_by_key(|element| Reverse(keys.row(*element)));
            } else {
                order[start..].sort_by_key(|element| keys.row(*element));
            }
            Ok(())
        })
    })
}

/// Elements with equal keys keep their order, and so do all if the keys' array is NULL.
fn sort_by(call: Call) -> Result<Typed> {
    let name = call.name;
    let [array, keys] = call.exactly()?;
    let ((array, element), (keys, _)) = (array_argument(name, array)?, ordered_array(name, keys)?);
    Kernel::new(name, vec![array, keys]).returns(array_type(element), move |batch| {
        let (arrays, key_arrays) = (Members::of(batch, 0)?, Members::of(batch, 1)?);
        let keys = keys_of(slice::from_ref(&key_arrays.values))?;
        picked_arrays(batch, &arrays.values, arrays.nulls(batch.rows), |row, order| {
            let (start, span, key_span) = (order.len(), arrays.span(row), key_arrays.span(row));
            order.extend(span.clone());
            if !key_arrays.is_null(row) {
                check_same_size(name, span.clone(), key_span.clone())?;
                order[start..]
                    .sort_by_key(|element| keys.row(element - span.start + key_span.start));
            }
            Ok(())
        })
    })
}

fn shuffle(call: Call) -> Result<Typed> {
    let name = call.name;
    let [array] = call.exactly()?;
    let (array, element) = array_argument(name, array)?;
    Kernel::new(name, vec![array]).volatile().returns(array_type(element), |batch| {
        let (arrays, mut generator) = (Members::of(batch, 0)?, rand::rng());
        picked_arrays(batch, &arrays.values, batch.nulls(), |row, order| {
            let start = order.len();
            order.extend(arrays.span(row));
            order[start..].shuffle(&mut generator);
            Ok(())
        })
    })
}

/// NULL elements are skipped.
fn extreme(call: Call, wins: Ordering) -> Result<Typed> {
    let name = call.name;
    let [array] = call.exactly()?;
    let (array, element) = ordered_array(name, array)?;
    Kernel::new(name, vec![array]).nullable().returns(element, move |batch| {
        let arrays = Members::of(batch, 0)?;
        let values = canonical_floats(&arrays.values);
        let compare = make_comparator(&values, &values, SortOptions::default())?;
        members_at(batch, &arrays.values, |row| {
            let elements = arrays.span(row).filter(|element| values.is_valid(*element));
            elements.reduce(|best, next| if compare(next, best) == wins { next } else { best })
        })
    })
}
