//! Dates and times as microseconds, and the years 0 to 9999 that they must stay within.

use chrono::{DateTime, Datelike, NaiveDateTime};
use nerite_types::{Error, ErrorKind, Result, SqlType, VALID_DAYS};

pub(crate) const MICROS_PER_SECOND: i64 = 1_000_000;
pub(crate) const MICROS_PER_MINUTE: i64 = 60 * MICROS_PER_SECOND;
pub(crate) const MICROS_PER_HOUR: i64 = 60 * MICROS_PER_MINUTE;
pub(crate) const MICROS_PER_DAY: i64 = 24 * MICROS_PER_HOUR;
/// 838:59:59, the longest TIME.
pub(crate) const TIME_MICROS_MAX: i64 = 839 * MICROS_PER_HOUR - MICROS_PER_SECOND;

const MICROS_VALID: std::ops::Range<i64> =
    VALID_DAYS.start * MICROS_PER_DAY..VALID_DAYS.end * MICROS_PER_DAY;

pub(crate) fn to_micros(moment: NaiveDateTime) -> i64 {
    moment.and_utc().timestamp_micros()
}

/// `None` outside the valid years.
pub(crate) fn from_micros(micros: i64) -> Option<NaiveDateTime> {
    Some(DateTime::from_timestamp_micros(checked(micros)?)?.naive_utc())
}

pub(crate) fn checked(micros: i64) -> Option<i64> {
    MICROS_VALID.contains(&micros).then_some(micros)
}

/// Counts months across years; only differences mean anything.
pub(crate) fn month_number(at: NaiveDateTime) -> i64 {
    i64::from(at.year()) * 12 + i64::from(at.month())
}

/// Two digits stand for a year from 1970 to 2069.
pub(crate) fn full_year(two_digits: u32) -> u32 {
    two_digits + if two_digits < 70 { 2000 } else { 1900 }
}

pub(crate) fn out_of_range() -> Error {
    Error::new(ErrorKind::OutOfRange, "the resulting date is outside the years 0000 to 9999")
}

/// The microseconds in the last digit that a precision keeps.
pub(crate) fn tick_micros(precision: u8) -> i64 {
    10i64.pow(SqlType::FRACTION_DIGITS_MAX.saturating_sub(precision).into())
}

/// To the nearest tick; halves go to the later one.
pub(crate) fn round_micros(micros: i64, precision: u8) -> i64 {
    let tick = tick_micros(precision);
    let shifted = micros.saturating_add(tick / 2);
    shifted.saturating_sub(shifted.rem_euclid(tick))
}

/// The digits of a second that a type keeps.
pub(crate) fn fraction_digits(ty: &SqlType) -> u8 {
    match ty {
        SqlType::DateTime { precision }
        | SqlType::TimestampTz { precision, .. }
        | SqlType::Time { precision } => *precision,
        _ => 0,
    }
}

/// A unit of `INTERVAL`, `timestampdiff` or `date_trunc`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Unit {
    Months(i64),
    Micros(i64),
}

impl Unit {
    pub fn parse(name: &str) -> Result<Self> {
        Ok(match name.to_ascii_lowercase().as_str() {
            "year" => Self::Months(12),
            "quarter" => Self::Months(3),
            "month" => Self::Months(1),
            "week" => Self::Micros(7 * MICROS_PER_DAY),
            "day" => Self::Micros(MICROS_PER_DAY),
            "hour" => Self::Micros(MICROS_PER_HOUR),
            "minute" => Self::Micros(MICROS_PER_MINUTE),
            "second" => Self::Micros(MICROS_PER_SECOND),
            "millisecond" => Self::Micros(1000),
            "microsecond" => Self::Micros(1),
            _ => {
                return Err(Error::unsupported(format_args!("the time unit '{name}'")).with_hint(
                    "use year, quarter, month, week, day, hour, minute, second, millisecond or \
                     microsecond",
                ));
            }
        })
    }

    /// The type of a DATE or DATETIME after it has moved by this unit.
    pub fn added_to(self, ty: &SqlType) -> SqlType {
        match self {
            Self::Micros(micros) if micros < MICROS_PER_DAY => {
                let mut kept = fraction_digits(ty)..SqlType::FRACTION_DIGITS_MAX;
                let precision = kept.find(|digits| micros % tick_micros(*digits) == 0);
                SqlType::DateTime { precision: precision.unwrap_or(SqlType::FRACTION_DIGITS_MAX) }
            }
            _ => ty.clone(),
        }
    }
}
