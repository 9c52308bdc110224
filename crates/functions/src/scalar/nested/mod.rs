//! Arrays, maps and structs. This file builds them and reads their members.

mod arguments;
pub(super) mod arithmetic;
mod explode;
pub(super) mod flags;
pub(super) mod generate;
pub(super) mod lambda;
pub(super) mod maps;
mod members;
pub(super) mod order;
pub(super) mod reshape;
pub(super) mod search;
pub(super) mod sets;

use std::collections::HashSet;

use arrow::array::{Array, ArrayRef, AsArray, make_comparator};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{SortOptions, interleave, is_null, nullif};
use nerite_types::{Error, Result, SqlType, StructField};

use self::arguments::{array_type, search_type};
pub use self::explode::{exploded, is_explode};
pub use self::lambda::Lambda;
pub(super) use self::members::computed_arrays;
use self::members::{Members, pick_or_null};
pub(super) use self::reshape::reverse_array;
use super::json::variant_member;
use super::{Scalar, wrong_type};
use crate::Typed;
use crate::cast::assemble;
use crate::coerce::{implicit, unify};
use crate::kernel::{Batch, Kernel};
use crate::operators::keys::canonical_floats;
use crate::registry::{MANY, constant_integer, constant_text};

pub(super) static FUNCTIONS: &[Scalar] = &[
    Scalar::new("array", &[], 0..=MANY, |call| array(call.arguments)),
    Scalar::new("struct", &[], 1..=MANY, |call| {
        structure(numbered_names().take(call.arguments.len()).collect(), call.arguments)
    }),
    Scalar::new("named_struct", &[], 2..=MANY, |call| {
        let (names, values) = in_pairs(call.name, call.arguments, "names")?;
        let names = names.into_iter().map(|name| constant_text(name, "a field's name"));
        structure(names.collect::<Result<_>>()?, values)
    }),
    Scalar::new("element_at", &[], 2..=2, |call| {
        let [container, key] = call.exactly()?;
        match container.ty.clone() {
            SqlType::Array(element) => array_element(container, *element, key),
            SqlType::Map { key: key_type, value } => map_value(container, &key_type, *value, key),
            SqlType::Variant => variant_member(container, key),
            _ => struct_element("element_at", container, key),
        }
    }),
    Scalar::new("struct_element", &[], 2..=2, |call| {
        let [container, field] = call.exactly()?;
        struct_element("struct_element", container, field)
    }),
    Scalar::new("size", &["array_size", "cardinality", "map_size"], 1..=1, |call| {
        let [container] = call.exactly()?;
        match container.ty {
            SqlType::Null => Typed::null_of(&SqlType::BigInt),
            SqlType::Array(_) | SqlType::Map { .. } => Kernel::new("size", vec![container])
                .returns(SqlType::BigInt, |batch| {
                    let containers = Members::of(batch, 0)?;
                    batch.each(|row| containers.span(row).len() as i64)
                }),
            _ => Err(wrong_type("size", &container.ty)),
        }
    }),
];

/// The names of fields that were given none.
fn numbered_names() -> impl Iterator<Item = String> {
    (1..).map(|position| format!("col{position}"))
}

/// The values of some compact arguments, row after row.
fn in_row_order(columns: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
    if columns.is_empty() {
        return Ok(arrow::array::new_empty_array(&SqlType::Null.to_arrow()));
    }
    let columns: Vec<&dyn Array> = columns.iter().map(AsRef::as_ref).collect();
    let positions: Vec<_> = (0..rows)
        .flat_map(|row| columns.iter().map(move |column| Batch::row_in(*column, row)).enumerate())
        .collect();
    Ok(interleave(&columns, &positions)?)
}

fn array(elements: Vec<Typed>) -> Result<Typed> {
    let (elements, ty) = unify(elements)?;
    Kernel::new("array", elements).never_null().returns(array_type(ty), |batch| {
        let offsets = OffsetBuffer::from_repeated_length(batch.compact().len(), batch.rows);
        assemble(&batch.result, offsets, vec![in_row_order(batch.compact(), batch.rows)?], None)
    })
}

/// The arguments at odd positions, which are `firsts`, and those at even ones.
pub(super) fn in_pairs(
    function: &str,
    arguments: Vec<Typed>,
    firsts: &str,
) -> Result<(Vec<Typed>, Vec<Typed>)> {
    if !arguments.len().is_multiple_of(2) {
        return Err(Error::invalid(format!(
            "function `{function}` takes {firsts} and values in turn"
        )));
    }
    let mut arguments = arguments.into_iter();
    Ok(std::iter::from_fn(|| arguments.next().zip(arguments.next())).unzip())
}

fn structure(names: Vec<String>, values: Vec<Typed>) -> Result<Typed> {
    let mut seen = HashSet::new();
    if let Some(name) = names.iter().find(|name| !seen.insert(name.to_lowercase())) {
        return Err(Error::invalid(format!("a STRUCT cannot have two fields named `{name}`")));
    }
    let fields = names
        .into_iter()
        .zip(&values)
        .map(|(name, value)| StructField { name, ty: value.ty.clone() });
    let ty = SqlType::Struct(fields.collect());
    Kernel::new("struct", values).parameter(&ty).never_null().returns(ty, |batch| {
        assemble(&batch.result, OffsetBuffer::new_empty(), batch.arrays()?, None)
    })
}

/// For each row the member at the place that `find` gives, or NULL.
fn members_at(
    batch: &Batch,
    members: &ArrayRef,
    find: impl Fn(usize) -> Option<usize>,
) -> Result<ArrayRef> {
    let nulls = batch.nulls();
    let is_valid = |row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
    pick_or_null(members, (0..batch.rows).map(|row| is_valid(row).then(|| find(row))?))
}

/// Counts from 1, or from the end if negative.
fn array_element(array: Typed, ty: SqlType, position: Typed) -> Result<Typed> {
    let position = implicit(position, &SqlType::BigInt)?;
    Kernel::new("element_at", vec![array, position]).nullable().returns(ty, |batch| {
        let (lists, positions) = (Members::of(batch, 0)?, batch.argument::<i64>(1)?);
        members_at(batch, &lists.values, |row| {
            let (position, mut span) = (positions.get(row), lists.span(row));
            let skipped = usize::try_from(position.unsigned_abs()).ok()?.checked_sub(1)?;
            if position > 0 { span.nth(skipped) } else { span.nth_back(skipped) }
        })
    })
}

fn map_value(map: Typed, key_type: &SqlType, ty: SqlType, key: Typed) -> Result<Typed> {
    let (common, key) = search_type(key_type, key)?;
    let key = implicit(key, &common)?;
    let map = implicit(map, &SqlType::Map { key: Box::new(common), value: Box::new(ty.clone()) })?;
    Kernel::new("element_at", vec![map, key]).nullable().returns(ty, |batch| {
        let (maps, wanted) = (Members::of(batch, 0)?, batch.argument_compact(1)?);
        let entries = maps.values.as_struct();
        let keys = canonical_floats(entries.column(0));
        let compare = make_comparator(&keys, &canonical_floats(wanted), SortOptions::default())?;
        members_at(batch, entries.column(1), |row| {
            maps.span(row).rfind(|entry| compare(*entry, Batch::row_in(wanted, row)).is_eq())
        })
    })
}

/// Takes a field's name, in any case, or its position from 1.
fn struct_element(function: &str, container: Typed, field: Typed) -> Result<Typed> {
    let fields = match &container.ty {
        SqlType::Struct(fields) => fields,
        SqlType::Null => return Ok(Typed::null()),
        other => return Err(wrong_type(function, other)),
    };
    let index = if field.ty.is_text() {
        let name = constant_text(field, "a field's name")?;
        let found = fields.iter().position(|field| field.name.eq_ignore_ascii_case(&name));
        found.ok_or_else(|| Error::invalid(format!("{} has no field `{name}`", container.ty)))?
    } else {
        constant_integer(field, "a field's position", 1..=fields.len() as i64)? as usize - 1
    };
    let StructField { name, ty } = fields[index].clone();
    Kernel::new("struct_element", vec![container]).parameter(name).nullable().returns(
        ty,
        move |batch| {
            let structs = batch.array(0)?;
            Ok(nullif(structs.as_struct().column(index), &is_null(&structs)?)?)
        },
    )
}
