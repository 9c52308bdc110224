//! Deletes the files that a crash left behind.
//!
//! They are listed before the log is taken over, and judged after. Whoever wrote a listed file can
//! then no longer commit it, however long this process pauses between the steps.

use std::collections::HashSet;

use nerite_types::Result;

use crate::package::PACKAGE_FOLDER;
use crate::{SEGMENT_FOLDER, SegmentId, Snapshot, Store, store_error};

/// The segments and packages that were in the store.
pub(crate) struct Listed(Vec<String>);

impl Listed {
    pub(crate) fn now(store: &dyn Store) -> Result<Self> {
        let list =
            |folder| store.list(folder).map_err(|cause| store_error(store, "list", folder, &cause));
        let mut names = list(SEGMENT_FOLDER)?;
        names.retain(|name| SegmentId::from_file_name(name).is_some());
        names.extend(list(PACKAGE_FOLDER)?.into_iter().filter(|name| name.ends_with(".zip")));
        Ok(Self(names))
    }

    pub(crate) fn discard_orphans(self, store: &dyn Store, state: &Snapshot) {
        let segments = state.segments().map(|segment| segment.file_name());
        let packages = state.packages().map(|package| package.file_name());
        let live: HashSet<String> = segments.chain(packages).collect();
        self.0.iter().filter(|name| !live.contains(*name)).for_each(|name| store.discard(name));
    }
}
