//! Makes ready what a function's workers need on disk: its unpacked zip, and its environment.
//!
//! Both are caches in the data folder. Each statement checks them before it takes a worker, so one
//! that has been deleted comes back, at the path that idle workers already know.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use nerite_catalog::{Function, Package, Snapshot, Store};
use parking_lot::{Condvar, Mutex};
use tokio_util::sync::CancellationToken;

use super::requirements::Requirements;
use super::tool::Allowance;
use super::unpacked::Unpacked;
use super::virtual_environment::{VirtualEnvironment, name_prefix};
use super::{CANCELLATION_DELAY_MAX, CANCELLED, md5_text, remove_folder, source};
use crate::PythonConfig;
use crate::interpreters::{Interpreters, Rescan};

const UNPACKED_FOLDER: &str = "python/unpacked";
const ENVIRONMENT_FOLDER: &str = "python/environments";

/// Where packages are kept, and where their caches go.
#[derive(Debug, Clone)]
pub struct PackageHome {
    pub(crate) store: Arc<dyn Store>,
    /// Absolute, since user code may change its working folder.
    pub(crate) data_folder: PathBuf,
}

/// How to start a function's worker.
#[derive(Clone)]
pub(crate) struct Launch {
    pub(crate) executable: PathBuf,
    pub(crate) package_folder: Option<PathBuf>,
}

pub(crate) struct Packages {
    home: Option<PackageHome>,
    install_timeout: Duration,
    /// The folders that someone is checking or building.
    busy_folders: Mutex<HashSet<PathBuf>>,
    folder_freed: Condvar,
}

impl PackageHome {
    /// Unpacked zips were never synced, so none is trusted. No statement may have begun.
    pub(crate) fn remove_leftovers(&self, state: Option<&Snapshot>) {
        remove_folder(&self.data_folder.join(UNPACKED_FOLDER));
        let Some(state) = state else { return };
        let lists = state.all_functions().filter_map(|function| Requirements::of(function).ok()?);
        let in_use: HashSet<String> = lists.map(|list| name_prefix(&list)).collect();
        let environments = std::fs::read_dir(self.data_folder.join(ENVIRONMENT_FOLDER));
        for entry in environments.into_iter().flatten().flatten() {
            let name = entry.file_name();
            if !in_use.iter().any(|prefix| name.as_encoded_bytes().starts_with(prefix.as_bytes())) {
                remove_folder(&entry.path());
            }
        }
    }
}

impl Packages {
    pub(crate) fn new(config: &PythonConfig) -> Self {
        let (home, install_timeout) = (config.package_home.clone(), config.install_timeout);
        let (busy_folders, folder_freed) = Default::default();
        Self { home, install_timeout, busy_folders, folder_freed }
    }

    /// Copies a zip into the store. The copy is deleted unless a commit takes it.
    pub(crate) async fn store(&self, address: &str, md5: Option<&str>) -> Result<Package, String> {
        let store = Arc::clone(&self.home()?.store);
        let shown = source::without_password(address);
        let zip = source::fetch(address)
            .await
            .map_err(|cause| format!("cannot read {shown}: {cause}"))?;
        let expected = md5.map(str::to_ascii_lowercase);
        let stored = tokio::task::spawn_blocking(move || {
            let actual = md5_text(&zip);
            if let Some(expected) = expected.filter(|expected| *expected != actual) {
                return Err(format!("the md5 of {shown} is {actual}, not {expected}"));
            }
            Package::create(&store, &zip, actual).map_err(|error| error.message().to_owned())
        });
        stored.await.map_err(|cause| cause.to_string())?
    }

    /// Blocks, for as long as an install takes if the environment is missing.
    pub(crate) fn prepare(
        &self,
        interpreters: &Interpreters,
        function: &Function,
        cancellation: &CancellationToken,
    ) -> Result<Launch, String> {
        let version = function.runtime_version.as_deref();
        let (interpreter, _) = interpreters.choose(version, Rescan::IfNothingFits)?;
        let unpacked = function.package.as_ref().map(|package| self.unpack(package, cancellation));
        let package_folder = unpacked.transpose()?;
        let Some(requirements) = Requirements::of(function)? else {
            return Ok(Launch { executable: interpreter.executable, package_folder });
        };
        let parent = self.home()?.data_folder.join(ENVIRONMENT_FOLDER);
        let environment = VirtualEnvironment::under(&parent, &interpreter, &requirements);
        let _turn = self.wait_for_turn(&environment.folder, cancellation)?;
        if !environment.is_built() {
            let allowance = Allowance::new(self.install_timeout, cancellation);
            environment.build(interpreters.environment(), &allowance)?;
        }
        Ok(Launch { executable: environment.executable(), package_folder })
    }

    fn unpack(
        &self,
        package: &Package,
        cancellation: &CancellationToken,
    ) -> Result<PathBuf, String> {
        let PackageHome { store, data_folder } = self.home()?;
        let root = || Unpacked::at(data_folder.join(UNPACKED_FOLDER).join(package.id()));
        let unpacked = package.cache(root).ok_or("its package has a cache of another kind")?;
        let _turn = self.wait_for_turn(&unpacked.root, cancellation)?;
        unpacked.make_whole(package, store.as_ref(), cancellation)?;
        Ok(unpacked.root.clone())
    }

    fn home(&self) -> Result<&PackageHome, &'static str> {
        self.home.as_ref().ok_or("`file` and `packages` need a data folder")
    }

    fn wait_for_turn<'a>(
        &'a self,
        folder: &'a Path,
        cancellation: &CancellationToken,
    ) -> Result<Turn<'a>, &'static str> {
        let mut busy_folders = self.busy_folders.lock();
        while !busy_folders.insert(folder.to_owned()) {
            if cancellation.is_cancelled() {
                return Err(CANCELLED);
            }
            self.folder_freed.wait_for(&mut busy_folders, CANCELLATION_DELAY_MAX);
        }
        Ok(Turn { packages: self, folder })
    }
}

/// The sole right to check or build a folder.
struct Turn<'a> {
    packages: &'a Packages,
    folder: &'a Path,
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.packages.busy_folders.lock().remove(self.folder);
        self.packages.folder_freed.notify_all();
    }
}
