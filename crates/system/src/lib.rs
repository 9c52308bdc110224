//! The tables behind SHOW, DESC and `information_schema`, as pure functions of the catalog.
//!
//! Tools read these by position and by name, so the columns are Doris's. Filtering by LIKE and
//! WHERE is left to the caller.

mod accounts;
mod alterations;
mod backups;
mod catalogs;
mod columns;
mod create;
mod functions;
mod information_schema;
mod jobs;
mod listing;
mod loads;
mod materialized;
mod names;
mod nodes;
mod partitions;
mod server;
mod tables;
mod text;

pub use accounts::{show_grants, show_privileges, show_roles};
pub use alterations::{show_added_rollups, show_altered_columns, show_built_indexes};
pub use backups::{show_backups, show_create_repository, show_repositories, show_restores};
pub use catalogs::{show_catalog, show_catalogs, show_create_catalog};
pub use columns::{Described, LanceColumn, describe, describe_all, describe_columns, show_columns};
pub use create::{
    VECTOR_PROPERTY_PREFIX, properties_text, show_create_database, show_create_table,
    show_create_view,
};
pub use functions::{FunctionRow, show_create_function, show_functions};
pub use information_schema::{SchemaTable, SeenTable, StatementKind, StatementRecord};
pub use jobs::{JobRow, show_frontend_config, show_index_job, show_index_jobs};
pub use listing::Listing;
pub use loads::{LoadRecord, show_stream_loads};
pub use materialized::{materialized_infos, show_create_materialized};
pub use names::{show_databases, show_lance_tables, show_schema_tables, show_tables};
pub use nodes::{NodeStatus, show_backends, show_frontends};
pub use partitions::{show_dynamic_partition_tables, show_partitions};
pub use server::{
    Process, show_character_sets, show_collations, show_engines, show_events, show_plugins,
    show_processes, show_routines, show_triggers,
};
pub use tables::{show_data, show_history, show_recycle_bin, show_table_data, show_table_status};
