//! The states of all of a GROUP BY's aggregates, for numbered groups.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch};
use datafusion::common::cast::as_boolean_array;
use datafusion::error::Result;
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};

use super::{Call, Form, Spec};
use crate::batches::evaluate_all;

pub(super) struct Accumulators {
    spec: Arc<Spec>,
    each: Vec<Box<dyn GroupsAccumulator>>,
}

impl Accumulators {
    pub(super) fn new(spec: &Arc<Spec>) -> Result<Self> {
        let each = spec.calls.iter().map(|call| call.function.create_groups_accumulator());
        Ok(Self { spec: Arc::clone(spec), each: each.collect::<Result<_>>()? })
    }

    /// `batch` is of the operator's input, and `groups` has a number for each of its rows.
    pub(super) fn add_input(
        &mut self,
        batch: &RecordBatch,
        groups: &[usize],
        group_count: usize,
    ) -> Result<()> {
        if self.spec.input == Form::States {
            return self.add_states(self.spec.states_in(batch), groups, group_count);
        }
        for (accumulator, call) in self.each.iter_mut().zip(&self.spec.calls) {
            let (arguments, filter) = operands(call, batch)?;
            accumulator.update_batch(&arguments, groups, filter.as_ref(), group_count)?;
        }
        Ok(())
    }

    pub(super) fn add_states(
        &mut self,
        mut states: &[ArrayRef],
        groups: &[usize],
        group_count: usize,
    ) -> Result<()> {
        for (accumulator, call) in self.each.iter_mut().zip(&self.spec.calls) {
            let (own, rest) = states.split_at(call.state_count);
            accumulator.merge_batch(own, groups, None, group_count)?;
            states = rest;
        }
        Ok(())
    }

    pub(super) fn can_give_each_row_a_state(&self) -> bool {
        self.spec.input == Form::States || self.each.iter().all(|it| it.supports_convert_to_state())
    }

    /// As if each row of this batch of the input were a group.
    pub(super) fn state_of_each_row(&self, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        if self.spec.input == Form::States {
            return Ok(self.spec.states_in(batch).to_vec());
        }
        let mut states = Vec::new();
        for (accumulator, call) in self.each.iter().zip(&self.spec.calls) {
            let (arguments, filter) = operands(call, batch)?;
            states.extend(accumulator.convert_to_state(&arguments, filter.as_ref())?);
        }
        Ok(states)
    }

    pub(super) fn bytes(&self) -> usize {
        self.each.iter().map(|accumulator| accumulator.size()).sum()
    }

    pub(super) fn finish(self, form: Form) -> Result<Vec<ArrayRef>> {
        let mut columns = Vec::new();
        for mut accumulator in self.each {
            match form {
                Form::States => columns.extend(accumulator.state(EmitTo::All)?),
                Form::Values => columns.push(accumulator.evaluate(EmitTo::All)?),
            }
        }
        Ok(columns)
    }
}

fn operands(call: &Call, batch: &RecordBatch) -> Result<(Vec<ArrayRef>, Option<BooleanArray>)> {
    let filter = evaluate_all(call.filter.as_slice(), batch)?;
    let filter = filter.first().map(|filter| as_boolean_array(filter).cloned()).transpose()?;
    Ok((evaluate_all(&call.arguments, batch)?, filter))
}
