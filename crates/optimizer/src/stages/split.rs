//! Cuts a statement's plans into stages, from the scans up. The same plans always give the same
//! stages, so a worker can find its own by number.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, Subquery, TableScan, lit};
use nerite_types::Error;

use super::exchange::Exchange;
use super::place::{Input, Need, Placement, placement};
use super::{Delivery, Stage};
use crate::build;
use crate::estimate::Estimate;
use crate::optimized::Part;
use crate::shared::SharedTable;

pub(crate) struct Splitter<'a> {
    /// The rows that a scan reads, if workers can share it.
    pub(crate) shareable_rows: &'a dyn Fn(&TableScan) -> Result<Option<usize>>,
    /// Fewer are not worth sharing out.
    pub(crate) rows_min: usize,
    pub(crate) worker_count: usize,
    pub(crate) has_ordered_joins: bool,
    pub(crate) stages: Vec<Stage>,
    /// Each comes after those that it reads.
    pub(crate) shared: Vec<(Arc<SharedTable>, Part)>,
    /// A subquery must have one value for all, so it becomes a shared plan. Each has its reader here.
    pub(crate) subqueries: Vec<(Subquery, LogicalPlan)>,
}

/// A plan whose inputs have been cut off where they must be.
struct Placed {
    plan: LogicalPlan,
    input: Input,
    estimate: Option<Estimate>,
}

impl Splitter<'_> {
    /// What the coordinator does of `part`.
    pub(crate) fn split(&mut self, part: &Part) -> Result<Part> {
        self.has_ordered_joins = part.has_ordered_joins;
        let placed = self.place(&part.plan)?;
        let plan = self.on_coordinator(placed)?;
        Ok(self.part(plan))
    }

    #[recursive::recursive]
    fn place(&mut self, node: &LogicalPlan) -> Result<Placed> {
        let inputs = node.inputs().into_iter().map(|input| self.place(input));
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        let known: Vec<_> = inputs.iter().map(|placed| placed.input).collect();
        let estimates: Option<Vec<_>> = inputs.iter().map(|it| it.estimate.clone()).collect();
        let estimate = estimates.and_then(|estimates| Estimate::of(node, &estimates));
        let mut rows = known.iter().map(|input| input.rows).fold(1.0, f64::max);
        let mut how = match known.iter().any(|input| input.is_spread) {
            true => placement(node, &known, self.worker_count),
            false => Placement::Coordinator,
        };
        if let LogicalPlan::TableScan(scan) = node
            && let Some(read) = (self.shareable_rows)(scan)?
        {
            rows = read as f64;
            if read >= self.rows_min {
                how = Placement::Spread(Vec::new());
            }
        }
        let rows = estimate.as_ref().map_or(rows, |estimate| estimate.rows);
        let (inputs, is_spread) = self.deliver(node, inputs, how, rows)?;
        let plan = self.with_subquery_values(with_inputs(node.clone(), inputs)?, is_spread)?;
        Ok(Placed { plan, input: Input { is_spread, rows }, estimate })
    }

    /// The node's new inputs, and whether it is spread. It gives about `rows` rows.
    fn deliver(
        &mut self,
        node: &LogicalPlan,
        inputs: Vec<Placed>,
        how: Placement,
        rows: f64,
    ) -> Result<(Vec<LogicalPlan>, bool)> {
        let plans = |inputs: Vec<Placed>| inputs.into_iter().map(|placed| placed.plan).collect();
        Ok(match (how, node) {
            (Placement::Spread(needs), _) => {
                let met = inputs.into_iter().zip(needs).map(|(input, need)| self.meet(input, need));
                (met.collect::<Result<_>>()?, true)
            }
            (Placement::Phases, LogicalPlan::Aggregate(aggregate)) => {
                let key_count = aggregate.group_expr_len()?;
                let is_spread = key_count > 0 && rows >= self.rows_min as f64;
                let delivery = match is_spread {
                    true => Delivery::Shuffle((0..key_count).collect()),
                    false => Delivery::Gather,
                };
                let first = self.part(with_inputs(node.clone(), plans(inputs))?);
                let stage = self.add(Part { gives_states: true, ..first }, true, delivery)?;
                let schema = Arc::clone(aggregate.input.schema());
                (vec![Exchange { stage, schema, brings_states: true }.into_plan()], is_spread)
            }
            (Placement::Trimmed(trimmer), _) => {
                let trimmed = with_inputs(*trimmer, plans(inputs))?;
                (vec![self.cut(trimmed, true, Vec::new(), Delivery::Gather)?], false)
            }
            _ => {
                let gathered = inputs.into_iter().map(|input| self.on_coordinator(input));
                (gathered.collect::<Result<_>>()?, false)
            }
        })
    }

    fn on_coordinator(&mut self, placed: Placed) -> Result<LogicalPlan> {
        match placed.input.is_spread {
            true => self.cut(placed.plan, true, Vec::new(), Delivery::Gather),
            false => Ok(placed.plan),
        }
    }

    fn meet(&mut self, Placed { plan, input, .. }: Placed, need: Need) -> Result<LogicalPlan> {
        let mut added = Vec::new();
        let delivery = match need {
            Need::Dealt if input.is_spread => return Ok(plan),
            Need::Dealt => Delivery::Gather,
            Need::Whole => Delivery::Broadcast,
            Need::Together(keys) => {
                let schema = plan.schema();
                let position = |key: Expr| {
                    let own = key.try_as_col().and_then(|it| schema.maybe_index_of_column(it));
                    own.unwrap_or_else(|| {
                        added.push(key.unalias().alias(format!("#key{}", added.len())));
                        schema.fields().len() + added.len() - 1
                    })
                };
                Delivery::Shuffle(keys.into_iter().map(position).collect())
            }
        };
        self.cut(plan, input.is_spread, added, delivery)
    }

    /// Makes a stage of `plan`, with the `added` columns for its delivery. Gives its stand-in.
    fn cut(
        &mut self,
        plan: LogicalPlan,
        is_spread: bool,
        mut added: Vec<Expr>,
        delivery: Delivery,
    ) -> Result<LogicalPlan> {
        let schema = Arc::clone(plan.schema());
        // Rows with no column could not be counted on arrival.
        added.extend(schema.fields().is_empty().then(|| lit(true).alias("#row")));
        let part = self.part(build::extend(plan, added)?);
        let stage = self.add(part, is_spread, delivery)?;
        Ok(Exchange { stage, schema, brings_states: false }.into_plan())
    }

    fn add(&mut self, part: Part, is_spread: bool, delivery: Delivery) -> Result<usize> {
        let inputs = Exchange::stages_read_by(&part.plan)?;
        self.stages.push(Stage { is_spread, delivery, inputs, part });
        Ok(self.stages.len() - 1)
    }

    fn part(&self, plan: LogicalPlan) -> Part {
        Part { has_ordered_joins: self.has_ordered_joins, ..Part::of(plan) }
    }

    fn with_subquery_values(&mut self, node: LogicalPlan, is_spread: bool) -> Result<LogicalPlan> {
        let replaced = node.map_subqueries(|subquery| {
            let LogicalPlan::Subquery(subquery) = subquery else {
                return Err(Error::internal("a subquery is of another kind").into());
            };
            let mut reader = self.reader_of(&subquery)?;
            if is_spread {
                reader = self.cut(reader, false, Vec::new(), Delivery::Broadcast)?;
            }
            let subquery = Subquery { subquery: Arc::new(reader), ..subquery };
            Ok(Transformed::yes(LogicalPlan::Subquery(subquery)))
        });
        replaced.data()
    }

    fn reader_of(&mut self, subquery: &Subquery) -> Result<LogicalPlan> {
        if let Some((_, reader)) = self.subqueries.iter().find(|(known, _)| known == subquery) {
            return Ok(reader.clone());
        }
        let placed = self.place(&subquery.subquery)?;
        let plan = self.on_coordinator(placed)?;
        let (table, reader) = SharedTable::for_subquery(self.subqueries.len(), &plan)?;
        self.shared.push((table, self.part(plan)));
        self.subqueries.push((subquery.clone(), reader.clone()));
        Ok(reader)
    }
}

/// The inputs have the schemas of the node's own, so it keeps its schema.
fn with_inputs(node: LogicalPlan, inputs: Vec<LogicalPlan>) -> Result<LogicalPlan> {
    let mut inputs = inputs.into_iter();
    node.map_children(|own| Ok(Transformed::yes(inputs.next().unwrap_or(own)))).data()
}
