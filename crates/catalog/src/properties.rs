//! What becomes of a table's `PROPERTIES`. One that would change results is implemented or refused,
//! one that Nerite acts on must have a value that it can read, and all are kept and shown back.

use std::collections::BTreeMap;

use nerite_types::{Error, Result, SqlType, Warning};

use crate::RETENTION_PROPERTY;

/// Keys are in lower case.
pub type Properties = BTreeMap<String, String>;

pub(crate) const BLOOM_FILTER_COLUMNS: &str = "bloom_filter_columns";
pub(crate) const DYNAMIC_PREFIX: &str = "dynamic_partition.";
pub(crate) const RETENTION_COUNT: &str = "partition.retention_count";
pub(crate) const SEQUENCE_COLUMN: &str = "function_column.sequence_col";
pub(crate) const SEQUENCE_TYPE: &str = "function_column.sequence_type";
pub(crate) const WITHOUT_KEYS: &str = "enable_duplicate_without_keys_by_default";

const COMPRESSIONS: [&str; 7] =
    ["lz4", "lz4f", "lz4hc", "no_compression", "snappy", "zlib", "zstd"];

/// These are checked against the rest of the definition. A trailing `*` stands for any ending.
const STRUCTURAL: &[&str] =
    &[BLOOM_FILTER_COLUMNS, "dynamic_partition.*", RETENTION_COUNT, SEQUENCE_COLUMN, SEQUENCE_TYPE];

const CHANGING_RESULTS: &[&str] = &["function_column.*", "sequence_mapping.*"];

/// Switches that would change results, with the one setting that does not.
const FIXED: &[(&str, &str)] = &[("mutable", "true"), ("variant_enable_flatten_nested", "false")];

const HARMLESS: &[&str] = &[
    "auto_analyze_policy",
    "binlog.*",
    "bloom_filter_fpp",
    "colocate_with",
    "compaction_policy",
    "default.replication_*",
    "enable_mow_light_delete",
    "enable_single_replica_compaction",
    "enable_unique_key_merge_on_write",
    "enable_unique_key_skip_bitmap_column",
    "estimate_partition_size",
    "file_cache_ttl_seconds",
    "group_commit_*",
    "in_memory",
    "inverted_index_storage_format",
    "is_being_synced",
    "light_schema_change",
    "min_load_replica_num",
    "replication_allocation",
    "replication_num",
    "row_store_*",
    "short_key",
    "skip_write_index_on_load",
    "storage_*",
    "store_row_column",
    "time_series_compaction_*",
    "vertical_compaction_num_columns_per_group",
];

pub(crate) fn for_table(pairs: Vec<(String, String)>) -> Result<(Properties, Vec<Warning>)> {
    let mut properties = Properties::new();
    let mut warnings = Vec::new();
    for (key, value) in pairs {
        let key = key.to_lowercase();
        if properties.contains_key(&key) {
            return Err(Error::invalid(format!("the table property '{key}' is given twice")));
        }
        warnings.extend(judge(&key, &value)?);
        properties.insert(key, value);
    }
    Ok((properties, warnings))
}

/// The type that `function_column.sequence_type` names.
pub(crate) fn sequence_type(text: &str) -> Result<SqlType> {
    let wanted = text.trim().to_lowercase().replace("v2", "").replace("(0)", "");
    let whole = [SqlType::TinyInt, SqlType::SmallInt, SqlType::Int, SqlType::BigInt];
    let times = (0..=SqlType::FRACTION_DIGITS_MAX).map(|precision| SqlType::DateTime { precision });
    let mut types = whole.into_iter().chain([SqlType::LargeInt, SqlType::Date]).chain(times);
    let found = types.find(|ty| format!("{ty:#}") == wanted.replace("integer", "int"));
    found.ok_or_else(|| bad_value(SEQUENCE_TYPE, text, "an integer type, DATE or DATETIME"))
}

fn judge(key: &str, value: &str) -> Result<Option<Warning>> {
    let is_one_of = |words: &[&str]| words.iter().any(|word| word.eq_ignore_ascii_case(value));
    let demand =
        |is_met: bool, wanted: &str| is_met.then_some(None).ok_or(bad_value(key, value, wanted));
    let fixed = FIXED.iter().find(|(name, _)| *name == key);
    match key {
        RETENTION_PROPERTY => demand(
            value.parse::<u32>().is_ok(),
            &format!("a whole number of seconds from 0 to {}", u32::MAX),
        ),
        "compression" => {
            demand(is_one_of(&COMPRESSIONS), &format!("one of {}", COMPRESSIONS.join(", ")))
        }
        "disable_auto_compaction" | WITHOUT_KEYS => {
            demand(is_one_of(&["true", "false"]), "true or false")
        }
        _ if is_listed(STRUCTURAL, key) || fixed.is_some_and(|(_, only)| is_one_of(&[only])) => {
            Ok(None)
        }
        _ if fixed.is_some() || is_listed(CHANGING_RESULTS, key) => {
            Err(Error::unsupported(format_args!("the table property '{key}' = '{value}'")))
        }
        _ if is_listed(HARMLESS, key) => Ok((replica_count(key, value) > 1).then(|| {
            Warning(format!(
                "table property '{key}' = '{value}' is not honoured: one copy of the data is kept"
            ))
        })),
        _ => Ok(Some(Warning(format!("unknown table property '{key}' has no effect")))),
    }
}

fn bad_value(key: &str, value: &str, wanted: &str) -> Error {
    Error::invalid(format!("the table property '{key}' must be {wanted}, not '{value}'"))
}

fn is_listed(patterns: &[&str], key: &str) -> bool {
    patterns.iter().any(|pattern| match pattern.strip_suffix('*') {
        Some(prefix) => key.starts_with(prefix),
        None => key == *pattern,
    })
}

/// Reads `3`, or an allocation such as `tag.location.a: 1, tag.location.b: 2`.
fn replica_count(key: &str, value: &str) -> u64 {
    let key = key.strip_prefix("default.").unwrap_or(key);
    if !matches!(key, "replication_num" | "replication_allocation" | "min_load_replica_num") {
        return 0;
    }
    let counts = value.split(',').filter_map(|part| part.rsplit(':').next()?.trim().parse().ok());
    counts.fold(0, u64::saturating_add)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn warning_count(key: &str, value: &str) -> usize {
        for_table(vec![(key.to_owned(), value.to_owned())]).unwrap().1.len()
    }

    #[test]
    fn only_extra_replicas_and_unknown_keys_warn() {
        assert_eq!(warning_count("replication_num", "1"), 0);
        assert_eq!(warning_count("Replication_Num", "3"), 1);
        assert_eq!(warning_count("replication_allocation", "tag.location.default: 1"), 0);
        assert_eq!(warning_count("replication_allocation", "tag.a: 1, tag.b: 1"), 1);
        assert_eq!(warning_count("min_load_replica_num", "-1"), 0);
        assert_eq!(warning_count("binlog.ttl_seconds", "86400"), 0);
        assert_eq!(warning_count("colour", "red"), 1);
    }
}
