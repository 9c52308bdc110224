//! A package: our own copy of a function's zip, so that the function outlives its source.
//!
//! A package owns its file, as a segment does. This crate never looks inside it.

use std::any::Any;
use std::hash::{Hash, Hasher};
use std::io;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use nerite_types::Result;
use serde::{Deserialize, Serialize};

use crate::store::{Fate, FileOwner};
use crate::{Store, store_error};

pub(crate) const PACKAGE_FOLDER: &str = "packages";

#[derive(Debug, Serialize, Deserialize)]
pub struct Package {
    /// 128 random bits in hexadecimal. Each belongs to one function.
    id: String,
    /// Lower-case hexadecimal, as users compare it.
    pub md5: String,
    checksum: u32,
    #[serde(skip)]
    fate: Fate,
    #[serde(skip)]
    cache: OnceLock<Box<dyn Any + Send + Sync>>,
}

impl Package {
    /// Writes the file and syncs it. Blocks.
    pub fn create(store: &Arc<dyn Store>, zip: &[u8], md5: String) -> Result<Self> {
        let id = format!("{:032x}", rand::random::<u128>());
        let (fate, cache) = Default::default();
        let package = Self { id, md5, checksum: crc32fast::hash(zip), fate, cache };
        package.write_file(store, zip)?;
        Ok(package)
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    /// Blocks.
    pub fn read(&self, store: &dyn Store) -> Result<Bytes> {
        let name = self.file_name();
        let zip = store.read(&name).and_then(|zip| match crc32fast::hash(&zip) == self.checksum {
            true => Ok(zip),
            false => Err(io::Error::other("it is damaged")),
        });
        zip.map_err(|cause| {
            store_error(store, "read", &name, &cause).with_hint("create the function again")
        })
    }

    /// A value that is made once and dropped with the package. `None` if it has another type.
    pub fn cache<T: Any + Send + Sync>(&self, make: impl FnOnce() -> T) -> Option<&T> {
        self.cache.get_or_init(|| Box::new(make())).downcast_ref()
    }

    pub(crate) fn file_name(&self) -> String {
        format!("{PACKAGE_FOLDER}/{}.zip", self.id)
    }
}

impl FileOwner for Package {
    fn fate(&self) -> &Fate {
        &self.fate
    }

    fn owned_file(&self) -> Option<String> {
        Some(self.file_name())
    }
}

impl PartialEq for Package {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Eq for Package {}

impl Hash for Package {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id.hash(state);
    }
}
