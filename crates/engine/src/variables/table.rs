//! Every system variable: its default, and what it may be set to.

use crate::SERVER_VERSION;

pub(super) struct Definition {
    pub(super) name: &'static str,
    pub(super) default: &'static str,
    pub(super) kind: Kind,
}

#[derive(Clone, Copy)]
pub(super) enum Kind {
    /// Kept as `true` or `false`, and read as 1 or 0.
    Switch,
    /// A switch for something that Nerite lacks, so it may only be set to its default.
    FixedSwitch,
    Count,
    ReadOnlyCount,
    /// From 0 to 1.
    Ratio,
    /// One of these words, in any case.
    Choice(&'static [&'static str]),
    Text,
    ReadOnlyText,
    TimeZone,
    SqlMode,
    /// Their names, with commas between.
    Optimizations,
    /// Text is always UTF-8 on the wire.
    CharacterSet,
}

const fn variable(name: &'static str, default: &'static str, kind: Kind) -> Definition {
    Definition { name, default, kind }
}

/// Tools look for "doris" in it.
const VERSION_COMMENT: &str =
    concat!("Nerite ", env!("CARGO_PKG_VERSION"), " (compatible with Apache Doris)");

/// In order of name.
pub(super) const DEFINITIONS: &[Definition] = &[
    variable("auto_increment_increment", "1", Kind::ReadOnlyCount),
    variable("autocommit", "true", Kind::Switch),
    variable("block_encryption_mode", "AES_128_ECB", Kind::Choice(&["AES_128_ECB"])),
    variable("character_set_client", "utf8mb4", Kind::CharacterSet),
    variable("character_set_connection", "utf8mb4", Kind::CharacterSet),
    variable("character_set_database", "utf8mb4", Kind::CharacterSet),
    variable("character_set_results", "utf8mb4", Kind::CharacterSet),
    variable("character_set_server", "utf8mb4", Kind::CharacterSet),
    variable("collation_connection", "utf8mb4_general_ci", Kind::Text),
    variable("collation_database", "utf8mb4_general_ci", Kind::Text),
    variable("collation_server", "utf8mb4_general_ci", Kind::Text),
    variable("disabled_optimizations", "", Kind::Optimizations),
    variable("distributed_rows_min", "500000", Kind::Count),
    variable("div_precision_increment", "4", Kind::Choice(&["4"])),
    variable("enable_auto_create_when_overwrite", "false", Kind::Switch),
    variable("enable_decimal256", "false", Kind::Switch),
    variable("enable_insert_strict", "true", Kind::Switch),
    variable("enable_lance_lazy_materialization", "true", Kind::Switch),
    variable("enable_profile", "false", Kind::Switch),
    variable("enable_sql_cache", "false", Kind::Switch),
    variable("enable_strict_cast", "false", Kind::Switch),
    variable("enable_unique_key_partial_update", "false", Kind::Switch),
    variable("init_connect", "", Kind::ReadOnlyText),
    variable("insert_max_filter_ratio", "1.0", Kind::Ratio),
    variable("insert_timeout", "14400", Kind::Count),
    variable("interactive_timeout", "28800", Kind::Count),
    variable("lance_index_wait", "false", Kind::Switch),
    variable("license", "Apache License, Version 2.0", Kind::ReadOnlyText),
    variable("lower_case_table_names", "0", Kind::ReadOnlyCount),
    variable("max_allowed_packet", "67108864", Kind::ReadOnlyCount),
    variable("net_buffer_length", "16384", Kind::ReadOnlyCount),
    variable("net_read_timeout", "600", Kind::Count),
    variable("net_write_timeout", "600", Kind::Count),
    variable("partial_update_new_key_behavior", "APPEND", Kind::Choice(&["APPEND", "ERROR"])),
    variable("performance_schema", "OFF", Kind::ReadOnlyText),
    variable("query_cache_size", "0", Kind::ReadOnlyCount),
    variable("query_cache_type", "OFF", Kind::ReadOnlyText),
    variable("query_timeout", "900", Kind::Count),
    variable("show_hidden_columns", "false", Kind::Switch),
    variable("sql_mode", "ONLY_FULL_GROUP_BY", Kind::SqlMode),
    variable("sql_select_limit", "9223372036854775807", Kind::Count),
    variable("system_time_zone", "UTC", Kind::ReadOnlyText),
    variable("time_zone", "UTC", Kind::TimeZone),
    variable("transaction_isolation", "REPEATABLE-READ", Kind::Text),
    variable("transaction_read_only", "false", Kind::FixedSwitch),
    variable("tx_isolation", "REPEATABLE-READ", Kind::Text),
    variable("tx_read_only", "false", Kind::FixedSwitch),
    variable("version", SERVER_VERSION, Kind::ReadOnlyText),
    variable("version_comment", VERSION_COMMENT, Kind::ReadOnlyText),
    variable("wait_timeout", "28800", Kind::Count),
];

/// Only PIPES_AS_CONCAT changes anything; drivers set the others, and Doris ignores them too.
pub(super) const SQL_MODES: &[&str] = &[
    "ERROR_FOR_DIVISION_BY_ZERO",
    "NO_AUTO_CREATE_USER",
    "NO_ENGINE_SUBSTITUTION",
    "NO_ZERO_DATE",
    "NO_ZERO_IN_DATE",
    "ONLY_FULL_GROUP_BY",
    "PIPES_AS_CONCAT",
    "STRICT_ALL_TABLES",
    "STRICT_TRANS_TABLES",
    "TRADITIONAL",
];

/// `latin1` is what a client declares in the C locale, while it sends UTF-8 unchanged.
pub(super) const CHARACTER_SETS: &[&str] =
    &["ascii", "binary", "latin1", "utf8", "utf8mb3", "utf8mb4"];

pub(super) fn find(name: &str) -> Option<&'static Definition> {
    DEFINITIONS.iter().find(|definition| definition.name == name)
}
