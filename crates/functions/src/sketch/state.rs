//! AGG_STATE: an aggregate's partial result, in a form of our own that outlives any release.
//!
//! The state of an aggregate over sketches is the sketch. Any other is one or two [`Part`]s:
//!
//! | Function | Parts |
//! |---|---|
//! | `count`, `sum` | the count, or the sum |
//! | `avg` | the sum, the count |
//! | `min`, `max`, `any_value` | the value |
//! | `min_by`, `max_by` | the value, its key |
//! | `group_concat` | the text so far, the separator |

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BinaryViewArray};
use arrow::datatypes::i256;
use nerite_types::{Error, ErrorKind, Result, SqlType, StateFunction};

use super::parts::{self, Part};
use super::reader::Reader;
use super::{EMPTY, Union, bytes_of, damaged};
use crate::Typed;
use crate::coerce::{AVERAGE_SCALE_MIN, concrete, implicit, to_number};
use crate::exact::power_of_ten;
use crate::kernel::{Batch, Kernel, TEXT_VALUE_BYTES_MAX};

const NONE: u8 = 0;
const PARTS: u8 = 1;

/// The sketch that is this function's state, if one is.
pub(super) fn sketch_of(function: StateFunction) -> Option<SqlType> {
    use StateFunction::*;
    match function {
        BitmapAgg | BitmapUnion | BitmapUnionCount => Some(SqlType::Bitmap),
        HllUnion | HllUnionAgg => Some(SqlType::Hll),
        QuantileUnion => Some(SqlType::QuantileState),
        Count | Sum | Avg | Min | Max | AnyValue | MinBy | MaxBy | GroupConcat => None,
    }
}

fn signature(ty: &SqlType) -> Result<(StateFunction, &SqlType, &[SqlType])> {
    match ty {
        SqlType::AggState { function, arguments } if !arguments.is_empty() => {
            Ok((*function, &arguments[0], arguments))
        }
        _ => Err(Error::internal(format_args!("{ty} was taken for an AGG_STATE"))),
    }
}

/// None for a state that is a sketch.
fn part_types(ty: &SqlType) -> Result<Vec<SqlType>> {
    use StateFunction::*;
    let (function, first, arguments) = signature(ty)?;
    let sum = match first {
        SqlType::Decimal { scale, .. } => decimal(*scale),
        _ if first.is_float() => SqlType::Double,
        _ => SqlType::LargeInt,
    };
    Ok(match function {
        Count => vec![SqlType::BigInt],
        Sum => vec![sum],
        Avg => vec![sum, SqlType::BigInt],
        Min | Max | AnyValue | MinBy | MaxBy => arguments.to_vec(),
        GroupConcat => vec![SqlType::String; 2],
        BitmapAgg | BitmapUnion | BitmapUnionCount | HllUnion | HllUnionAgg | QuantileUnion => {
            vec![]
        }
    })
}

fn decimal(scale: u8) -> SqlType {
    SqlType::Decimal { precision: SqlType::DECIMAL_PRECISION_MAX, scale }
}

/// The type that the aggregate itself returns, for a state that is not a sketch.
pub(super) fn result_type(ty: &SqlType) -> Result<SqlType> {
    use StateFunction::{Avg, Count, GroupConcat, Sum};
    let (function, first, _) = signature(ty)?;
    Ok(match (function, first) {
        (Sum, SqlType::Decimal { scale, .. }) => decimal(*scale),
        (Avg, SqlType::Decimal { scale, .. }) => decimal(AVERAGE_SCALE_MIN.max(*scale)),
        (Avg, _) | (Sum, SqlType::Float | SqlType::Double) => SqlType::Double,
        (Sum, SqlType::LargeInt) => SqlType::LargeInt,
        (Count | Sum, _) => SqlType::BigInt,
        (GroupConcat, _) => SqlType::String,
        _ => first.clone(),
    })
}

#[derive(Debug)]
pub(super) struct State {
    function: StateFunction,
    /// `None` until a row has counted. A function with one part leaves the second NULL.
    parts: Option<[Part; 2]>,
}

impl State {
    pub fn new(function: StateFunction) -> Self {
        Self { function, parts: None }
    }

    /// A row with a NULL does not count.
    fn of(function: StateFunction, parts: [Part; 2]) -> Self {
        let counts = !parts[..part_count(function)].iter().any(Part::is_null);
        Self { function, parts: counts.then_some(parts) }
    }

    fn read(&mut self, mut reader: Reader) -> Option<()> {
        use StateFunction::*;
        match reader.u8()? {
            NONE => return reader.end(),
            PARTS => {}
            _ => return None,
        }
        let mut new: [Part; 2] = Default::default();
        for part in &mut new[..part_count(self.function)] {
            *part = Part::read(&mut reader)?;
        }
        reader.end()?;
        let new = Self::of(self.function, new).parts?;
        let Some(kept) = &mut self.parts else {
            self.parts = Some(new);
            return Some(());
        };
        let mut keep_if = |position: usize, wanted: Ordering, new: [Part; 2]| {
            if new[position].compare(&kept[position])? == wanted {
                *kept = new;
            }
            Some(())
        };
        match self.function {
            Min | AnyValue => keep_if(0, Ordering::Less, new)?,
            Max => keep_if(0, Ordering::Greater, new)?,
            MinBy => keep_if(1, Ordering::Less, new)?,
            MaxBy => keep_if(1, Ordering::Greater, new)?,
            GroupConcat => {
                let [Part::Text(text), Part::Text(separator)] = kept else { return None };
                text.extend([separator.as_str(), new[0].text()?]);
            }
            _ => {
                for (kept, new) in kept.iter_mut().zip(&new[..part_count(self.function)]) {
                    *kept = kept.plus(new)?;
                }
            }
        }
        Some(())
    }
}

fn part_count(function: StateFunction) -> usize {
    use StateFunction::{Avg, GroupConcat, MaxBy, MinBy};
    if matches!(function, Avg | MinBy | MaxBy | GroupConcat) { 2 } else { 1 }
}

impl Union for State {
    fn absorb(&mut self, bytes: &[u8]) -> Result<()> {
        self.read(Reader(bytes)).ok_or_else(|| damaged("AGG_STATE", bytes))
    }

    fn encode(&self) -> Vec<u8> {
        let Some(parts) = &self.parts else { return EMPTY.to_vec() };
        let mut out = vec![PARTS];
        parts[..part_count(self.function)].iter().for_each(|part| part.write(&mut out));
        out
    }

    fn size(&self) -> usize {
        let texts = self.parts.iter().flatten().filter_map(Part::text);
        size_of::<Self>() + texts.map(str::len).sum::<usize>()
    }
}

/// A state for each row of one column for each part.
fn assemble(function: StateFunction, columns: &[ArrayRef]) -> Result<BinaryViewArray> {
    let columns = columns.iter().map(|column| Ok(parts::from_array(column)?.into_iter()));
    let mut columns = columns.collect::<Result<Vec<_>>>()?.into_iter();
    let (firsts, mut seconds) =
        (columns.next().unwrap_or_default(), columns.next().unwrap_or_default());
    let states = firsts.map(|first| [first, seconds.next().unwrap_or_default()]);
    Ok(BinaryViewArray::from_iter_values(states.map(|parts| State::of(function, parts).encode())))
}

/// The reverse of [`assemble`]. The parts of an empty or NULL state are NULL.
fn split(function: StateFunction, states: &dyn Array) -> Result<(Vec<Part>, Vec<Part>)> {
    let parts = bytes_of(states)?.iter().map(|bytes| {
        let mut state = State::new(function);
        state.absorb(bytes.unwrap_or(EMPTY))?;
        let [first, second] = state.parts.unwrap_or_default();
        Ok((first, second))
    });
    parts.collect()
}

/// `f_state`, for a function whose state is not a sketch: the state of one row.
pub(crate) fn state_of_row(function: StateFunction, arguments: Vec<Typed>) -> Result<Typed> {
    use StateFunction::{Avg, Count, GroupConcat, Sum};
    let prepare = |value: Typed| match function {
        Sum | Avg if value.ty.is_text() => to_number(value),
        GroupConcat if !value.ty.is_text() => implicit(value, &SqlType::String),
        _ => concrete(value),
    };
    let mut values = arguments.into_iter().map(prepare).collect::<Result<Vec<_>>>()?;
    let ty = function.state_type(values.iter().map(|value| value.ty.clone()).collect())?;
    match function {
        Count => {
            let ones = Kernel::new("one", values);
            values = vec![ones.returns(SqlType::BigInt, |batch: &Batch| batch.each(|_| 1i64))?];
        }
        Avg => values.push(Typed::bigint(1)),
        GroupConcat => values.resize(2, Typed::string(",")),
        _ => {}
    }
    Kernel::new(format!("{}_state", function.name()), values)
        .never_null()
        .returns(ty, move |batch| Ok(Arc::new(assemble(function, &batch.arrays()?)?)))
}

/// Between states of one function: `convert` casts the values that they hold.
pub(crate) fn convert_states(
    states: &ArrayRef,
    from: &SqlType,
    to: &SqlType,
    convert: impl Fn(&ArrayRef, &SqlType, &SqlType) -> Result<ArrayRef>,
) -> Result<ArrayRef> {
    let (function, from, to) = (signature(from)?.0, part_types(from)?, part_types(to)?);
    if from == to {
        return Ok(Arc::clone(states));
    }
    let (firsts, seconds) = split(function, states)?;
    let columns = ([firsts, seconds].into_iter().zip(from.iter().zip(&to)))
        .map(|(values, (from, to))| convert(&parts::to_array(&values, from)?, from, to));
    let converted = assemble(function, &columns.collect::<Result<Vec<_>>>()?)?;
    let (views, buffers, _) = converted.into_parts();
    Ok(Arc::new(BinaryViewArray::try_new(views, buffers, states.nulls().cloned())?))
}

/// What the aggregate returns for each state, in the type of [`result_type`].
pub(super) fn results(ty: &SqlType, states: &dyn Array) -> Result<ArrayRef> {
    let ((function, first, _), result) = (signature(ty)?, result_type(ty)?);
    let (mut values, counts) = split(function, states)?;
    for (value, count) in values.iter_mut().zip(&counts) {
        match (function, &*value, count) {
            (StateFunction::Count, Part::Null, _) => *value = Part::Integer(i256::ZERO),
            (StateFunction::Avg, sum, Part::Integer(count)) => {
                *value =
                    average(sum, *count, first).ok_or_else(|| damaged("AGG_STATE", &[PARTS]))?;
            }
            (StateFunction::GroupConcat, Part::Text(text), _)
                if text.len() > TEXT_VALUE_BYTES_MAX =>
            {
                let mib = TEXT_VALUE_BYTES_MAX >> 20;
                let message = format!("group_concat's result is over the limit of {mib} MiB");
                return Err(Error::new(ErrorKind::Limit, message));
            }
            _ => {}
        }
    }
    parts::to_array(&values, &result)
}

/// As `avg` does, drops the decimals that do not fit.
fn average(sum: &Part, count: i256, argument: &SqlType) -> Option<Part> {
    let real = |value: i256| {
        let (low, high) = value.to_parts();
        value.to_i128().map_or(high as f64 * 2f64.powi(128) + low as f64, |value| value as f64)
    };
    Some(match (sum, argument) {
        (Part::Integer(sum), SqlType::Decimal { scale, .. }) => {
            let factor = i256::from_i128(power_of_ten(AVERAGE_SCALE_MIN.saturating_sub(*scale)));
            Part::Integer(sum.checked_mul(factor)?.checked_div(count)?)
        }
        (Part::Integer(sum), _) => Part::Real(real(*sum) / real(count)),
        (Part::Real(sum), _) => Part::Real(sum / real(count)),
        _ => return None,
    })
}
