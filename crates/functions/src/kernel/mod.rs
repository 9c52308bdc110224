//! The one DataFusion scalar function behind every operator, cast and function of ours.
//!
//! Invariant: a kernel's name, with its argument and result types, determines what it computes.
//! Equality rests on that, and so does DataFusion, which tells columns apart by their display
//! names. Whatever a body captures must therefore be in the name, or follow from the types.

mod allowance;
mod batch;
mod lazy_coalesce;
mod once;
mod values;

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Result as DataFusionResult, ScalarValue};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};
use nerite_types::{Result, SqlType};

use self::allowance::Allowance;
pub(crate) use self::allowance::check_memory;
pub use self::allowance::limit_function_memory;
pub(crate) use self::batch::{Batch, TEXT_VALUE_BYTES_MAX, TextOut};
pub(crate) use self::lazy_coalesce::lazy_coalesce;
pub(crate) use self::once::{batch_of, evaluate_once, is_copyable, kept_apart, opaque};
pub(crate) use self::values::{Input, Output};
use crate::{Typed, sketch};

/// Computes a whole batch.
pub(crate) trait Body: Fn(&Batch) -> Result<ArrayRef> + Send + Sync + 'static {}
impl<F: Fn(&Batch) -> Result<ArrayRef> + Send + Sync + 'static> Body for F {}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Nulls {
    FromArguments,
    Possible,
    Never,
}

/// A call under construction. By default it is immutable, and NULL only where an argument is.
pub(crate) struct Kernel {
    name: String,
    arguments: Vec<Typed>,
    nulls: Nulls,
    volatility: Volatility,
}

impl Kernel {
    pub fn new(name: impl Into<String>, arguments: Vec<Typed>) -> Self {
        let (nulls, volatility) = (Nulls::FromArguments, Volatility::Immutable);
        Self { name: name.into(), arguments, nulls, volatility }
    }

    /// Adds something that the body captures to the name.
    pub fn parameter(self, value: impl fmt::Display) -> Self {
        Self { name: format!("{}[{value}]", self.name), ..self }
    }

    /// May be NULL although no argument is.
    pub fn nullable(self) -> Self {
        Self { nulls: Nulls::Possible, ..self }
    }

    pub fn never_null(self) -> Self {
        Self { nulls: Nulls::Never, ..self }
    }

    pub fn volatile(self) -> Self {
        Self { volatility: Volatility::Volatile, ..self }
    }

    pub fn returns(self, ty: SqlType, body: impl Body) -> Result<Typed> {
        sketch::check_not_contained(&ty)?;
        Ok(Typed::new(self.returns_arrow(ty.to_arrow(), body), ty))
    }

    /// For a result that has no Doris type.
    pub fn returns_arrow(self, result: DataType, body: impl Body) -> Expr {
        self.finish(result, Box::new(body))
    }

    fn finish(self, result: DataType, body: Box<dyn Body>) -> Expr {
        let Self { name, arguments, nulls, volatility } = self;
        let literals: Option<Vec<_>> = (arguments.iter())
            .map(|argument| argument.as_literal().cloned().map(ColumnarValue::Scalar))
            .collect();
        let parameters = arguments.iter().map(|argument| argument.ty.to_arrow()).collect();
        let signature = if arguments.is_empty() {
            Signature::nullary(volatility)
        } else {
            Signature::user_defined(volatility)
        };
        let identity = Identity { name, signature, parameters, result, nulls };
        let function = Function { identity, body };
        if volatility == Volatility::Immutable
            && let Some(literals) = literals
            && let Ok(ColumnarValue::Scalar(value)) = function.evaluate(literals, 1)
        {
            return Expr::Literal(value, None);
        }
        ScalarUDF::from(function)
            .call(arguments.into_iter().map(|argument| argument.expr).collect())
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Identity {
    name: String,
    signature: Signature,
    parameters: Vec<DataType>,
    result: DataType,
    nulls: Nulls,
}

struct Function {
    identity: Identity,
    body: Box<dyn Body>,
}

impl Function {
    fn evaluate(&self, arguments: Vec<ColumnarValue>, rows: usize) -> Result<ColumnarValue> {
        let is_constant = self.identity.signature.volatility == Volatility::Immutable
            && arguments.iter().all(|argument| matches!(argument, ColumnarValue::Scalar(_)));
        // With no rows nothing is computed, so nothing can fail.
        if rows == 0 {
            return Ok(ColumnarValue::Array(arrow::array::new_empty_array(&self.identity.result)));
        }
        let rows = if is_constant { 1 } else { rows };
        let _allowance = Allowance::open();
        let values = (self.body)(&Batch::new(arguments, rows, self.identity.result.clone())?)?;
        Ok(if is_constant {
            ColumnarValue::Scalar(ScalarValue::try_from_array(&values, 0)?)
        } else {
            ColumnarValue::Array(values)
        })
    }
}

impl ScalarUDFImpl for Function {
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

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> DataFusionResult<FieldRef> {
        let nullable = match self.identity.nulls {
            Nulls::FromArguments => call.arg_fields.iter().any(|field| field.is_nullable()),
            Nulls::Possible => true,
            Nulls::Never => false,
        };
        Ok(Arc::new(Field::new(self.name(), self.identity.result.clone(), nullable)))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> DataFusionResult<ColumnarValue> {
        Ok(self.evaluate(call.args, call.number_rows)?)
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.identity.fmt(out)
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.identity == other.identity
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity.hash(state);
    }
}
