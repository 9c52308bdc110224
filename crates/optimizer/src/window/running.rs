//! `sum`, `count`, `avg`, `min` and `max` of a partition's rows so far.
//!
//! The states of the first three are added up column by column, and the aggregate's own accumulator
//! turns them into results, so that types and ranges are those of a GROUP BY.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowNativeTypeOp, ArrowPrimitiveType, AsArray, BooleanBufferBuilder,
    PrimitiveArray, RecordBatch, UInt32Array, make_comparator,
};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::{SortOptions, concat, take};
use arrow::datatypes::{DataType, Decimal128Type, Decimal256Type, Float64Type, Int64Type};
use datafusion::error::Result;
use datafusion::logical_expr::{EmitTo, WindowFrameBound, WindowFrameUnits};
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::window::PlainAggregateWindowExpr;
use datafusion::physical_plan::WindowExpr;
use nerite_types::{Error, ErrorKind};

use super::Reach;
use crate::batches::{compacted, evaluate_all};
use crate::group::is_columnar;

#[derive(Debug, Clone)]
pub(super) struct Running {
    pub(super) reach: Reach,
    function: Arc<AggregateFunctionExpr>,
    /// For `min` and `max`, how a better value compares. Their state is the best value.
    better: Option<Ordering>,
    /// The state after the latest row.
    latest: Option<Vec<ArrayRef>>,
}

impl Running {
    /// The binder gives no window call a FILTER.
    pub(super) fn of(call: &dyn WindowExpr) -> Option<Self> {
        let function =
            call.as_any().downcast_ref::<PlainAggregateWindowExpr>()?.get_aggregate_expr();
        let frame = call.get_window_frame();
        let reach = match (&frame.end_bound, frame.units) {
            (end, _) if end.is_unbounded() => Reach::Partition,
            (WindowFrameBound::CurrentRow, WindowFrameUnits::Rows) => Reach::Row,
            (WindowFrameBound::CurrentRow, WindowFrameUnits::Range) => Reach::Peers,
            _ => return None,
        };
        let states = function.state_fields().ok()?;
        let better = match function.fun().name() {
            "min" => Some(Ordering::Less),
            "max" => Some(Ordering::Greater),
            "sum" | "count" | "avg" if states.iter().all(|it| adder(it.data_type()).is_some()) => {
                None
            }
            _ => return None,
        };
        let is_plain = frame.start_bound.is_unbounded() && !function.is_distinct();
        // DataFusion has no accumulator for many groups of these, and none is needed.
        let is_flag = better.is_some() && *function.field().data_type() == DataType::Boolean;
        let is_plain = is_plain && !function.field().data_type().is_nested();
        (is_plain && (is_flag || is_columnar(function))).then(|| Self {
            reach,
            function: Arc::new(function.clone()),
            better,
            latest: None,
        })
    }

    /// The state before each row of `batch`, and then after the last. `starts` flags the rows that
    /// begin a partition. The state before the very first row means nothing.
    pub(super) fn advance(
        &mut self,
        batch: &RecordBatch,
        starts: &BooleanBuffer,
    ) -> Result<Vec<ArrayRef>> {
        let mut own = evaluate_all(&self.function.expressions(), batch)?;
        if self.better.is_none() {
            own = self.function.create_groups_accumulator()?.convert_to_state(&own, None)?;
        }
        let latest = self.latest.take();
        let latest = latest.unwrap_or_else(|| own.iter().map(|state| state.slice(0, 1)).collect());
        let states = latest.iter().zip(&own).map(|(latest, own)| {
            let all = concat(&[latest, own])?;
            match self.better {
                Some(better) => best_so_far(&all, starts, better),
                None => adder(all.data_type())
                    .and_then(|add| add(&all, starts))
                    .ok_or_else(|| self.overflow()),
            }
        });
        let states = states.collect::<Result<Vec<_>>>()?;
        self.latest =
            Some(states.iter().map(|it| compacted(&it.slice(batch.num_rows(), 1))).collect());
        Ok(states)
    }

    /// One for each row of `states`.
    pub(super) fn results(&self, states: &[ArrayRef]) -> Result<ArrayRef> {
        if self.better.is_some() {
            return Ok(Arc::clone(&states[0]));
        }
        let (mut accumulator, count) =
            (self.function.create_groups_accumulator()?, states[0].len());
        accumulator.merge_batch(states, &Vec::from_iter(0..count), None, count)?;
        accumulator.evaluate(EmitTo::All)
    }

    /// As of the latest row, if there has been one.
    pub(super) fn latest_result(&self) -> Option<Result<ArrayRef>> {
        self.latest.as_ref().map(|states| self.results(states))
    }

    fn overflow(&self) -> datafusion::error::DataFusionError {
        let name = self.function.fun().name();
        let message = format!("arithmetic overflow: the {name} does not fit its type");
        let error = Error::new(ErrorKind::OutOfRange, message);
        error.with_hint("cast the argument to a wider type, or to DOUBLE").into()
    }
}

type Adder = fn(&ArrayRef, &BooleanBuffer) -> Option<ArrayRef>;

fn adder(ty: &DataType) -> Option<Adder> {
    match ty {
        DataType::Int64 => Some(sums_so_far::<Int64Type>),
        DataType::Float64 => Some(sums_so_far::<Float64Type>),
        DataType::Decimal128(..) => Some(sums_so_far::<Decimal128Type>),
        DataType::Decimal256(..) => Some(sums_so_far::<Decimal256Type>),
        _ => None,
    }
}

/// `starts` has a flag for each value but the first. `None` if a sum overflows.
fn sums_so_far<T: ArrowPrimitiveType>(
    values: &ArrayRef,
    starts: &BooleanBuffer,
) -> Option<ArrayRef> {
    let values = values.as_primitive::<T>();
    let (mut sums, mut valid) = (values.values().to_vec(), BooleanBufferBuilder::new(values.len()));
    let (mut sum, mut has_value) = (T::Native::ZERO, false);
    for (row, value) in sums.iter_mut().enumerate() {
        if row > 0 && starts.value(row - 1) {
            (sum, has_value) = (T::Native::ZERO, false);
        }
        if values.is_valid(row) {
            (sum, has_value) = (sum.add_checked(*value).ok()?, true);
        }
        *value = sum;
        valid.append(has_value);
    }
    let nulls = Some(NullBuffer::new(valid.finish())).filter(|nulls| nulls.null_count() > 0);
    Some(Arc::new(
        PrimitiveArray::<T>::new(sums.into(), nulls).with_data_type(values.data_type().clone()),
    ))
}

/// `starts` has a flag for each value but the first.
fn best_so_far(values: &ArrayRef, starts: &BooleanBuffer, better: Ordering) -> Result<ArrayRef> {
    let order = SortOptions { descending: better.is_gt(), nulls_first: false };
    let (compare, mut best) = (make_comparator(values, values, order)?, 0);
    let rows = (0..values.len()).map(|row| {
        if row == 0 || starts.value(row - 1) || compare(row, best).is_lt() {
            best = row;
        }
        best as u32
    });
    Ok(take(values, &UInt32Array::from_iter_values(rows), None)?)
}
