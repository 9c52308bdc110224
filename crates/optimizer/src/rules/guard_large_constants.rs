//! Checks the memory before a large array, map or struct that is constant is copied into every row
//! of a batch. A function takes a constant as it is, so its arguments are left alone.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::UInt32Array;
use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryPool;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, LogicalPlan, ReturnFieldArgs, ScalarFunctionArgs,
    ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

use crate::repeats::take_within;

const SMALL_BYTES_MAX: usize = 2 << 10;

/// `None` if there is nothing to guard.
pub(crate) fn guard_large_constants(
    plan: &LogicalPlan,
    pool: &Arc<dyn MemoryPool>,
) -> Result<Option<LogicalPlan>> {
    let search = plan.apply_with_subqueries(|node| {
        node.apply_expressions(|expr| {
            Ok(if expr.exists(|part| Ok(may_be_large(part)))? {
                TreeNodeRecursion::Stop
            } else {
                TreeNodeRecursion::Continue
            })
        })
    })?;
    if search != TreeNodeRecursion::Stop {
        return Ok(None);
    }
    let signature = Signature::any(1, Volatility::Immutable);
    let guard = ScalarUDF::from(Repeated { signature, pool: Arc::clone(pool) });
    let guarded = |operand: Expr| {
        let is_large = !operand.any_column_refs()
            && operand.exists(|part| Ok(may_be_large(part)))?
            && !matches!(operand, Expr::AggregateFunction(_) | Expr::WindowFunction(_))
            && operand.get_type(&DFSchema::empty())?.is_nested();
        Ok(if is_large {
            Transformed::yes(guard.call(vec![operand]))
        } else {
            Transformed::no(operand)
        })
    };
    let plan = plan.clone().transform_up_with_subqueries(|node| {
        node.map_expressions(|expr| {
            expr.transform_up(|part| match part {
                Expr::Alias(_) | Expr::Case(_) | Expr::AggregateFunction(_) => {
                    part.map_children(guarded)
                }
                _ => Ok(Transformed::no(part)),
            })
        })
    });
    plan.data().map(Some)
}

fn may_be_large(expr: &Expr) -> bool {
    match expr {
        Expr::Literal(
            value @ (ScalarValue::List(_) | ScalarValue::Map(_) | ScalarValue::Struct(_)),
            _,
        ) => value.size() > SMALL_BYTES_MAX,
        Expr::ScalarSubquery(query) => {
            query.subquery.schema().fields().iter().any(|it| it.data_type().is_nested())
        }
        _ => false,
    }
}

/// Gives its argument.
#[derive(Debug)]
struct Repeated {
    signature: Signature,
    pool: Arc<dyn MemoryPool>,
}

impl ScalarUDFImpl for Repeated {
    fn name(&self) -> &str {
        "repeated"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(types[0].clone())
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        Ok(Arc::clone(&call.arg_fields[0]))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let ColumnarValue::Scalar(value) = &call.args[0] else { return Ok(call.args[0].clone()) };
        let rows = UInt32Array::from_value(0, call.number_rows);
        take_within(&self.pool, &value.to_array()?, &rows).map(ColumnarValue::Array)
    }
}

impl PartialEq for Repeated {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Repeated {}

impl Hash for Repeated {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}
