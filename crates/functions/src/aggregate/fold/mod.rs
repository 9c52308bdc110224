//! Aggregates written as a plain state that takes one row at a time.
//!
//! A [`Fold`] says what the state is. This module makes a DataFusion aggregate of it, for groups,
//! windows and DISTINCT, and accounts for its memory. A partial state travels as one string of
//! bytes, which means nothing outside its query.
//!
//! Invariant: as for a kernel, the name and the types determine what is computed, so every
//! constant that a fold holds must be in its name.

mod accumulators;
mod distinct;
mod encoding;

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Result as DataFusionResult, ScalarValue};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::{AggregateOrderSensitivity, format_state_name};
use datafusion::logical_expr::{
    Accumulator, AggregateUDFImpl, GroupsAccumulator, Signature, Volatility,
};
use nerite_types::{Result, SqlType};

use self::accumulators::{Groups, Single};
use self::distinct::Distinct;
pub(crate) use self::encoding::Codec;
pub(super) use self::encoding::{Counts, list_offsets, put_piece, take_array, take_piece};
use super::sliding::{Queue, Replay};
use super::{AggregateCall, Call};
use crate::Typed;

pub(crate) trait Fold: Send + Sync + 'static {
    /// The default is the state of no rows.
    type State: Default + Send + Sync;

    /// Whether a state gets larger with its rows, so that a window cannot keep one for each row.
    const GROWS: bool;

    /// Whether an ORDER BY in the call matters. If there is one, a column of binary sort keys
    /// follows the arguments.
    const IS_ORDERED: bool = false;

    /// A row is skipped if any of this many leading arguments is NULL.
    fn strict_arguments(&self) -> usize {
        usize::MAX
    }

    /// A function that adds the row at a position of `columns` to a state.
    fn reader<'a>(
        &'a self,
        columns: &'a [ArrayRef],
    ) -> Result<impl FnMut(&mut Self::State, usize) -> Result<()> + 'a>;

    fn write(&self, state: &Self::State, out: &mut Vec<u8>);

    /// Adds the rows of another state, as [`Fold::write`] wrote it.
    fn merge(&self, state: &mut Self::State, written: &[u8]) -> Result<()>;

    /// One value for each state. A state may be rearranged, but must be able to take more rows.
    fn finish(&self, states: &mut [Self::State], result: &DataType) -> Result<ArrayRef>;

    /// Called twice for each row, so it must not walk the state.
    fn heap_bytes(_state: &Self::State) -> usize {
        0
    }
}

impl Call {
    /// `arguments` are those that vary by row. With DISTINCT, `fold` sees each row of them once.
    pub(crate) fn fold(
        &self,
        name: impl Into<String>,
        fold: impl Fold,
        arguments: Vec<Typed>,
        ty: SqlType,
    ) -> Result<AggregateCall> {
        if !self.distinct {
            return Ok(folding(name.into(), fold, arguments, ty));
        }
        let name = format!("{}[distinct]", name.into());
        Ok(folding(name, Distinct::new(fold, &arguments)?, arguments, ty))
    }
}

/// DataFusion is never told of DISTINCT: its rewrite of that takes only one argument.
pub(crate) fn folding(
    name: String,
    fold: impl Fold,
    arguments: Vec<Typed>,
    ty: SqlType,
) -> AggregateCall {
    let identity = Identity {
        name,
        signature: Signature::user_defined(Volatility::Immutable),
        parameters: arguments.iter().map(|argument| argument.ty.to_arrow()).collect(),
        result: ty.to_arrow(),
    };
    let arguments = arguments.into_iter().map(|argument| argument.expr).collect();
    AggregateCall::new(Folding { identity, fold: Arc::new(fold) }, arguments, false, ty)
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct Identity {
    name: String,
    signature: Signature,
    parameters: Vec<DataType>,
    result: DataType,
}

struct Folding<F> {
    identity: Identity,
    fold: Arc<F>,
}

impl<F: Fold> Folding<F> {
    fn groups(&self, call: &AccumulatorArgs) -> Groups<F> {
        let order = call.order_bys.iter().filter(|_| F::IS_ORDERED).map(|key| key.options);
        Groups::new(Arc::clone(&self.fold), self.identity.result.clone(), order.collect())
    }
}

impl<F: Fold> AggregateUDFImpl for Folding<F> {
    fn name(&self) -> &str {
        &self.identity.name
    }

    fn signature(&self) -> &Signature {
        &self.identity.signature
    }

    fn coerce_types(&self, _: &[DataType]) -> DataFusionResult<Vec<DataType>> {
        Ok(self.identity.parameters.clone())
    }

    fn return_type(&self, _: &[DataType]) -> DataFusionResult<DataType> {
        Ok(self.identity.result.clone())
    }

    fn default_value(&self, _: &DataType) -> DataFusionResult<ScalarValue> {
        let result = self.fold.finish(&mut [F::State::default()], &self.identity.result)?;
        ScalarValue::try_from_array(&result, 0)
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        if F::IS_ORDERED {
            AggregateOrderSensitivity::Beneficial
        } else {
            AggregateOrderSensitivity::Insensitive
        }
    }

    fn with_beneficial_ordering(
        self: Arc<Self>,
        _: bool,
    ) -> DataFusionResult<Option<Arc<dyn AggregateUDFImpl>>> {
        Ok(Some(self))
    }

    fn state_fields(&self, call: StateFieldsArgs) -> DataFusionResult<Vec<FieldRef>> {
        let name = format_state_name(call.name, "state");
        Ok(vec![Arc::new(Field::new(name, DataType::LargeBinary, true))])
    }

    fn accumulator(&self, call: AccumulatorArgs) -> DataFusionResult<Box<dyn Accumulator>> {
        Ok(Box::new(Single::new(self.groups(&call))))
    }

    fn create_sliding_accumulator(
        &self,
        _: AccumulatorArgs,
    ) -> DataFusionResult<Box<dyn Accumulator>> {
        let (fold, result) = (Arc::clone(&self.fold), self.identity.result.clone());
        let sliding = if F::GROWS { Replay::boxed } else { Queue::boxed };
        sliding(Box::new(move || {
            Ok(Box::new(Single::new(Groups::new(Arc::clone(&fold), result.clone(), Vec::new()))))
        }))
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(
        &self,
        call: AccumulatorArgs,
    ) -> DataFusionResult<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(self.groups(&call)))
    }
}

impl<F> fmt::Debug for Folding<F> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.identity.fmt(out)
    }
}

impl<F> PartialEq for Folding<F> {
    fn eq(&self, other: &Self) -> bool {
        self.identity == other.identity
    }
}

impl<F> Eq for Folding<F> {}

impl<F> Hash for Folding<F> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity.hash(state);
    }
}
