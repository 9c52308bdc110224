//! Aggregates over a user's events: which conditions were met, and in what order.
//!
//! A row's conditions are the bits of one number, the first condition lowest. Events are sorted by
//! time and then by that number, so that simultaneous steps of a chain count in its order.

mod funnel;
mod pattern;

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, Int64Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, TimestampMicrosecondType};
use nerite_types::text::string_quoted;
use nerite_types::{Result, SqlType};

use self::funnel::Funnel;
use self::pattern::Pattern;
use super::bits::condition;
use super::fold::{Fold, take_array};
use super::{Aggregate, AggregateCall, Call, arrays, wrong_type, zero_if_null};
use crate::Typed;
use crate::coerce::implicit;
use crate::registry::{constant_integer, constant_text};

const CONDITIONS_MAX: usize = u64::BITS as usize;

pub(super) static FUNCTIONS: &[Aggregate] = &[
    Aggregate::new("retention", &[], 1..=CONDITIONS_MAX, |call| {
        let retention = Retention { condition_count: call.arguments.len() };
        let ty = SqlType::Array(Box::new(SqlType::Boolean));
        call.fold(call.name, retention, conditions(&call, 0)?, ty)
    }),
    Aggregate::new("window_funnel", &[], 4..=3 + CONDITIONS_MAX, |call| {
        let seconds = constant_integer(call.argument(0)?, "window_funnel's window", 0..=i64::MAX)?;
        let mode = constant_text(call.argument(1)?, "window_funnel's mode")?;
        let funnel = Funnel::new(seconds, &mode, call.arguments.len() - 3)?;
        let name = format!("window_funnel[{seconds}, {mode}]");
        timeline(&call, name, 2, SqlType::Int, move |events| funnel.longest_chain(events))
    }),
    Aggregate::new("sequence_match", &[], 3..=2 + CONDITIONS_MAX, |call| {
        sequence(call, SqlType::Boolean)
    }),
    Aggregate::new("sequence_count", &[], 3..=2 + CONDITIONS_MAX, |call| {
        Ok(AggregateCall { finish: zero_if_null, ..sequence(call, SqlType::BigInt)? })
    }),
];

fn conditions(call: &Call, first: usize) -> Result<Vec<Typed>> {
    (first..call.arguments.len()).map(|position| condition(call, position)).collect()
}

fn sequence(call: Call, ty: SqlType) -> Result<AggregateCall> {
    let text = constant_text(call.argument(0)?, &format!("{}'s pattern", call.name))?;
    let pattern = Pattern::parse(&text, call.arguments.len() - 2)?;
    let name = format!("{}[{}]", call.name, string_quoted(&text));
    timeline(&call, name, 1, ty, move |events| pattern.count_matches(events))
}

/// The argument at `position` is the time, and the conditions follow it.
fn timeline(
    call: &Call,
    name: String,
    position: usize,
    ty: SqlType,
    measure: impl Fn(&[Event]) -> usize + Send + Sync + 'static,
) -> Result<AggregateCall> {
    let time = match call.argument(position)? {
        time if time.ty.is_timestamptz() => time,
        time if time.ty.is_date_or_datetime() || time.ty.is_text() || time.ty == SqlType::Null => {
            implicit(time, &SqlType::DateTime { precision: SqlType::FRACTION_DIGITS_MAX })?
        }
        other => return Err(wrong_type(call.name, "a DATE or DATETIME", &other.ty)),
    };
    let arguments = [vec![time], conditions(call, position + 1)?].concat();
    call.fold(name, Timeline { measure: Box::new(measure) }, arguments, ty)
}

/// A function from a row to the conditions that it meets.
fn condition_bits(columns: &[ArrayRef]) -> impl Fn(usize) -> u64 {
    let columns: Vec<_> = columns.iter().rev().map(|column| column.as_boolean()).collect();
    move |row| columns.iter().fold(0, |bits, column| (bits << 1) | u64::from(column.value(row)))
}

struct Retention {
    condition_count: usize,
}

impl Fold for Retention {
    type State = Option<u64>;
    const GROWS: bool = false;

    fn reader<'a>(
        &'a self,
        columns: &'a [ArrayRef],
    ) -> Result<impl FnMut(&mut Option<u64>, usize) -> Result<()> + 'a> {
        let conditions = condition_bits(columns);
        Ok(move |met: &mut Option<u64>, row| {
            *met.get_or_insert(0) |= conditions(row);
            Ok(())
        })
    }

    fn write(&self, met: &Option<u64>, out: &mut Vec<u8>) {
        out.extend(met.iter().flat_map(|met| met.to_le_bytes()));
    }

    fn merge(&self, met: &mut Option<u64>, mut written: &[u8]) -> Result<()> {
        if !written.is_empty() {
            *met.get_or_insert(0) |= u64::from_le_bytes(take_array(&mut written)?);
        }
        Ok(())
    }

    fn finish(&self, states: &mut [Option<u64>], _: &DataType) -> Result<ArrayRef> {
        let retained = (states.iter().flatten())
            .flat_map(|met| (0..self.condition_count).map(move |bit| met & (met >> bit) & 1 == 1));
        let retained = BooleanArray::from(retained.collect::<Vec<_>>());
        let sizes = states.iter().map(|met| met.map_or(0, |_| self.condition_count)).collect();
        arrays(Arc::new(retained), sizes, Some(states.iter().map(Option::is_some).collect()))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Event {
    micros: i64,
    /// Never zero.
    conditions: u64,
}

type Measure = Box<dyn Fn(&[Event]) -> usize + Send + Sync>;

struct Timeline {
    /// Of the events in order.
    measure: Measure,
}

impl Fold for Timeline {
    /// `None` until a row comes, even one that meets no condition.
    type State = Option<Vec<Event>>;
    const GROWS: bool = true;

    fn reader<'a>(
        &'a self,
        columns: &'a [ArrayRef],
    ) -> Result<impl FnMut(&mut Self::State, usize) -> Result<()> + 'a> {
        let times = columns[0].as_primitive::<TimestampMicrosecondType>();
        let conditions = condition_bits(&columns[1..]);
        Ok(move |events: &mut Self::State, row| {
            let event = Event { micros: times.value(row), conditions: conditions(row) };
            events.get_or_insert_default().extend((event.conditions != 0).then_some(event));
            Ok(())
        })
    }

    fn write(&self, events: &Self::State, out: &mut Vec<u8>) {
        out.push(events.is_some().into());
        for event in events.iter().flatten() {
            out.extend(event.micros.to_le_bytes());
            out.extend(event.conditions.to_le_bytes());
        }
    }

    fn merge(&self, events: &mut Self::State, mut written: &[u8]) -> Result<()> {
        if take_array(&mut written)? == [0] {
            return Ok(());
        }
        let events = events.get_or_insert_default();
        while !written.is_empty() {
            events.push(Event {
                micros: i64::from_le_bytes(take_array(&mut written)?),
                conditions: u64::from_le_bytes(take_array(&mut written)?),
            });
        }
        Ok(())
    }

    fn finish(&self, states: &mut [Self::State], result: &DataType) -> Result<ArrayRef> {
        let measure = |events: &mut Vec<Event>| {
            events.sort_unstable();
            (self.measure)(events) as i64
        };
        let results: Int64Array =
            states.iter_mut().map(|events| events.as_mut().map(measure)).collect();
        Ok(cast(&results, result)?)
    }

    fn heap_bytes(events: &Self::State) -> usize {
        events.as_ref().map_or(0, |events| events.capacity() * size_of::<Event>())
    }
}
