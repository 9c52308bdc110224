//! A Python aggregate with DISTINCT or ORDER BY.
//!
//! Merging two Python states would count twice what both have seen, and cannot interleave their
//! rows. So the partial state is each group's rows, and Python runs only when the result is wanted.
//!
//! A row is its sort keys and then its arguments, both in Arrow's row format, in which bytes compare
//! as values do, and last the length of the keys.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, LargeBinaryBuilder, LargeListBuilder};
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, SortField};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{Accumulator, EmitTo, GroupsAccumulator};
use nerite_catalog::Function;
use nerite_types::Error;

use crate::concatenated;
use crate::lease::Lease;
use crate::states::{States, declared_arguments, only_group};

const BATCH_ROWS: usize = 8192;
/// A map's slot, its spare capacity, and the allocator's header.
const ROW_OVERHEAD_BYTES: usize = 64;
const LENGTH_BYTES: usize = size_of::<u64>();

/// Each row, and how often it is to be accumulated.
type Rows = HashMap<Box<[u8]>, usize>;

#[derive(Debug)]
pub(crate) struct Collected {
    lease: Arc<Lease>,
    is_distinct: bool,
    arguments: RowConverter,
    sort_keys: Option<RowConverter>,
    groups: Vec<Rows>,
    row_bytes: usize,
}

pub(crate) fn argument_converter(function: &Function) -> Result<RowConverter> {
    let fields = function.argument_types.iter().map(|ty| SortField::new(ty.to_arrow()));
    RowConverter::new(fields.collect()).map_err(|_| {
        let signature = function.signature();
        Error::unsupported(format!("DISTINCT or ORDER BY with the arguments of {signature}")).into()
    })
}

impl Collected {
    pub(crate) fn state_type() -> DataType {
        DataType::new_large_list(DataType::LargeBinary, true)
    }

    pub(crate) fn new(
        lease: Arc<Lease>,
        call: &AccumulatorArgs,
        group_count: usize,
    ) -> Result<Self> {
        let mut fields = Vec::new();
        for key in call.order_bys {
            fields.push(SortField::new_with_options(key.expr.data_type(call.schema)?, key.options));
        }
        Ok(Self {
            is_distinct: call.is_distinct,
            arguments: argument_converter(lease.function())?,
            sort_keys: (!fields.is_empty()).then(|| RowConverter::new(fields)).transpose()?,
            lease,
            groups: vec![Rows::new(); group_count],
            row_bytes: 0,
        })
    }

    fn insert(&mut self, group: usize, row: &[u8]) {
        match self.groups[group].get_mut(row) {
            Some(_) if self.is_distinct => return,
            Some(count) => *count += 1,
            None => drop(self.groups[group].insert(row.into(), 1)),
        }
        // A repeat takes no room here, but it will in the serialized state.
        self.row_bytes += row.len() + ROW_OVERHEAD_BYTES;
    }

    fn take(&mut self, emit_to: EmitTo) -> Vec<Rows> {
        let groups = emit_to.take_needed(&mut self.groups);
        let rows = groups.iter().flat_map(each);
        self.row_bytes -= rows.map(|row| row.len() + ROW_OVERHEAD_BYTES).sum::<usize>();
        groups
    }

    /// With both DISTINCT and ORDER BY, a value takes the place of its first row.
    fn arguments_in_order<'a>(&self, rows: &'a Rows) -> Vec<&'a [u8]> {
        let mut rows: Vec<&[u8]> = each(rows).collect();
        if self.sort_keys.is_some() {
            rows.sort_unstable();
        }
        rows.iter_mut().for_each(|row| *row = arguments_of(row));
        if self.sort_keys.is_some() && self.is_distinct {
            let mut seen = HashSet::new();
            rows.retain(|arguments| seen.insert(*arguments));
        }
        rows
    }

    fn finish(&self, groups: &[Rows]) -> Result<ArrayRef> {
        let mut results = Vec::new();
        // These states are not charged to the pool, so only a batch of them exists at a time.
        for groups in groups.chunks(BATCH_ROWS) {
            results.push(self.finish_together(groups)?);
        }
        if results.is_empty() {
            return self.finish_together(&[]);
        }
        Ok(concatenated(&results)?)
    }

    fn finish_together(&self, groups: &[Rows]) -> Result<ArrayRef> {
        let mut states = States::new(Arc::clone(&self.lease));
        let parser = self.arguments.parser();
        let mut rows = groups.iter().enumerate().flat_map(|(group, rows)| {
            self.arguments_in_order(rows).into_iter().map(move |row| (group, row))
        });
        loop {
            let (places, batch): (Vec<_>, Vec<_>) = rows.by_ref().take(BATCH_ROWS).unzip();
            if batch.is_empty() {
                return Ok(states.finalize(groups.len())?);
            }
            let arguments =
                self.arguments.convert_rows(batch.iter().map(|row| parser.parse(row)))?;
            states.accumulate(&arguments, &places, None, groups.len())?;
        }
    }
}

fn each(rows: &Rows) -> impl Iterator<Item = &[u8]> {
    rows.iter().flat_map(|(row, &count)| std::iter::repeat_n(row.as_ref(), count))
}

fn arguments_of(row: &[u8]) -> &[u8] {
    let parts = row.split_last_chunk::<LENGTH_BYTES>();
    parts.and_then(|(row, keys)| row.get(u64::from_le_bytes(*keys) as usize..)).unwrap_or_default()
}

fn serialized(groups: &[Rows]) -> ArrayRef {
    let mut lists = LargeListBuilder::new(LargeBinaryBuilder::new());
    for rows in groups {
        lists.append_value(each(rows).map(Some));
    }
    Arc::new(lists.finish())
}

/// Each row that the filter keeps, with its group.
fn kept<'a>(
    groups: &'a [usize],
    filter: Option<&'a BooleanArray>,
) -> impl Iterator<Item = (usize, usize)> + 'a {
    let rows = groups.iter().copied().enumerate();
    rows.filter(move |&(row, _)| filter.is_none_or(|keep| keep.is_valid(row) && keep.value(row)))
}

impl GroupsAccumulator for Collected {
    fn update_batch(
        &mut self,
        columns: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.groups.resize_with(group_count, Rows::new);
        // The only row of an empty grouping set is filtered out, and comes with made-up columns.
        if kept(groups, filter).next().is_none() {
            return Ok(());
        }
        let function = self.lease.function();
        let (arguments, keys) = columns.split_at(function.argument_types.len().min(columns.len()));
        let arguments = self.arguments.convert_columns(declared_arguments(function, arguments)?)?;
        let keys = self.sort_keys.as_ref().map(|sort| sort.convert_columns(keys)).transpose()?;
        let mut bytes = Vec::new();
        for (row, group) in kept(groups, filter) {
            let key = keys.as_ref().map_or(&[][..], |keys| keys.row(row).data());
            bytes.clear();
            bytes.extend_from_slice(key);
            bytes.extend_from_slice(arguments.row(row).data());
            bytes.extend((key.len() as u64).to_le_bytes());
            self.insert(group, &bytes);
        }
        Ok(())
    }

    fn merge_batch(
        &mut self,
        states: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.groups.resize_with(group_count, Rows::new);
        for (row, group) in kept(groups, filter) {
            let rows = states[0].as_list::<i64>().value(row);
            rows.as_binary::<i64>().iter().flatten().for_each(|row| self.insert(group, row));
        }
        Ok(())
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![serialized(&self.take(emit_to))])
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        let groups = self.take(emit_to);
        self.finish(&groups)
    }

    fn size(&self) -> usize {
        self.row_bytes + self.groups.capacity() * size_of::<Rows>()
    }
}

/// Over exactly one group.
impl Accumulator for Collected {
    fn update_batch(&mut self, columns: &[ArrayRef]) -> Result<()> {
        GroupsAccumulator::update_batch(self, columns, &only_group(columns), None, 1)
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        GroupsAccumulator::merge_batch(self, states, &only_group(states), None, 1)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![ScalarValue::try_from_array(&serialized(&self.groups), 0)?])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        ScalarValue::try_from_array(&self.finish(&self.groups)?, 0)
    }

    fn size(&self) -> usize {
        GroupsAccumulator::size(self)
    }
}
