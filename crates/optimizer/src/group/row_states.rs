//! Turns an operator's input into keys and states with no table: a row for each row, or for each
//! run of neighbours with one key.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::error::Result;
use datafusion::physical_plan::aggregates::evaluate_group_by;

use super::accumulators::Accumulators;
use super::runs::RunFinder;
use super::{Form, Spec};
use crate::batches::batch_of;

pub(super) struct RowStates {
    spec: Arc<Spec>,
    runs: RunFinder,
    /// It holds no state.
    converter: Accumulators,
}

impl RowStates {
    pub(super) fn new(spec: &Arc<Spec>) -> Result<Self> {
        let converter = Accumulators::new(spec)?;
        Ok(Self { spec: Arc::clone(spec), runs: RunFinder::default(), converter })
    }

    pub(super) fn are_possible(&self) -> bool {
        self.spec.group_by.is_single() && self.converter.can_give_each_row_a_state()
    }

    pub(super) fn of(&mut self, batch: &RecordBatch) -> Result<RecordBatch> {
        let mut columns = evaluate_group_by(&self.spec.group_by, batch)?.concat();
        let mut row_count = batch.num_rows();
        match self.runs.find(&columns) {
            Some(runs) => {
                (columns, row_count) = (runs.keys(&columns)?, runs.count());
                let mut accumulators = Accumulators::new(&self.spec)?;
                accumulators.add_input(batch, &runs.spread(|run| run), row_count)?;
                columns.extend(accumulators.finish(Form::States)?);
            }
            None => columns.extend(self.converter.state_of_each_row(batch)?),
        }
        batch_of(&self.spec.state_schema, columns, row_count)
    }
}
