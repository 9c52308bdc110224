//! The text form of one number, date or time, appended to a buffer.

use std::fmt::{Display, LowerExp};
use std::io::Write;

use arrow::datatypes::i256;
use chrono::{DateTime, Datelike, NaiveDate};

use crate::{MICROS_PER_DAY, TimeZone};

const MICROS_PER_SECOND: u64 = 1_000_000;

pub(super) fn write_integer(out: &mut Vec<u8>, value: impl itoa::Integer) {
    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
}

pub(super) fn write_display(out: &mut Vec<u8>, value: impl Display) {
    // Writing to a vector cannot fail.
    let _ = write!(out, "{value}");
}

fn write_padded(out: &mut Vec<u8>, value: u64, width: usize) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(value).as_bytes();
    out.resize(out.len() + width.saturating_sub(digits.len()), b'0');
    out.extend_from_slice(digits);
}

/// The shortest digits that read back exactly, in the notation of C's `%.{digits_max}g`.
pub(super) fn write_float<F>(out: &mut Vec<u8>, value: F, digits_max: i32)
where
    F: Copy + Display + LowerExp + Into<f64>,
{
    let wide: f64 = value.into();
    if wide.is_nan() {
        return out.extend_from_slice(b"NaN");
    }
    if wide.is_infinite() {
        return out.extend_from_slice(if wide > 0.0 { b"Infinity" } else { b"-Infinity" });
    }
    if wide == 0.0 || (1e-3..1e6).contains(&wide.abs()) {
        return write_display(out, value);
    }
    let scientific = format!("{value:e}");
    let (mantissa, exponent) = scientific.split_once('e').unwrap_or((&scientific, "0"));
    let exponent: i32 = exponent.parse().unwrap_or(0);
    if (-4..digits_max).contains(&exponent) {
        write_display(out, value);
    } else {
        write_display(out, format_args!("{mantissa}e{exponent:+03}"));
    }
}

pub(super) fn write_decimal(out: &mut Vec<u8>, unscaled: i128, scale: u8) {
    write_with_point(out, itoa::Buffer::new().format(unscaled), scale);
}

pub(super) fn write_wide_decimal(out: &mut Vec<u8>, unscaled: i256, scale: u8) {
    write_with_point(out, &unscaled.to_string(), scale);
}

fn write_with_point(out: &mut Vec<u8>, unscaled: &str, scale: u8) {
    let digits = unscaled.trim_start_matches('-').as_bytes();
    if digits.len() < unscaled.len() {
        out.push(b'-');
    }
    let scale = usize::from(scale);
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale));
    out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
    if scale > 0 {
        out.push(b'.');
        out.resize(out.len() + scale - fraction.len(), b'0');
        out.extend_from_slice(fraction);
    }
}

pub(super) fn write_date(out: &mut Vec<u8>, days_since_epoch: i32) {
    let Some(date) = NaiveDate::from_epoch_days(days_since_epoch) else {
        return out.extend_from_slice(b"0000-00-00");
    };
    if date.year() < 0 {
        out.push(b'-');
    }
    write_padded(out, date.year().unsigned_abs().into(), 4);
    out.push(b'-');
    write_padded(out, date.month().into(), 2);
    out.push(b'-');
    write_padded(out, date.day().into(), 2);
}

pub(super) fn write_datetime(out: &mut Vec<u8>, micros_since_epoch: i64, precision: u8) {
    write_date(out, micros_since_epoch.div_euclid(MICROS_PER_DAY) as i32);
    out.push(b' ');
    write_time(out, micros_since_epoch.rem_euclid(MICROS_PER_DAY), precision);
}

/// The local time, and then the zone's offset at that instant.
pub(super) fn write_instant(out: &mut Vec<u8>, utc_micros: i64, precision: u8, zone: TimeZone) {
    let utc = DateTime::from_timestamp_micros(utc_micros).unwrap_or_default();
    let offset = zone.offset_at(utc.naive_utc());
    let offset_micros = i64::from(offset.local_minus_utc()) * MICROS_PER_SECOND as i64;
    write_datetime(out, utc_micros.saturating_add(offset_micros), precision);
    write_display(out, offset);
}

/// Two upper-case digits for each byte.
pub fn write_hex(out: &mut Vec<u8>, bytes: &[u8]) {
    let digit = |half: u8| b"0123456789ABCDEF"[usize::from(half)];
    out.extend(bytes.iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 15)]));
}

pub(super) fn write_time(out: &mut Vec<u8>, micros: i64, precision: u8) {
    if micros < 0 {
        out.push(b'-');
    }
    let seconds = micros.unsigned_abs() / MICROS_PER_SECOND;
    write_padded(out, seconds / 3600, 2);
    out.push(b':');
    write_padded(out, seconds / 60 % 60, 2);
    out.push(b':');
    write_padded(out, seconds % 60, 2);
    if precision > 0 {
        out.push(b'.');
        write_padded(out, micros.unsigned_abs() % MICROS_PER_SECOND, 6);
        out.truncate(out.len() - 6usize.saturating_sub(precision.into()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(write: impl FnOnce(&mut Vec<u8>)) -> String {
        let mut out = Vec::new();
        write(&mut out);
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn floats_switch_notation_where_c_does() {
        for (value, expected) in [
            (3.0, "3"),
            (99.99, "99.99"),
            (-0.0, "-0"),
            (0.0001, "0.0001"),
            (2.5e-7, "2.5e-07"),
            (1e15, "1000000000000000"),
            (1e16, "1e+16"),
            (1.5e300, "1.5e+300"),
            (f64::NEG_INFINITY, "-Infinity"),
        ] {
            assert_eq!(text(|out| write_float(out, value, 16)), expected);
        }
        assert_eq!(text(|out| write_float(out, 0.1f32, 7)), "0.1");
        assert_eq!(text(|out| write_float(out, 1e7f32, 7)), "1e+07");
    }

    #[test]
    fn decimals_show_exactly_their_scale() {
        assert_eq!(text(|out| write_decimal(out, 450, 2)), "4.50");
        assert_eq!(text(|out| write_decimal(out, -5, 3)), "-0.005");
        assert_eq!(text(|out| write_decimal(out, 0, 0)), "0");
    }

    #[test]
    fn times_before_the_epoch_and_past_a_day_keep_their_fields() {
        assert_eq!(text(|out| write_datetime(out, -750_000, 3)), "1969-12-31 23:59:59.250");
        assert_eq!(text(|out| write_date(out, -719_528)), "0000-01-01");
        assert_eq!(text(|out| write_time(out, -363_723_000_000, 0)), "-101:02:03");
    }
}
