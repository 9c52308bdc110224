//! Makes arrays of a size that an argument gives.

use std::iter;

use arrow::array::{Array, ArrayRef};
use arrow::buffer::NullBuffer;
use chrono::NaiveDateTime;
use nerite_types::{Error, ErrorKind, Result, SqlType};

use super::arguments::{array_argument, array_type};
use super::members::{Members, computed_arrays, picked_arrays};
use crate::Typed;
use crate::calendar::{MICROS_PER_SECOND, Unit, fraction_digits};
use crate::coerce::{implicit, number_from_text, to_moment};
use crate::kernel::{Batch, Kernel};
use crate::operators::interval;
use crate::registry::constant_text;
use crate::scalar::{Call, Parameter, Scalar};

const ELEMENTS_MAX: usize = 1_000_000;

pub(in crate::scalar) static FUNCTIONS: &[Scalar] = &[
    Scalar::new("array_range", &["sequence"], 1..=4, range),
    Scalar::new("array_repeat", &[], 2..=2, |call| {
        let [value, count] = call.exactly()?;
        repeat(value, count)
    }),
    Scalar::new("array_with_constant", &[], 2..=2, |call| {
        let [count, value] = call.exactly()?;
        repeat(value, count)
    }),
    Scalar::new("array_enumerate", &[], 1..=1, |call| {
        let [array] = call.exactly()?;
        let (array, _) = array_argument("array_enumerate", array)?;
        Kernel::new("array_enumerate", vec![array]).returns(array_type(SqlType::BigInt), |batch| {
            let arrays = Members::of(batch, 0)?;
            computed_arrays(batch, batch.nulls(), |row, positions| {
                positions.extend(1..=arrays.span(row).len() as i64);
                Ok(())
            })
        })
    }),
];

/// Appends one row's elements, unless they are too many.
fn generate<T>(elements: impl Iterator<Item = T>, out: &mut Vec<T>) -> Result<()> {
    let start = out.len();
    out.extend(elements.take(ELEMENTS_MAX + 1));
    if out.len() - start <= ELEMENTS_MAX {
        return Ok(());
    }
    let message = format!("a generated array is over the limit of {ELEMENTS_MAX} elements");
    Err(Error::new(ErrorKind::Limit, message).with_hint("use numbers() or explode_numbers"))
}

/// A NULL count gives an empty array.
fn repeat(value: Typed, count: Typed) -> Result<Typed> {
    let (ty, count) = (array_type(value.ty.clone()), implicit(count, &SqlType::BigInt)?);
    Kernel::new("array_repeat", vec![value, count]).never_null().returns(ty, |batch| {
        let (values, count_column) = (batch.argument_compact(0)?, batch.argument_compact(1)?);
        let counts = batch.argument::<i64>(1)?;
        picked_arrays(batch, values, None, |row, places| {
            let is_null = count_column.is_null(Batch::row_in(count_column, row));
            let count = if is_null { 0 } else { counts.get(row) };
            let count = usize::try_from(count).map_err(|_| {
                Error::new(ErrorKind::BadValue, format!("an array cannot have {count} elements"))
            })?;
            generate(iter::repeat_n(Batch::row_in(values, row), count), places)
        })
    })
}

/// The end is left out. The binder writes `INTERVAL n unit` as a third and a fourth argument.
fn range(mut call: Call) -> Result<Typed> {
    call.arguments = call.arguments.into_iter().map(number_from_text).collect();
    let is_moment = |ty: &SqlType| ty.is_date_or_datetime() || ty.is_timestamptz() || ty.is_text();
    match call.arguments.len() {
        1 => call.arguments.insert(0, Typed::bigint(0)),
        2 if call.arguments.iter().any(|end| is_moment(&end.ty)) => return moments(call),
        3 if call.arguments.iter().any(|end| end.ty.is_date_or_datetime()) => {
            return Err(Error::invalid("a range of dates takes a step such as INTERVAL 2 DAY"));
        }
        4 => return moments(call),
        _ => {}
    }
    let kernel = call.default(2, Typed::bigint(1)).taking(&[Parameter::Integer])?;
    kernel.nullable().returns(array_type(SqlType::Int), integers)
}

/// The rows in which an argument is NULL, or that fail the test.
fn nulls_unless(batch: &Batch, is_valid: impl Fn(usize) -> bool) -> Option<NullBuffer> {
    NullBuffer::union(batch.nulls().as_ref(), Some(&(0..batch.rows).map(is_valid).collect()))
}

fn integers(batch: &Batch) -> Result<ArrayRef> {
    let argument = |position| batch.argument::<i64>(position);
    let (starts, ends, steps) = (argument(0)?, argument(1)?, argument(2)?);
    let nulls =
        nulls_unless(batch, |row| starts.get(row) >= 0 && ends.get(row) >= 0 && steps.get(row) > 0);
    computed_arrays(batch, nulls, |row, out| {
        let end = i32::try_from(ends.get(row)).map_err(|_| {
            Error::new(ErrorKind::OutOfRange, "the end of an array_range is out of INT's range")
        })?;
        let start = i32::try_from(starts.get(row)).unwrap_or(end);
        generate((start..end).step_by(steps.get(row) as usize), out)
    })
}

/// Each is one step from the one before, so a day that a short month has cut stays cut.
fn moments(call: Call) -> Result<Typed> {
    let name = call.name;
    let [start, end, step, unit] =
        call.default(2, Typed::bigint(1)).default(3, Typed::string("day")).exactly()?;
    let unit_name = constant_text(unit, "the unit of a step")?;
    let unit = Unit::parse(&unit_name)?;
    let (start, end) = (to_moment(start)?, to_moment(end)?);
    let precision = match unit {
        Unit::Micros(micros) if micros < MICROS_PER_SECOND => SqlType::FRACTION_DIGITS_MAX,
        _ => fraction_digits(&start.ty).max(fraction_digits(&end.ty)),
    };
    let kernel = Kernel::new(name, vec![start, end, implicit(step, &SqlType::BigInt)?]);
    let ty = array_type(SqlType::DateTime { precision });
    kernel.parameter(unit_name).nullable().returns(ty, move |batch| {
        let argument = |position| batch.argument::<NaiveDateTime>(position);
        let (starts, ends, steps) = (argument(0)?, argument(1)?, batch.argument::<i64>(2)?);
        computed_arrays(batch, nulls_unless(batch, |row| steps.get(row) > 0), |row, out| {
            let next = |moment: &NaiveDateTime| interval::add(*moment, steps.get(row), unit);
            let all = iter::successors(Some(starts.get(row)), next);
            generate(all.take_while(|moment| *moment < ends.get(row)), out)
        })
    })
}
