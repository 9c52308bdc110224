//! SHOW PARTITIONS, SHOW DYNAMIC PARTITION TABLES, and the PARTITION BY of SHOW CREATE TABLE.

use nerite_catalog::{
    Database, DynamicRule, Micros, Partition, PartitionBounds, PartitionKind, PartitionValue,
    Period, Table, TableColumn,
};
use nerite_types::text::name_quoted;
use nerite_types::{Result, SqlType, TimeZone};

use crate::Listing;
use crate::create::properties_text;
use crate::listing::TEXT;
use crate::text::{size_text, time_text};

/// Doris's, for a table that names no count.
const DEFAULT_BUCKETS: u32 = 10;
const NOT_APPLICABLE: &str = "N/A";
const WEEKDAYS: [&str; 7] =
    ["MONDAY", "TUESDAY", "WEDNESDAY", "THURSDAY", "FRIDAY", "SATURDAY", "SUNDAY"];

/// Empty if the table is not partitioned.
pub(crate) fn partition_clause(table: &Table) -> Result<String> {
    let Some(partitioning) = &table.definition.partitioning else { return Ok(String::new()) };
    let columns = table.definition.partition_columns();
    let names = joined(columns.iter().map(|column| name_quoted(&column.name)));
    let head = match partitioning.kind {
        PartitionKind::Range => format!("PARTITION BY RANGE({names})"),
        PartitionKind::List => format!("PARTITION BY LIST ({names})"),
        PartitionKind::AutoList => format!("AUTO PARTITION BY LIST ({names})"),
        PartitionKind::AutoRange(period) => {
            format!("AUTO PARTITION BY RANGE (date_trunc({names}, '{}'))", period.name())
        }
    };
    let mut lines = Vec::new();
    for spec in table.regular_partitions().map(|partition| &partition.spec) {
        let (name, values) = (name_quoted(&spec.name), spec.bounds.sql(&columns)?);
        lines.push(match spec.properties.is_empty() {
            true => format!("PARTITION {name} VALUES {values}"),
            false => {
                format!("PARTITION {name} VALUES {values} {}", properties_text(&spec.properties))
            }
        });
    }
    Ok(format!("{head}\n({})", lines.join(",\n")))
}

/// In the order of their bounds.
pub fn show_partitions(table: &Table, is_temporary: bool, zone: TimeZone) -> Result<Listing> {
    let columns = [
        ("PartitionId", SqlType::BigInt),
        ("PartitionName", TEXT),
        ("VisibleVersion", SqlType::BigInt),
        ("VisibleVersionTime", TEXT),
        ("State", TEXT),
        ("PartitionKey", TEXT),
        ("Range", TEXT),
        ("DistributionKey", TEXT),
        ("Buckets", SqlType::BigInt),
        ("ReplicationNum", SqlType::Int),
        ("StorageMedium", TEXT),
        ("CooldownTime", TEXT),
        ("RemoteStoragePolicy", TEXT),
        ("LastConsistencyCheckTime", TEXT),
        ("DataSize", TEXT),
        ("IsInMemory", TEXT),
        ("ReplicaAllocation", TEXT),
        ("IsMutable", TEXT),
        ("SyncWithBaseTables", TEXT),
        ("UnsyncTables", TEXT),
    ];
    let definition = &table.definition;
    let keys = definition.partition_columns();
    let hash_columns = (definition.distribution.as_ref())
        .map(|distribution| distribution.hash_columns.join(", "))
        .filter(|names| !names.is_empty());
    let text = |cell: &str| Some(cell.to_owned());
    let row = |partition: &Partition| {
        let own = &partition.spec.properties;
        let property = |key: &str, default: &str| {
            text(own.get(key).or(definition.properties.get(key)).map_or(default, String::as_str))
        };
        let (version, changed_at) = partition.changed;
        Ok([
            Some(partition.id.0.to_string()),
            text(&partition.spec.name),
            Some(version.to_string()),
            Some(time_text(changed_at, zone)),
            text("NORMAL"),
            Some(joined(keys.iter().map(|column| column.name.clone()))),
            Some(range_text(&partition.spec.bounds, &keys)?),
            text(hash_columns.as_deref().unwrap_or("RANDOM")),
            Some(buckets(table, own.get("buckets"))),
            text("1"),
            property("storage_medium", "HDD"),
            property("storage_cooldown_time", "9999-12-31 23:59:59"),
            property("storage_policy", ""),
            None,
            Some(size_text(partition.size_bytes())),
            text("false"),
            text("tag.location.default: 1"),
            text("true"),
            text("true"),
            None,
        ])
    };
    let shown = table.partitions.iter().filter(|other| other.spec.is_temporary == is_temporary);
    let rows = shown.map(|partition| row(partition)).collect::<Result<Vec<_>>>()?;
    Listing::from_typed_text(columns, rows)
}

/// No record is kept of past rounds, so the state is worked out at `now`, and their times are N/A.
pub fn show_dynamic_partition_tables(database: &Database, now: Micros) -> Result<Listing> {
    #[rustfmt::skip]
    let names = [
        "TableName", "Enable", "TimeUnit", "Start", "End", "Prefix", "Buckets", "StartOf",
        "LastUpdateTime", "LastSchedulerTime", "State", "LastCreatePartitionMsg",
        "LastDropPartitionMsg", "ReservedHistoryPeriods",
    ];
    let mut rows = Vec::new();
    for table in database.tables() {
        let Some(rule) = DynamicRule::of(&table.definition)? else { continue };
        let property = |key: &str| table.definition.properties.get(key);
        let obstacle = table.dynamic_partition_obstacle(&rule, now).filter(|_| rule.is_enabled);
        let reserved = property("dynamic_partition.reserved_history_periods");
        rows.push([
            table.name.clone(),
            rule.is_enabled.to_string(),
            rule.unit.name().to_uppercase(),
            rule.start.unwrap_or(DynamicRule::NO_START).to_string(),
            rule.created.end().to_string(),
            rule.prefix.clone(),
            buckets(table, property("dynamic_partition.buckets")),
            first_day_text(&rule),
            NOT_APPLICABLE.to_owned(),
            NOT_APPLICABLE.to_owned(),
            if obstacle.is_some() { "ERROR" } else { "NORMAL" }.to_owned(),
            obstacle.unwrap_or_else(|| NOT_APPLICABLE.to_owned()),
            NOT_APPLICABLE.to_owned(),
            reserved.map_or("NULL", String::as_str).to_owned(),
        ]);
    }
    Listing::from_text(names, rows)
}

fn range_text(bounds: &PartitionBounds, columns: &[&TableColumn]) -> Result<String> {
    let types = joined(columns.iter().map(|column| match column.ty {
        SqlType::Date => "DATEV2".to_owned(),
        SqlType::DateTime { .. } => "DATETIMEV2".to_owned(),
        SqlType::Char { .. } => "CHAR".to_owned(),
        SqlType::Varchar { .. } => "VARCHAR".to_owned(),
        ref other => other.to_string().to_uppercase(),
    }));
    let key = |tuple: &Vec<PartitionValue>| -> Result<String> {
        let values = tuple.iter().zip(columns).map(|(value, column)| value.text(&column.ty));
        let values = values.collect::<Result<Vec<_>>>()?.join(", ");
        Ok(format!("types: [{types}]; keys: [{values}]; "))
    };
    Ok(match bounds {
        PartitionBounds::Whole => String::new(),
        PartitionBounds::Range { from, to } => format!("[{}..{})", key(from)?, key(to)?),
        PartitionBounds::List(tuples) => {
            format!("[{}]", tuples.iter().map(key).collect::<Result<Vec<_>>>()?.join(", "))
        }
    })
}

fn buckets(table: &Table, own: Option<&String>) -> String {
    let of_table = table.definition.distribution.as_ref().and_then(|by| by.buckets);
    own.and_then(|count| count.parse().ok()).or(of_table).unwrap_or(DEFAULT_BUCKETS).to_string()
}

fn first_day_text(rule: &DynamicRule) -> String {
    match (rule.unit, rule.first_day) {
        (Period::Week, day) => WEEKDAYS[day as usize - 1].to_owned(),
        (Period::Month, day @ (1 | 21)) => format!("{day}st"),
        (Period::Month, day @ (2 | 22)) => format!("{day}nd"),
        (Period::Month, day @ (3 | 23)) => format!("{day}rd"),
        (Period::Month, day) => format!("{day}th"),
        _ => NOT_APPLICABLE.to_owned(),
    }
}

fn joined(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(", ")
}
