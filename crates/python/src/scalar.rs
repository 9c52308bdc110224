//! A Python scalar function as a DataFusion UDF: one round trip per batch.
//!
//! An immutable function is sent each distinct row of arguments once. So a request starts with the
//! `u32` number that each row had in its batch, for error messages, or with nothing if no row was
//! left out. A reply ends with the rows to which `on_error` gave NULL, and the first of the errors.

mod gather;
mod repeats;

use std::sync::Arc;

use arrow::array::{ArrayRef, new_empty_array};
use arrow::compute::{take, take_arrays};
use arrow::datatypes::{DataType, FieldRef, ToByteSlice};
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDFImpl, Signature,
};
use nerite_catalog::Volatility;

pub use self::gather::gather_batches;
use self::repeats::Repeats;
use crate::definition::{check_argument_types, check_nullability};
use crate::lease::Lease;
use crate::wire::{Message, Operation};

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct PythonScalar {
    lease: Arc<Lease>,
    signature: Signature,
    result: FieldRef,
}

impl PythonScalar {
    pub(crate) fn new(lease: Arc<Lease>) -> Self {
        Self { signature: lease.udf_signature(), result: lease.udf_result(), lease }
    }

    fn call(&self, arguments: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        if rows == 0 {
            return Ok(new_empty_array(self.result.data_type()));
        }
        let function = self.lease.function();
        check_argument_types(function, arguments)?;
        let is_immutable = function.volatility == Volatility::Immutable;
        let results = match is_immutable.then(|| Repeats::find(arguments, rows)).flatten() {
            None => self.round_trip(arguments, rows, None)?,
            Some(repeats) => {
                let distinct = take_arrays(arguments, &repeats.first_rows, None)?;
                let results =
                    self.round_trip(&distinct, repeats.first_rows.len(), Some(&repeats))?;
                take(&results, &repeats.places, None)?
            }
        };
        check_nullability(function, &results)?;
        Ok(results)
    }

    fn round_trip(
        &self,
        arguments: &[ArrayRef],
        rows: usize,
        repeats: Option<&Repeats>,
    ) -> Result<ArrayRef> {
        let mut request = Message::request(Operation::Call, 0, 0..rows, false);
        request.push(repeats.map_or(&[], |repeats| repeats.first_rows.values().to_byte_slice()));
        arguments.iter().try_for_each(|argument| request.push_column(argument))?;
        let (results, (failed, first_failure)) = self.lease.call(None, request, |reply| {
            Ok((reply.column(&self.lease.function().return_type, rows)?, reply.failed_rows(rows)?))
        })?;
        if !failed.is_empty() {
            let count = repeats.map_or(failed.len(), |repeats| repeats.rows_among(&failed));
            self.lease.note_failed_rows(count as u64, &first_failure);
        }
        Ok(results)
    }
}

impl ScalarUDFImpl for PythonScalar {
    fn name(&self) -> &str {
        self.result.name()
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.result.data_type().clone())
    }

    fn return_field_from_args(&self, _: ReturnFieldArgs) -> Result<FieldRef> {
        Ok(Arc::clone(&self.result))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let rows = call.number_rows;
        let arguments = call.args.into_iter().map(|argument| argument.into_array_of_size(rows));
        self.call(&arguments.collect::<Result<Vec<_>>>()?, rows).map(ColumnarValue::Array)
    }
}
