//! Who this process is, and where it keeps its temporary files.
//!
//! The id lives in a locked folder, not in an address. So a node that moves keeps its share of the
//! tables, and the same id with a new epoch proves that the earlier process has ended.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nerite_catalog::Store;
use nerite_catalog::jobs::Backend;
use nerite_types::{Error, ErrorKind, Result};

/// How many nodes may share one scratch folder.
const SLOTS_MAX: usize = 256;
/// Holds the epoch of the folder's last process that took a lease.
const LEASE_EPOCH_FILE: &str = "lease-epoch";

#[derive(Debug)]
pub struct Node {
    pub id: u64,
    /// When the process started, in microseconds since 1970.
    pub epoch: u64,
    pub store: Arc<dyn Store>,
    /// This node's alone.
    pub folder: PathBuf,
    /// The host by which the others reach it, if it was told or can tell.
    pub(crate) host: Option<String>,
    /// `None` if it has no cluster port.
    listening: Option<SocketAddr>,
    _lock: File,
}

impl Node {
    /// Takes the first free slot in `scratch`, which is by default in the system's temporary folder.
    pub fn open(
        store: Arc<dyn Store>,
        scratch: Option<&Path>,
        listening: Option<SocketAddr>,
        advertised: Option<String>,
    ) -> Result<Self> {
        // SAFETY: this call has no arguments, and cannot fail.
        let user = unsafe { libc::geteuid() };
        let default = std::env::temp_dir().join(format!("nerite-{user}"));
        let root = scratch.unwrap_or(&default);
        let claimed = match scratch {
            Some(_) => claim_slot(root),
            None => make_private(root, user).and_then(|()| claim_slot(root)),
        };
        let (folder, id, _lock) = claimed.map_err(|cause| {
            let message = format!("cannot use {}: {cause}; name another --scratch", root.display());
            Error::new(ErrorKind::Storage, message)
        })?;
        let bound = listening.map(|at| at.ip()).filter(|ip| !ip.is_unspecified());
        Ok(Self {
            id,
            epoch: nerite_catalog::now().cast_unsigned(),
            store,
            folder,
            host: advertised.or(bound.map(|ip| ip.to_string())),
            listening,
            _lock,
        })
    }

    pub fn as_backend(&self) -> Backend {
        Backend { id: self.id, epoch: self.epoch }
    }

    pub fn port(&self) -> Option<u16> {
        self.listening.map(|at| at.port())
    }

    /// If this fails, the next process only waits for the lease to lapse.
    pub(crate) fn note_lease(&self) {
        drop(fs::write(self.folder.join(LEASE_EPOCH_FILE), self.epoch.to_string()));
    }

    /// Whether the process with this epoch is this one, or has ended, since it had this folder's
    /// lock. The id alone does not tell: a copy of the folder has it too.
    pub(crate) fn had_folder(&self, epoch: u64) -> bool {
        let noted = fs::read_to_string(self.folder.join(LEASE_EPOCH_FILE));
        epoch == self.epoch || noted.is_ok_and(|text| text.parse::<u64>() == Ok(epoch))
    }

    /// Where it reaches itself.
    pub(crate) fn local_address(&self) -> Result<String> {
        let mut at = self.listening.ok_or_else(|| Error::internal("there is no cluster port"))?;
        match at.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => at.set_ip(Ipv4Addr::LOCALHOST.into()),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => at.set_ip(Ipv6Addr::LOCALHOST.into()),
            _ => {}
        }
        Ok(at.to_string())
    }

    /// Its best guess at the host by which the others reach it.
    pub(crate) fn likely_host(&self) -> Option<String> {
        self.host.clone().or_else(host_name)
    }

    pub(crate) fn address(&self) -> Option<String> {
        Some(address(&self.likely_host()?, self.port()?))
    }
}

pub(crate) fn address(host: &str, port: u16) -> String {
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}

fn host_name() -> Option<String> {
    let mut name = [0u8; 256];
    // SAFETY: the pointer and the length are those of a live buffer.
    (unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len()) } == 0).then_some(())?;
    Some(std::ffi::CStr::from_bytes_until_nul(&name).ok()?.to_str().ok()?.to_owned())
}

/// Python code is run from it, so no other user may have made it.
fn make_private(folder: &Path, user: u32) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    match folder.symlink_metadata()?.uid() == user {
        true => Ok(()),
        false => Err(io::Error::other("it belongs to another user")),
    }
}

fn claim_slot(root: &Path) -> io::Result<(PathBuf, u64, File)> {
    for slot in 0..SLOTS_MAX {
        let folder = root.join(format!("node-{slot}"));
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        let id_file = folder.join("id");
        let lock = File::options().append(true).create(true).open(&id_file)?;
        match lock.try_lock() {
            Ok(()) => return Ok((folder, id_in(&id_file)?, lock)),
            Err(TryLockError::WouldBlock) => {}
            Err(TryLockError::Error(cause)) => return Err(cause),
        }
    }
    Err(io::Error::other(format!("{SLOTS_MAX} nodes are using it")))
}

fn id_in(file: &Path) -> io::Result<u64> {
    if let Ok(id) = fs::read_to_string(file)?.trim().parse() {
        return Ok(id);
    }
    // Short enough to read, and exact as a JavaScript number.
    let id = rand::random_range(1 << 40..1 << 48);
    fs::write(file, format!("{id}\n")).map(|()| id)
}
