//! Which values can be compared, grouped or sorted, and the form that they take for it.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StructArray};
use arrow::datatypes::{DataType, Float32Type, Float64Type, i256};
use nerite_types::{Error, Result, SqlType};

use crate::aggregate::fold::Codec;
use crate::coerce::implicit;
use crate::kernel::Kernel;
use crate::scalar::hex_digits;
use crate::{Typed, sketch};

/// Refuses a type whose values cannot be compared or sorted.
pub(crate) fn check_ordered(ty: &SqlType) -> Result<()> {
    refuse_sketch(ty, "compared or sorted")?;
    if !ty.contains(SqlType::is_json) {
        return Ok(());
    }
    Err(Error::invalid(format!("values of type {ty} cannot be compared or sorted"))
        .with_hint("cast the value, or a part of it, to a type such as STRING or DOUBLE"))
}

fn refuse_sketch(ty: &SqlType, action: &str) -> Result<()> {
    if !ty.is_sketch() {
        return Ok(());
    }
    Err(Error::invalid(format!("values of type {ty} cannot be {action}"))
        .with_hint(sketch::how_to_read(ty)))
}

/// The value in a form that sorts as it does. DataFusion's RANGE frames take no IPV6, TIME or
/// VARBINARY.
pub fn sort_key(value: Typed) -> Result<Typed> {
    check_ordered(&value.ty)?;
    match value.ty {
        SqlType::Time { .. } => implicit(value, &SqlType::BigInt),
        SqlType::Varbinary { .. } => hex_digits(value),
        SqlType::Ipv6 => {
            Kernel::new("ipv6_number", vec![value]).returns(SqlType::LargeInt, |batch| {
                let addresses = batch.array(0)?;
                let (octets, _) = addresses.as_fixed_size_binary().value_data().as_chunks();
                batch.each(|row| i256::from_parts(u128::from_be_bytes(octets[row]), 0))
            })
        }
        _ => Ok(value),
    }
}

/// [`sort_key`], for a window. DataFusion's frames take no STRUCT or MAP, and find the wrong peers
/// among arrays that hold NULLs, so those become texts that sort as they do.
pub fn window_sort_key(value: Typed) -> Result<Typed> {
    let value = sort_key(value)?;
    if !value.ty.is_nested() {
        return Ok(value);
    }
    let value = canonical(value)?;
    let codec = Codec::new(std::slice::from_ref(&value))?;
    let ty = SqlType::Varbinary { length: SqlType::VARBINARY_LENGTH_MAX };
    hex_digits(Kernel::new("sort_bytes", vec![value]).returns(ty, move |batch| {
        let rows = codec.encode(&batch.arrays()?)?;
        batch.each(|row| rows.row(row).data())
    })?)
}

/// The value in a form whose bits are equal whenever the values are, for keys that are compared,
/// grouped or sorted. Arrow tells -0 from 0, and puts some NaNs below every number.
pub fn canonical(value: Typed) -> Result<Typed> {
    let ty = value.ty.clone();
    refuse_sketch(&ty, "grouped or sorted")?;
    if ty.contains(|ty| *ty == SqlType::Variant) {
        return Err(Error::invalid(format!("values of type {ty} cannot be grouped or sorted"))
            .with_hint("cast the value, or a part of it, as in CAST(v['a'] AS STRING)"));
    }
    if !ty.contains(SqlType::is_float) {
        return Ok(value);
    }
    Kernel::new("canonical", vec![value])
        .returns(ty, |batch| Ok(canonical_floats(&batch.array(0)?)))
}

/// [`canonical`], for an array.
pub(crate) fn canonical_floats(values: &ArrayRef) -> ArrayRef {
    match values.data_type() {
        DataType::Float32 => {
            Arc::new(values.as_primitive::<Float32Type>().unary::<_, Float32Type>(|value| {
                if value.is_nan() { f32::NAN } else { value + 0.0 }
            }))
        }
        DataType::Float64 => {
            Arc::new(values.as_primitive::<Float64Type>().unary::<_, Float64Type>(|value| {
                if value.is_nan() { f64::NAN } else { value + 0.0 }
            }))
        }
        DataType::List(_) => {
            let (field, offsets, elements, nulls) = values.as_list::<i32>().clone().into_parts();
            Arc::new(ListArray::new(field, offsets, canonical_floats(&elements), nulls))
        }
        DataType::Map(..) => {
            let (field, offsets, entries, nulls, is_sorted) = values.as_map().clone().into_parts();
            let entries = canonical_floats(&(Arc::new(entries) as ArrayRef)).as_struct().clone();
            Arc::new(MapArray::new(field, offsets, entries, nulls, is_sorted))
        }
        DataType::Struct(fields) if !fields.is_empty() => {
            let columns = values.as_struct().columns().iter().map(canonical_floats).collect();
            Arc::new(StructArray::new(fields.clone(), columns, values.nulls().cloned()))
        }
        _ => Arc::clone(values),
    }
}
