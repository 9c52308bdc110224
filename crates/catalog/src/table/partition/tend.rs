//! What the clock does to partitions: dynamic partitioning, and `partition.retention_count`.
//!
//! What is due depends only on the table and the time that is passed in, so nothing is lost by a
//! round that is missed or repeated.

use chrono::DateTime;
use nerite_types::{Error, Result};

use super::{
    DynamicRule, PARTITIONS_MAX, PartitionId, PartitionKind, PartitionSpec, PartitionValue,
};
use crate::properties::RETENTION_COUNT;
use crate::{Definition, Micros, Step, Table, TableDraft};

pub(crate) fn check_partition_properties(definition: &Definition) -> Result<()> {
    Policy::of(definition).map(drop)
}

enum Policy {
    Manual,
    Dynamic(DynamicRule),
    /// This many partitions of the past are kept.
    Retain(usize),
}

impl Policy {
    fn of(definition: &Definition) -> Result<Self> {
        let rule = DynamicRule::of(definition)?.filter(|rule| rule.is_enabled);
        // A property cannot be removed, so -1 turns this one off.
        let count = definition.properties.get(RETENTION_COUNT).filter(|count| *count != "-1");
        let Some(count) = count else { return Ok(rule.map_or(Self::Manual, Self::Dynamic)) };
        let kind = definition.partitioning.as_ref().map(|partitioning| partitioning.kind);
        let problem = match count.parse() {
            _ if !matches!(kind, Some(PartitionKind::AutoRange(_))) => {
                "needs AUTO PARTITION BY RANGE".to_owned()
            }
            _ if rule.is_some() => "cannot be used with dynamic partitioning; keep one".to_owned(),
            Ok(count) if count > 0 => return Ok(Self::Retain(count)),
            _ => format!("must be a whole number above 0, or -1 to keep all, not '{count}'"),
        };
        Err(Error::invalid(format!("'{RETENTION_COUNT}' {problem}")))
    }

    fn expired(&self, table: &Table, now: Micros) -> Vec<PartitionId> {
        let partitions = table.regular_partitions();
        match self {
            Self::Manual => Vec::new(),
            Self::Dynamic(rule) => {
                let is_expired = rule.expiry(now);
                let expired = partitions.filter(|partition| is_expired(&partition.spec.bounds));
                expired.map(|partition| partition.id).collect()
            }
            Self::Retain(count) => {
                let columns = table.definition.partition_columns();
                let (Some(now), [column]) = (DateTime::from_timestamp_micros(now), &columns[..])
                else {
                    return Vec::new();
                };
                let now = [PartitionValue::at(now.naive_utc(), &column.ty)];
                let past = partitions.take_while(|partition| {
                    partition.spec.bounds.range().is_some_and(|(_, to)| to <= &now[..])
                });
                let mut past: Vec<_> = past.map(|partition| partition.id).collect();
                past.truncate(past.len().saturating_sub(*count));
                past
            }
        }
    }

    /// A period that another partition overlaps is left out, as is what the table has no room for.
    fn missing(&self, table: &Table, now: Micros) -> Vec<PartitionSpec> {
        let Self::Dynamic(rule) = self else { return Vec::new() };
        let missing = rule.wanted(now).filter(|spec| table.overlapped_partition(spec).is_none());
        missing.take(PARTITIONS_MAX.saturating_sub(table.partitions.len())).collect()
    }
}

impl Table {
    /// Why dynamic partitioning cannot make one of the partitions that it should, if that is so.
    pub fn dynamic_partition_obstacle(&self, rule: &DynamicRule, now: Micros) -> Option<String> {
        rule.wanted(now).find_map(|spec| match self.overlapped_partition(&spec) {
            Some(other) if other.spec.bounds.covers_range(&spec.bounds) => None,
            Some(other) => Some(format!("'{}' would overlap '{}'", spec.name, other.spec.name)),
            None => self.check_partition_room(1).err().map(|error| error.message().to_owned()),
        })
    }
}

impl TableDraft {
    /// Does what the table's properties call for at `now`. What it drops can be recovered.
    pub fn tend_partitions(&mut self, now: Micros) -> Result<()> {
        let policy = Policy::of(&self.table().definition)?;
        for id in policy.expired(self.table(), now) {
            self.step(Step::DropPartition { id, is_recoverable: true })?;
        }
        for spec in policy.missing(self.table(), now) {
            self.add_auto_partition(&spec)?;
        }
        Ok(())
    }
}
