//! Files that live as long as the value that owns them.
//!
//! A file is deleted when the last reference to its owner goes, if it is condemned by then. It
//! starts out condemned, so a failed statement leaves nothing behind; the commit that adds it lifts
//! that, and the commit that removes it condemns it again. So to pin a file is simply to hold its
//! owner.

use std::sync::Arc;

use nerite_types::Result;
use parking_lot::Mutex;

use crate::{Store, store_error};

/// Names the file to delete when this is dropped, if there is one.
#[derive(Debug, Default)]
pub(crate) struct Fate(Mutex<Option<(Arc<dyn Store>, String)>>);

pub(crate) trait FileOwner {
    fn fate(&self) -> &Fate;

    fn owned_file(&self) -> Option<String>;

    /// Writes the file and syncs it. Blocks.
    fn write_file(&self, store: &Arc<dyn Store>, content: &[u8]) -> Result<()> {
        self.condemn(store);
        let Some(name) = self.owned_file() else { return Ok(()) };
        let written = store.create(&name, content);
        written.map_err(|cause| store_error(store.as_ref(), "write", &name, &cause))
    }

    fn condemn(&self, store: &Arc<dyn Store>) {
        *self.fate().0.lock() = self.owned_file().map(|name| (Arc::clone(store), name));
    }

    fn reprieve(&self) {
        *self.fate().0.lock() = None;
    }
}

impl Drop for Fate {
    fn drop(&mut self) {
        if let Some((store, name)) = self.0.get_mut().take() {
            store.discard(&name);
        }
    }
}
