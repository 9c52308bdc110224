//! The name and the bytes of a log file: the line `nerite VERSION CHECKSUM`, then JSON.
//!
//! The checksum also covers the name, so a file copied over another counts as damage.

use nerite_types::{Error, ErrorKind, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::LOG_FOLDER;
use crate::{Store, store_error};

/// Raise it whenever an older release would misread what this one writes.
const FORMAT_VERSION: u32 = 1;

#[derive(Debug, Clone, Copy)]
pub(super) enum LogFile {
    /// The records of one write.
    Entry(u64),
    /// The state after the entry with this number.
    Checkpoint(u64),
}

impl LogFile {
    pub(super) fn name(self) -> String {
        match self {
            Self::Entry(number) => format!("{LOG_FOLDER}/{number:020}.entry"),
            Self::Checkpoint(number) => format!("{LOG_FOLDER}/{number:020}.checkpoint"),
        }
    }

    pub(super) fn number(self) -> u64 {
        let (Self::Entry(number) | Self::Checkpoint(number)) = self;
        number
    }

    pub(super) fn from_name(name: &str) -> Option<Self> {
        let (number, kind) = name.strip_prefix(LOG_FOLDER)?.strip_prefix('/')?.split_once('.')?;
        match kind {
            "entry" => number.parse().ok().map(Self::Entry),
            "checkpoint" => number.parse().ok().map(Self::Checkpoint),
            _ => None,
        }
    }

    pub(super) fn encode(self, content: &(impl Serialize + ?Sized)) -> Result<Vec<u8>> {
        let body = serde_json::to_vec(content).map_err(Error::internal)?;
        let header = format!("nerite {FORMAT_VERSION} {:08x}\n", self.checksum(&body));
        Ok([header.as_bytes(), &body].concat())
    }

    /// Gives the content, and the file's size in bytes.
    pub(super) fn read<T: DeserializeOwned>(self, store: &dyn Store) -> Result<(T, usize)> {
        let name = self.name();
        let bytes = store.read(&name).map_err(|cause| store_error(store, "read", &name, &cause))?;
        let (version, checksum, body) =
            split(&bytes).ok_or_else(|| self.damaged(store, "its header is unreadable"))?;
        if version > FORMAT_VERSION {
            let message = format!(
                "{} has format version {version}, but this release reads only up to \
                 {FORMAT_VERSION}; use a newer Nerite",
                store.locate(&name)
            );
            return Err(Error::new(ErrorKind::Storage, message));
        }
        if checksum != Some(self.checksum(body)) {
            return Err(self.damaged(store, "its checksum does not match"));
        }
        let content = serde_json::from_slice(body).map_err(|cause| self.damaged(store, cause))?;
        Ok((content, bytes.len()))
    }

    pub(super) fn damaged(self, store: &dyn Store, how: impl std::fmt::Display) -> Error {
        let path = store.locate(&self.name());
        let message = format!("{path} is damaged: {how}; restore the data folder from a backup");
        Error::new(ErrorKind::Storage, message)
    }

    fn checksum(self, body: &[u8]) -> u32 {
        let mut hasher = crc32fast::Hasher::new();
        hasher.update(self.name().as_bytes());
        hasher.update(body);
        hasher.finalize()
    }
}

/// The version, the checksum and the body. A newer version may have another kind of checksum.
fn split(bytes: &[u8]) -> Option<(u32, Option<u32>, &[u8])> {
    let (header, body) = bytes.split_at(bytes.iter().position(|byte| *byte == b'\n')? + 1);
    let header = str::from_utf8(header).ok()?.strip_suffix('\n')?;
    let (version, checksum) = header.strip_prefix("nerite ")?.split_once(' ')?;
    let version = version.parse().ok().filter(|version| *version > 0)?;
    Some((version, u32::from_str_radix(checksum, 16).ok(), body))
}
