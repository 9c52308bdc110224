//! A store in a local folder, which one process holds at a time, or the nodes of a cluster together.
//!
//! A file is written and synced in a staging folder and only then given its name, so a crash never
//! leaves half a file under a name that means something.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytes::Bytes;
use nerite_types::{Error, ErrorKind, Result};
use tempfile::NamedTempFile;

use crate::log::LOG_FOLDER;
use crate::package::PACKAGE_FOLDER;
use crate::{LEASE_FOLDER, MARKER_FILE, SEGMENT_FOLDER, Store};

const STAGING_FOLDER: &str = "staging";
/// In a shared folder, a newer file may be one that another node is still writing.
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);

#[derive(Debug)]
pub struct LocalStore {
    root: PathBuf,
    is_shared: bool,
    /// The system releases the lock when the process ends, however it ends.
    _lock: File,
}

impl LocalStore {
    /// Creates the folder if it is missing. Refuses one that is in use, or holds other files.
    pub fn open(root: impl AsRef<Path>) -> Result<Self> {
        Self::open_as(root.as_ref(), false)
    }

    /// For a node of a cluster. Refuses a folder that is in use by a process that is not one.
    pub fn open_shared(root: impl AsRef<Path>) -> Result<Self> {
        Self::open_as(root.as_ref(), true)
    }

    fn open_as(root: &Path, is_shared: bool) -> Result<Self> {
        Self::claim(root, is_shared).map_err(|cause| {
            let message = format!("cannot use the data folder {}: {cause}", root.display());
            Error::new(ErrorKind::Storage, message)
        })
    }

    fn claim(root: &Path, is_shared: bool) -> io::Result<Self> {
        let root = std::path::absolute(root)?;
        create_folder(&root)?;
        let names = file_names(&root)?;
        // The top of a newly made file system is as good as empty.
        let is_empty = names.iter().all(|name| name == "lost+found");
        if !is_empty && !names.iter().any(|name| name == MARKER_FILE) {
            return Err(io::Error::other(format!(
                "it is not empty, and has no {MARKER_FILE} to mark it as Nerite's; \
                 name a new or empty folder"
            )));
        }
        let lock =
            File::options().read(true).append(true).create(true).open(root.join(MARKER_FILE))?;
        let locked = if is_shared { lock.try_lock_shared() } else { lock.try_lock() };
        locked.map_err(|failure| match failure {
            TryLockError::WouldBlock => io::Error::other(
                "it is in use by another Nerite process; \
                 stop that one, connect to it, or name another folder",
            ),
            TryLockError::Error(cause) => cause,
        })?;
        for folder in [STAGING_FOLDER, LOG_FOLDER, SEGMENT_FOLDER, PACKAGE_FOLDER] {
            create_folder(&root.join(folder))?;
        }
        if is_shared {
            create_folder(&root.join(LEASE_FOLDER))?;
        }
        for unfinished in fs::read_dir(root.join(STAGING_FOLDER))? {
            let path = unfinished?.path();
            if !is_shared || is_abandoned(&path) {
                remove_file(&path)?;
            }
        }
        Ok(Self { root, is_shared, _lock: lock })
    }
}

impl Store for LocalStore {
    fn create(&self, name: &str, content: &[u8]) -> io::Result<()> {
        let mut staged = NamedTempFile::new_in(self.root.join(STAGING_FOLDER))?;
        staged.as_file_mut().write_all(content)?;
        staged.as_file().sync_all()?;
        let path = self.root.join(name);
        staged.persist_noclobber(&path)?;
        path.parent().map_or(Ok(()), sync_folder)
    }

    fn read(&self, name: &str) -> io::Result<Bytes> {
        fs::read(self.root.join(name)).map(Bytes::from)
    }

    fn read_range(&self, name: &str, range: Range<u64>) -> io::Result<Bytes> {
        let mut content = vec![0; range.end.saturating_sub(range.start) as usize];
        File::open(self.root.join(name))?.read_exact_at(&mut content, range.start)?;
        Ok(content.into())
    }

    fn list(&self, folder: &str) -> io::Result<Vec<String>> {
        let names = file_names(&self.root.join(folder))?;
        Ok(names.iter().map(|name| format!("{folder}/{name}")).collect())
    }

    fn delete(&self, name: &str) -> io::Result<()> {
        remove_file(&self.root.join(name))
    }

    fn sync(&self, folder: &str) -> io::Result<()> {
        sync_folder(&self.root.join(folder))
    }

    fn locate(&self, name: &str) -> String {
        self.root.join(name).display().to_string()
    }

    fn is_shared(&self) -> bool {
        self.is_shared
    }
}

fn remove_file(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
        outcome => outcome,
    }
}

fn is_abandoned(path: &Path) -> bool {
    let changed = path.metadata().and_then(|metadata| metadata.modified());
    changed.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > ABANDONED_AFTER))
}

/// Creates a folder and its missing parents, durably.
fn create_folder(path: &Path) -> io::Result<()> {
    let missing_count = path.ancestors().take_while(|folder| !folder.exists()).count();
    fs::create_dir_all(path)?;
    path.ancestors().skip(1).take(missing_count).try_for_each(sync_folder)
}

fn sync_folder(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

fn file_names(folder: &Path) -> io::Result<Vec<String>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_in_use_is_refused_until_it_is_released() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().join("new/data");
        let first = LocalStore::open(&root).unwrap();
        let error = LocalStore::open(&root).unwrap_err();
        assert!(error.message().contains("in use by another Nerite process"), "{error}");
        drop(first);
        LocalStore::open(&root).unwrap();
    }

    #[test]
    fn nodes_share_a_folder_with_each_other_and_with_nobody_else() {
        let folder = tempfile::tempdir().unwrap();
        let nodes = [(); 2].map(|()| LocalStore::open_shared(folder.path()).unwrap());
        assert!(LocalStore::open(folder.path()).is_err());
        drop(nodes);
        let _alone = LocalStore::open(folder.path()).unwrap();
        assert!(LocalStore::open_shared(folder.path()).is_err());
    }

    #[test]
    fn a_folder_with_other_files_is_refused_and_left_alone() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("notes.txt"), "mine").unwrap();
        let error = LocalStore::open(folder.path()).unwrap_err();
        assert!(error.message().contains("it is not empty"), "{error}");
        assert_eq!(file_names(folder.path()).unwrap(), ["notes.txt"]);
    }

    #[test]
    fn a_file_is_created_only_if_absent() {
        let folder = tempfile::tempdir().unwrap();
        let store = LocalStore::open(folder.path()).unwrap();
        store.create("log/a", b"first").unwrap();
        let error = store.create("log/a", b"second").unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::AlreadyExists);
        assert_eq!(store.read("log/a").unwrap(), "first");
        assert!(store.list(STAGING_FOLDER).unwrap().is_empty());
    }

    #[test]
    fn a_write_torn_by_a_crash_is_discarded() {
        let folder = tempfile::tempdir().unwrap();
        drop(LocalStore::open(folder.path()).unwrap());
        fs::write(folder.path().join("staging/torn"), "nerite 1 00").unwrap();
        let store = LocalStore::open(folder.path()).unwrap();
        assert!(store.list(STAGING_FOLDER).unwrap().is_empty());
    }
}
