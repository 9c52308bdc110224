//! The few file operations that everything durable is built on. Files are written once, whole,
//! and never altered, so an object store can offer the same promises as a local folder.

mod local;
mod orphans;
mod owned;

use std::fmt::Debug;
use std::io;
use std::ops::Range;

use bytes::Bytes;
use nerite_types::{Error, ErrorKind};

pub use local::LocalStore;
pub(crate) use orphans::Listed;
pub(crate) use owned::{Fate, FileOwner};

/// Marks a folder, or a prefix in a bucket, as a database.
pub const MARKER_FILE: &str = "nerite.lock";
/// Where a cluster's coordinator keeps saying that it is alive.
pub const LEASE_FOLDER: &str = "lease";

/// A name is `folder/file`. Every call may block.
pub trait Store: Debug + Send + Sync {
    /// Creates a file only if it is absent, else fails with `AlreadyExists`. On success the file
    /// survives a power cut. After any other failure it is either absent or whole.
    fn create(&self, name: &str, content: &[u8]) -> io::Result<()>;

    fn read(&self, name: &str) -> io::Result<Bytes>;

    /// Fails unless the file holds the whole range.
    fn read_range(&self, name: &str, range: Range<u64>) -> io::Result<Bytes>;

    /// The full names of a folder's files, in any order.
    fn list(&self, folder: &str) -> io::Result<Vec<String>>;

    /// Succeeds if the file is absent. A power cut may undo it until the folder is synced.
    fn delete(&self, name: &str) -> io::Result<()>;

    /// Deletes a file that nothing needs, now or soon. A later start-up makes up for a failure.
    fn discard(&self, name: &str) {
        if let Err(cause) = self.delete(name) {
            tracing::warn!("cannot delete {}: {cause}", self.locate(name));
        }
    }

    /// Makes what `list` now shows of a folder survive a power cut.
    fn sync(&self, folder: &str) -> io::Result<()>;

    /// Where a user would find this file or folder.
    fn locate(&self, name: &str) -> String;

    /// Whether no lock keeps other processes from writing to it.
    fn is_shared(&self) -> bool {
        false
    }
}

/// Reads "cannot `action` /path/of/`name`: `cause`".
pub fn store_error(store: &dyn Store, action: &str, name: &str, cause: &io::Error) -> Error {
    let message = format!("cannot {action} {}: {cause}", store.locate(name));
    let error = Error::new(ErrorKind::Storage, message);
    match cause.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
            error.with_hint("free some space and run the statement again")
        }
        _ => error,
    }
}
