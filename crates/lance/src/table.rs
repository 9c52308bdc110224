//! A table pinned to one version. Scans, searches, writes and indexes add their own methods.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef, Schema};
use lance::Dataset;
use nerite_types::Error;

use crate::{Location, NewLanceColumn, types};

/// Where a table's comment is in its schema's metadata, and a column's in its field's.
pub(crate) const COMMENT_KEY: &str = "comment";

#[derive(Debug, Clone)]
pub struct LanceTable {
    name: Arc<str>,
    location: Arc<Location>,
    dataset: Arc<Dataset>,
    origin: Origin,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    Storage,
    Rest { manages_versions: bool },
}

impl LanceTable {
    pub(crate) fn new(
        name: &str,
        location: Arc<Location>,
        dataset: Arc<Dataset>,
        origin: Origin,
    ) -> Self {
        Self { name: name.into(), location, dataset, origin }
    }

    /// `catalog.database.table`, or the path of a dataset opened without a catalog.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn version(&self) -> u64 {
        self.dataset.manifest.version
    }

    /// When the version was written, in nanoseconds since 1970. It tells a table from an earlier one
    /// of the same name.
    pub fn written_at(&self) -> u64 {
        self.dataset.manifest.timestamp_nanos as u64
    }

    /// `None` on the main branch.
    pub fn branch(&self) -> Option<&str> {
        self.dataset.manifest.branch.as_deref()
    }

    pub fn location(&self) -> &Location {
        &self.location
    }

    pub fn is_rest(&self) -> bool {
        matches!(self.origin, Origin::Rest { .. })
    }

    pub fn has_managed_versioning(&self) -> bool {
        self.origin == Origin::Rest { manages_versions: true }
    }

    /// Empty if there is none.
    pub fn comment(&self) -> &str {
        self.dataset.schema().metadata.get(COMMENT_KEY).map_or("", String::as_str)
    }

    /// The columns as CREATE TABLE would declare them.
    pub fn declared_columns(&self) -> Vec<NewLanceColumn> {
        let declared = |field: &FieldRef| NewLanceColumn {
            column: types::column(field),
            dimension: dimension(field.data_type()),
            comment: field.metadata().get(COMMENT_KEY).cloned().unwrap_or_default(),
        };
        Schema::from(self.dataset.schema()).fields().iter().map(declared).collect()
    }

    pub(crate) fn dataset(&self) -> &Arc<Dataset> {
        &self.dataset
    }

    pub(crate) fn error(&self, error: lance::Error) -> Error {
        self.location.error(format_args!("Lance table '{}'", self.name), error)
    }
}

/// The length of the innermost list, if that is fixed.
fn dimension(data_type: &DataType) -> Option<u32> {
    match data_type {
        DataType::FixedSizeList(item, length) if !item.data_type().is_nested() => {
            u32::try_from(*length).ok()
        }
        DataType::FixedSizeList(item, _) | DataType::List(item) | DataType::LargeList(item) => {
            dimension(item.data_type())
        }
        _ => None,
    }
}
