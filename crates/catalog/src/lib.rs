//! Metadata as immutable snapshots, and the commit log that makes it durable.
//!
//! A statement reads one [`Snapshot`], and alters the next by handing [`Change`]s to
//! [`Catalog::commit`]. This crate knows which rows of which segments make up a table, but not what
//! is in them.

mod accounts;
mod backup;
mod bound;
mod catalog;
mod change;
mod clock;
mod external;
mod function;
mod labels;
mod log;
mod materialized;
mod package;
mod prepared;
mod properties;
mod record;
mod recycle;
mod replica;
mod row_set;
mod segment;
mod snapshot;
mod statistics;
mod store;
mod table;
mod view;

pub use accounts::{AccountChange, Accounts, Grantee, Password, Role, User, UserId};
pub use backup::*;
pub use bound::Bound;
pub use catalog::Catalog;
pub use change::{Change, OnExisting, Outcome};
pub use clock::{MICROS_PER_SECOND, Micros, now};
pub use external::{CatalogId, ExternalCatalog};
pub use function::{Function, FunctionId, FunctionKind, Functions, OUTER_SUFFIX, Volatility};
pub use labels::{Labels, WriteId, label_in_use, new_write_id};
pub use materialized::*;
pub use nerite_jobs as jobs;
pub use package::Package;
pub use prepared::{PreparedLoad, PreparedRun, RowShape};
pub use properties::Properties;
pub use recycle::{Dropped, DroppedObject, RECOVERY_MICROS, Recovery};
pub use replica::{CatchUp, Replica};
pub use row_set::RowSet;
pub(crate) use segment::SEGMENT_FOLDER;
pub use segment::{Blob, BloomFilter, Key, RowGroup, Segment, SegmentId, SegmentLayout};
pub use snapshot::{CATALOG_NAME, Database, INFORMATION_SCHEMA, Relation, Snapshot};
pub use statistics::{ColumnStatistics, DistinctSketch};
pub use store::{LEASE_FOLDER, LocalStore, MARKER_FILE, Store, store_error};
pub use table::*;
pub use view::{ExternalPlace, View, ViewColumn};
