//! Takes each shared plan out of a statement, so that it is planned once, and leaves a scan of its
//! result in the place of each copy.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;
use nerite_types::Error;

use super::table::SharedTable;
use super::{Definition, Shared, as_shared};

/// A definition comes after those that it reads. `analyze` settles a plan's types.
pub(crate) fn detach(
    plan: LogicalPlan,
    analyze: &dyn Fn(LogicalPlan) -> Result<LogicalPlan>,
) -> Result<(LogicalPlan, Vec<Definition>)> {
    let readers = count_readers(&plan)?;
    if readers.is_empty() {
        return Ok((analyze(plan)?, Vec::new()));
    }
    let mut detacher = Detacher { readers, analyze, definitions: Vec::new(), scan_count: 0 };
    Ok((analyze(detacher.detach(plan)?)?, detacher.definitions))
}

/// Only the first copy of a plan is kept, so the readers within the others do not count.
fn count_readers(plan: &LogicalPlan) -> Result<HashMap<u32, usize>> {
    let mut readers = HashMap::new();
    plan.apply_with_subqueries(|node| {
        let Some(shared) = as_shared(node) else { return Ok(TreeNodeRecursion::Continue) };
        let count = readers.entry(shared.id).or_default();
        *count += 1;
        Ok(if *count == 1 { TreeNodeRecursion::Continue } else { TreeNodeRecursion::Jump })
    })?;
    Ok(readers)
}

struct Detacher<'a> {
    readers: HashMap<u32, usize>,
    analyze: &'a dyn Fn(LogicalPlan) -> Result<LogicalPlan>,
    definitions: Vec<Definition>,
    scan_count: usize,
}

impl Detacher<'_> {
    #[recursive::recursive]
    fn detach(&mut self, plan: LogicalPlan) -> Result<LogicalPlan> {
        plan.transform_down_with_subqueries(|node| {
            let Some(shared) = as_shared(&node) else { return Ok(Transformed::no(node)) };
            let replacement = match self.readers.get(&shared.id) {
                // With one reader it can stream.
                Some(1) => self.detach(shared.input.clone())?,
                _ => self.reader(shared)?,
            };
            Ok(Transformed::new(replacement, true, TreeNodeRecursion::Jump))
        })
        .data()
    }

    /// Gives the columns of this copy, under its own names.
    fn reader(&mut self, copy: &Shared) -> Result<LogicalPlan> {
        let table = self.table(copy)?;
        self.scan_count += 1;
        table.reader(format!("#shared{}", self.scan_count), copy.input.schema())
    }

    fn table(&mut self, copy: &Shared) -> Result<Arc<SharedTable>> {
        if let Some(known) = self.definitions.iter().find(|known| known.table.id() == copy.id) {
            return Ok(Arc::clone(&known.table));
        }
        let plan = self.detach(copy.input.clone())?;
        let plan = (self.analyze)(plan)?;
        // Readers find their columns by position.
        if plan.schema().fields().len() != copy.input.schema().fields().len() {
            return Err(Error::internal("the analyzer changed a shared plan's columns").into());
        }
        let table = Arc::new(SharedTable::new(copy.id, plan.schema()));
        self.definitions.push(Definition { table: Arc::clone(&table), plan });
        Ok(table)
    }
}
