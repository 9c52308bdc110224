//! The type table: Lance's Arrow types to SQL's and back.
//!
//! Invariants:
//! - A value arrives unchanged or not at all, except that nanoseconds are cut and narrow floats
//!   are rounded. One that does not fit is an error that names its column.
//! - No values are copied where the two layouts agree.

mod containers;
mod field;
mod read;
mod write;

use std::fmt::Display;

use arrow::datatypes::TimeUnit;
use nerite_types::{Error, ErrorKind};

pub(crate) use self::field::{column, columns, new_field, sql_type, unreadable, write_schema};
pub(crate) use self::read::{read_array, read_batch};
pub(crate) use self::write::write_batch;

/// The nanoseconds in one unit.
pub(crate) fn nanos_in(unit: TimeUnit) -> i64 {
    match unit {
        TimeUnit::Second => 1_000_000_000,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1000,
        TimeUnit::Nanosecond => 1,
    }
}

/// Drops the digits that `to` lacks; `None` if it cannot count that far.
fn in_unit(count: i64, from: TimeUnit, to: TimeUnit) -> Option<i64> {
    let (from, to) = (nanos_in(from), nanos_in(to));
    if from >= to { count.checked_mul(from / to) } else { Some(count.div_euclid(to / from)) }
}

fn out_of_range(reason: impl Into<String>) -> Error {
    Error::new(ErrorKind::OutOfRange, reason)
}

/// Says which column an error is about.
fn in_column(verb: &str, name: impl Display, error: &Error) -> Error {
    Error::new(error.kind(), format!("cannot {verb} column `{name}`: {error}"))
}
