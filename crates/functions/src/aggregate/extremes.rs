//! The least and greatest values, and the values that go with them.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{ArrayRef, new_null_array};
use arrow::datatypes::DataType;
use datafusion::functions_aggregate::min_max;
use datafusion::logical_expr::AggregateUDF;
use nerite_types::{Error, Result, SqlType};

use super::fold::{Codec, Fold, folding, put_piece, take_piece};
use super::sliding::WithoutRetraction;
use super::{Aggregate, AggregateCall, Call};
use crate::coerce::concrete;
use crate::operators::keys::check_ordered;
use crate::{Typed, canonical};

pub(super) static FUNCTIONS: &[Aggregate] = &[
    Aggregate::new("min", &[], 1..=1, |call| {
        native(&call, min_max::min_udaf(), ordered(&call, 0)?)
    }),
    Aggregate::new("max", &[], 1..=1, |call| {
        native(&call, min_max::max_udaf(), ordered(&call, 0)?)
    }),
    Aggregate::new("any_value", &["any"], 1..=1, any_value),
    Aggregate::new("min_by", &[], 2..=2, |call| by_key(call, Ordering::Less)),
    Aggregate::new("max_by", &[], 2..=2, |call| by_key(call, Ordering::Greater)),
];

fn ordered(call: &Call, position: usize) -> Result<Typed> {
    let value = call.argument(position)?;
    if matches!(value.ty, SqlType::Map { .. }) {
        return Err(Error::unsupported(format_args!("{} of a MAP", call.name)));
    }
    check_ordered(&value.ty)?;
    canonical(concrete(value)?)
}

fn native(call: &Call, inner: Arc<AggregateUDF>, value: Typed) -> Result<AggregateCall> {
    let function = WithoutRetraction::new(call.name, inner);
    Ok(AggregateCall::new(function, vec![value.expr], false, value.ty))
}

/// The least value will do, and is the same in every run.
fn any_value(call: Call) -> Result<AggregateCall> {
    let value = concrete(call.argument(0)?)?;
    if value.ty.is_nested() {
        // DataFusion's `min` takes no MAP, and its `first_value` does not skip NULL.
        return best_row(call.name, vec![value, Typed::boolean(true)], Ordering::Less);
    }
    native(&call, min_max::min_udaf(), value)
}

fn by_key(call: Call, wanted: Ordering) -> Result<AggregateCall> {
    best_row(call.name, vec![concrete(call.argument(0)?)?, ordered(&call, 1)?], wanted)
}

/// The arguments are the value and its key.
fn best_row(name: &str, arguments: Vec<Typed>, wanted: Ordering) -> Result<AggregateCall> {
    let (values, keys) = (Codec::new(&arguments[..1])?, Codec::new(&arguments[1..])?);
    let ty = arguments[0].ty.clone();
    Ok(folding(name.into(), ByKey { values, keys, wanted }, arguments, ty))
}

struct ByKey {
    values: Codec,
    keys: Codec,
    wanted: Ordering,
}

/// The best row so far. No value is encoded as no bytes, so an empty key means no row.
#[derive(Default)]
struct Best {
    key: Vec<u8>,
    value: Vec<u8>,
}

impl ByKey {
    /// The value settles a tie, so that the result does not depend on the order of the rows.
    fn offer(&self, best: &mut Best, key: &[u8], value: &[u8]) {
        if best.key.is_empty() || (key, value).cmp(&(&best.key, &best.value)) == self.wanted {
            key.clone_into(&mut best.key);
            value.clone_into(&mut best.value);
        }
    }
}

impl Fold for ByKey {
    type State = Best;
    const GROWS: bool = false;

    fn reader<'a>(
        &'a self,
        columns: &'a [ArrayRef],
    ) -> Result<impl FnMut(&mut Best, usize) -> Result<()> + 'a> {
        let (values, keys) = (self.values.encode(columns)?, self.keys.encode(&columns[1..])?);
        Ok(move |best: &mut Best, row| {
            self.offer(best, keys.row(row).data(), values.row(row).data());
            Ok(())
        })
    }

    fn write(&self, best: &Best, out: &mut Vec<u8>) {
        put_piece(out, &best.key);
        out.extend_from_slice(&best.value);
    }

    fn merge(&self, best: &mut Best, mut written: &[u8]) -> Result<()> {
        let key = take_piece(&mut written)?;
        if !key.is_empty() {
            self.offer(best, key, written);
        }
        Ok(())
    }

    fn finish(&self, states: &mut [Best], result: &DataType) -> Result<ArrayRef> {
        let null = self.values.encode(&[new_null_array(result, 1)])?;
        let values = (states.iter())
            .map(|best| if best.key.is_empty() { null.row(0).data() } else { &best.value[..] });
        self.values.decode_one(values)
    }

    fn heap_bytes(best: &Best) -> usize {
        best.key.capacity() + best.value.capacity()
    }
}
