//! Moves a date to the start or end of a period, or to a day of the week.

use chrono::{Datelike, NaiveDate, NaiveDateTime, TimeDelta};
use nerite_types::SqlType::{self, Date};
use nerite_types::{Error, Result};

use super::Parameter::{Moment, Text};
use super::date::to_datetime;
use super::date_parts::DAY_NAMES;
use super::{Call, Scalar};
use crate::Typed;
use crate::calendar::{self, MICROS_PER_DAY, Unit, fraction_digits, to_micros};
use crate::cast::shown;
use crate::coerce::{date_literal, implicit, is_number, to_moment};
use crate::kernel::Kernel;
use crate::operators::interval::add;
use crate::registry::constant_text;

/// 0001-01-01, a Monday.
const ORIGIN_MICROS: i64 = -719_162 * MICROS_PER_DAY;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Side {
    Floor,
    Ceil,
}

use Side::{Ceil, Floor};

pub(super) static FUNCTIONS: &[Scalar] = &[
    Scalar::new("date_trunc", &[], 2..=2, date_trunc),
    Scalar::new("date_floor", &[], 3..=3, |call| align_to_interval(call, Floor)),
    Scalar::new("date_ceil", &[], 3..=3, |call| align_to_interval(call, Ceil)),
    Scalar::new("year_floor", &[], 1..=3, |call| align(call, "year", Floor)),
    Scalar::new("year_ceil", &[], 1..=3, |call| align(call, "year", Ceil)),
    Scalar::new("quarter_floor", &[], 1..=3, |call| align(call, "quarter", Floor)),
    Scalar::new("quarter_ceil", &[], 1..=3, |call| align(call, "quarter", Ceil)),
    Scalar::new("month_floor", &[], 1..=3, |call| align(call, "month", Floor)),
    Scalar::new("month_ceil", &[], 1..=3, |call| align(call, "month", Ceil)),
    Scalar::new("week_floor", &[], 1..=3, |call| align(call, "week", Floor)),
    Scalar::new("week_ceil", &[], 1..=3, |call| align(call, "week", Ceil)),
    Scalar::new("day_floor", &[], 1..=3, |call| align(call, "day", Floor)),
    Scalar::new("day_ceil", &[], 1..=3, |call| align(call, "day", Ceil)),
    Scalar::new("hour_floor", &[], 1..=3, |call| align(call, "hour", Floor)),
    Scalar::new("hour_ceil", &[], 1..=3, |call| align(call, "hour", Ceil)),
    Scalar::new("minute_floor", &[], 1..=3, |call| align(call, "minute", Floor)),
    Scalar::new("minute_ceil", &[], 1..=3, |call| align(call, "minute", Ceil)),
    Scalar::new("second_floor", &[], 1..=3, |call| align(call, "second", Floor)),
    Scalar::new("second_ceil", &[], 1..=3, |call| align(call, "second", Ceil)),
    Scalar::new("last_day", &[], 1..=1, |call| {
        call.taking(&[Moment])?.returns(Date, |batch| {
            batch.map1(|at: NaiveDateTime| at.with_day(at.num_days_in_month().into()).unwrap_or(at))
        })
    }),
    Scalar::new("to_monday", &[], 1..=1, |call| {
        call.taking(&[Moment])?.returns(Date, |batch| {
            batch.map1(|at: NaiveDateTime| match at.date().to_epoch_days() {
                // Doris's exception for the first days of 1970.
                0..4 => Ok(NaiveDateTime::default()),
                _ => truncate(at, Unit::Micros(7 * MICROS_PER_DAY)),
            })
        })
    }),
    Scalar::new("next_day", &[], 2..=2, |call| nearest_weekday(call, 1)),
    Scalar::new("previous_day", &[], 2..=2, |call| nearest_weekday(call, -1)),
];

/// Takes the value and the unit in either order, and keeps the value's type.
fn date_trunc(call: Call) -> Result<Typed> {
    let [first, second] = call.exactly()?;
    let is_unit_first = first.as_text().is_some_and(|text| Unit::parse(text).is_ok());
    let (value, unit) = if is_unit_first { (second, first) } else { (first, second) };
    let name = constant_text(unit, "date_trunc's unit")?.to_ascii_lowercase();
    let (value, unit) = (to_moment(value)?, Unit::parse(&name)?);
    let ty = value.ty.clone();
    Kernel::new("date_trunc", vec![value])
        .parameter(name)
        .returns(ty, move |batch| batch.map1(|at| truncate(at, unit)))
}

fn truncate(at: NaiveDateTime, unit: Unit) -> Result<NaiveDateTime> {
    let start = match unit {
        Unit::Months(months) => {
            let month = at.month() - at.month0() % months as u32;
            NaiveDate::from_ymd_opt(at.year(), month, 1).map(Into::into)
        }
        Unit::Micros(micros) => {
            let excess = (to_micros(at) - ORIGIN_MICROS).rem_euclid(micros);
            at.checked_sub_signed(TimeDelta::microseconds(excess))
        }
    };
    start.ok_or_else(calendar::out_of_range)
}

/// The parser makes `(value, period, 'unit')` of `(value, INTERVAL period unit)`.
fn align_to_interval(mut call: Call, side: Side) -> Result<Typed> {
    let unit = call.arguments.pop().unwrap_or_else(Typed::null);
    let unit = constant_text(unit, &format!("{}'s unit", call.name))?.to_ascii_lowercase();
    // `align` would take a period written as text for an origin.
    let period = call.arguments.pop().unwrap_or_else(Typed::null);
    call.arguments.push(implicit(period, &SqlType::BigInt)?);
    align(call, &unit, side)
}

/// Takes `(value [, period] [, origin])`. Only a DATE that stays at midnight stays a DATE.
fn align(mut call: Call, unit_name: &str, side: Side) -> Result<Typed> {
    if matches!(call.arguments.as_slice(), [_, second] if !is_number(&second.ty)) {
        call.arguments.insert(1, Typed::bigint(1));
    }
    let (name, unit) = (call.name, Unit::parse(unit_name)?);
    let call = call.default(1, Typed::bigint(1)).default(2, date_literal(ORIGIN_MICROS));
    let [value, period, origin] = call.exactly()?;
    let value = if value.ty == Date { value } else { to_datetime(value)? };
    let (period, origin) = (implicit(period, &SqlType::BigInt)?, to_moment(origin)?);
    let ty = if origin.ty == Date {
        unit.added_to(&value.ty)
    } else {
        let precision = fraction_digits(&origin.ty).max(fraction_digits(&value.ty));
        unit.added_to(&SqlType::DateTime { precision })
    };
    Kernel::new(name, vec![value, period, origin]).parameter(unit_name).returns(ty, move |batch| {
        batch.map3(|at, period: i64, origin| {
            if period <= 0 {
                return Err(Error::invalid(format!(
                    "{name}'s period must be 1 or more, not {period}"
                )));
            }
            boundary(at, period, origin, unit, side).ok_or_else(calendar::out_of_range)
        })
    })
}

/// The nearest `origin + k * period` on that side.
fn boundary(
    at: NaiveDateTime,
    period: i64,
    origin: NaiveDateTime,
    unit: Unit,
    side: Side,
) -> Option<NaiveDateTime> {
    let units = match unit {
        Unit::Micros(micros) => (to_micros(at) - to_micros(origin)).div_euclid(micros),
        Unit::Months(months) => {
            (calendar::month_number(at) - calendar::month_number(origin)).div_euclid(months)
        }
    };
    let nth = |periods: i64| add(origin, periods.checked_mul(period)?, unit);
    // Counting months ignores the day and the time, so this may lie just after `at`.
    let periods = units.div_euclid(period);
    let near = nth(periods);
    match side {
        Floor if near? > at => nth(periods - 1),
        Ceil if near.is_none_or(|near| near < at) => nth(periods + 1),
        _ => near,
    }
}

/// The first such day strictly after the date, or before it if `direction` is -1.
fn nearest_weekday(call: Call, direction: i64) -> Result<Typed> {
    call.taking(&[Moment, Text])?.returns(Date, move |batch| {
        batch.map2(|at: NaiveDateTime, name: &str| {
            let is_named = |day: &&str| {
                [&day[..2], &day[..3], day].iter().any(|form| form.eq_ignore_ascii_case(name))
            };
            let wanted = DAY_NAMES.iter().position(is_named).ok_or_else(|| {
                Error::invalid(format!("{} is not a day of the week", shown(name)))
                    .with_hint("write one like 'MO', 'MON' or 'MONDAY'")
            })?;
            let ahead = wanted as i64 - i64::from(at.weekday().num_days_from_monday());
            let days = direction * ((direction * ahead - 1).rem_euclid(7) + 1);
            add(at, days, Unit::Micros(MICROS_PER_DAY)).ok_or_else(calendar::out_of_range)
        })
    })
}
