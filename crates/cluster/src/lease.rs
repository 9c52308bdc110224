//! Who should be the coordinator: whoever created the highest-numbered file in `lease/`.
//!
//! The holder creates the next number every few seconds. Another node creates it once it has seen no
//! new one for long enough, by its own clock, so the nodes' clocks need not agree.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use nerite_catalog::{LEASE_FOLDER, Store, store_error};
use nerite_types::{Error, ErrorKind, Result};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::follower::Follower;
use crate::{Link, Node, cluster_error};

const RENEWAL_INTERVAL: Duration = Duration::from_secs(2);
/// From the start of a renewal. It ends before any other node's wait can.
const VALID_FOR: Duration = Duration::from_secs(8);
const TAKEN_AFTER: Duration = Duration::from_secs(9);
const WATCH_INTERVAL: Duration = Duration::from_millis(500);
/// The holder may delete a file between its listing and its reading.
const READS_MAX: usize = 5;

/// The content of a file.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Holder {
    id: u64,
    pub(crate) epoch: u64,
    pub(crate) address: Option<String>,
    /// It has stopped, so nobody need wait.
    is_released: bool,
}

pub struct Lease {
    state: Arc<State>,
    renewer: Mutex<Option<(mpsc::Sender<()>, JoinHandle<()>)>>,
}

struct State {
    valid_until: Mutex<Instant>,
    lost: CancellationToken,
}

impl Lease {
    /// Waits for the lease. With a `link`, the node is a standby for as long as another holds it, and
    /// says so once through `on_standby`. Without one, a living holder is an error.
    pub async fn acquire(
        node: &Arc<Node>,
        link: Option<&Link>,
        on_standby: impl FnOnce(),
    ) -> Result<Self> {
        let mut on_standby = Some(on_standby);
        let (mut watched, mut _heartbeats) = (None::<(u64, Instant)>, None);
        loop {
            let newest = newest(&node.store).await;
            let (number, holder) = match (newest, watched) {
                (Ok(newest), _) => newest.unzip(),
                (Err(error), None) => return Err(error),
                (Err(error), Some(_)) => {
                    tracing::warn!("{error}");
                    tokio::time::sleep(WATCH_INTERVAL).await;
                    continue;
                }
            };
            let number = number.unwrap_or(0);
            if watched.is_some_and(|(seen, _)| seen != number) && link.is_none() {
                let message = format!(
                    "{} is in use by another Nerite process; stop that one, or set \
                     NERITE_CLUSTER_SECRET on both to make this one a standby",
                    node.store.locate("")
                );
                return Err(Error::new(ErrorKind::Storage, message));
            }
            let since = watched.filter(|(seen, _)| *seen == number).map(|(_, since)| since);
            let (_, since) = *watched.insert((number, since.unwrap_or_else(Instant::now)));
            let is_free = holder.is_none_or(|holder| {
                holder.is_released || (holder.id == node.id && node.had_folder(holder.epoch))
            });
            if is_free || since.elapsed() >= TAKEN_AFTER {
                let own = Arc::clone(node);
                let taken = tokio::task::spawn_blocking(move || Self::take(&own, number + 1));
                match taken.await.map_err(Error::internal)? {
                    Ok(Some(lease)) => return Ok(lease),
                    Ok(None) => {}
                    Err(error) if on_standby.is_some() => return Err(error),
                    Err(error) => tracing::warn!("{error}"),
                }
            } else if let Some(on_standby) = on_standby.take() {
                tracing::info!("another process holds the lease; waiting for it to lapse");
                if let Some(link) = link {
                    let follower = Follower::new(Arc::clone(node), link.clone(), Vec::new());
                    _heartbeats = Some(AbortOnDropHandle::new(tokio::spawn(follower.stand_by())));
                    on_standby();
                }
            }
            tokio::time::sleep(WATCH_INTERVAL).await;
        }
    }

    /// Tells the coordinator that a node no longer waits for the lease.
    pub async fn stop_waiting(node: Arc<Node>, link: Link) {
        Follower::new(node, link, Vec::new()).leave().await;
    }

    /// Fails if another node may be the coordinator by now, so that an answer might be stale.
    pub fn check(&self) -> Result<()> {
        if Instant::now() < *self.state.valid_until.lock() && !self.state.lost.is_cancelled() {
            return Ok(());
        }
        Err(cluster_error(
            "this node could not renew its lease, and may no longer be the coordinator; \
             connect to the standby, or try again",
        ))
    }

    /// Resolves once another node has the lease.
    pub async fn lost(&self) {
        self.state.lost.cancelled().await;
    }

    /// Lets a standby take over at once. Blocks.
    pub fn release(&self) {
        let Some((running, thread)) = self.renewer.lock().take() else { return };
        *self.state.valid_until.lock() = Instant::now();
        drop(running);
        if thread.join().is_err() {
            tracing::error!("the lease thread panicked");
        }
    }

    /// `None` if another node was quicker. Blocks.
    fn take(node: &Node, number: u64) -> Result<Option<Self>> {
        let (store, began) = (Arc::clone(&node.store), Instant::now());
        let holder =
            Holder { id: node.id, epoch: node.epoch, address: node.address(), is_released: false };
        if !create(store.as_ref(), number, &holder)? {
            return Ok(None);
        }
        node.note_lease();
        let valid_until = Mutex::new(began + VALID_FOR);
        let state = Arc::new(State { valid_until, lost: CancellationToken::new() });
        let ((running, released), renewed) = (mpsc::channel(), Arc::clone(&state));
        let thread = thread::Builder::new().name("nerite-lease".to_owned());
        let thread = thread.spawn(move || renewed.renew(store.as_ref(), number, holder, &released));
        let renewer = Mutex::new(Some((running, thread.map_err(Error::internal)?)));
        Ok(Some(Self { state, renewer }))
    }
}

impl State {
    fn renew(
        &self,
        store: &dyn Store,
        mut number: u64,
        mut holder: Holder,
        end: &mpsc::Receiver<()>,
    ) {
        while !holder.is_released {
            holder.is_released =
                end.recv_timeout(RENEWAL_INTERVAL) != Err(RecvTimeoutError::Timeout);
            let began = Instant::now();
            match create(store, number + 1, &holder) {
                Ok(true) if holder.is_released => {}
                Ok(true) => (number, *self.valid_until.lock()) = (number + 1, began + VALID_FOR),
                Ok(false) => return self.lost.cancel(),
                Err(error) => tracing::warn!("cannot renew the lease: {error}"),
            }
        }
    }
}

/// The highest number, and its holder.
pub(crate) async fn newest(store: &Arc<dyn Store>) -> Result<Option<(u64, Holder)>> {
    let store = Arc::clone(store);
    let read = move || {
        let Some(number) = numbers(store.as_ref())?.into_iter().max() else { return Ok(None) };
        let holder = store.read(&name(number)).and_then(|json| Ok(serde_json::from_slice(&json)?));
        let holder =
            holder.map_err(|cause| store_error(store.as_ref(), "read", &name(number), &cause));
        Ok(Some((number, holder?)))
    };
    let patiently = move || (1..READS_MAX).fold(read(), |last, _| last.or_else(|_: Error| read()));
    tokio::task::spawn_blocking(patiently).await.map_err(Error::internal)?
}

/// Whether `holder` now has the lease.
fn create(store: &dyn Store, number: u64, holder: &Holder) -> Result<bool> {
    let (own, content) = (name(number), serde_json::to_vec(holder).map_err(Error::internal)?);
    match store.create(&own, &content) {
        Ok(()) => {}
        // It is ours if an earlier try only seemed to fail.
        Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => {
            if !store.read(&own).is_ok_and(|found| found == content) {
                return Ok(false);
            }
        }
        Err(cause) => return Err(store_error(store, "write", &own, &cause)),
    }
    // After a long pause, the number may have been free only because it was deleted.
    let all = numbers(store)?;
    all.iter().filter(|other| **other < number).for_each(|old| store.discard(&name(*old)));
    Ok(all.iter().all(|other| *other <= number))
}

fn numbers(store: &dyn Store) -> Result<Vec<u64>> {
    let names = store.list(LEASE_FOLDER);
    let names = names.map_err(|cause| store_error(store, "list", LEASE_FOLDER, &cause))?;
    Ok(names.iter().filter_map(|name| name.rsplit('/').next()?.parse().ok()).collect())
}

fn name(number: u64) -> String {
    format!("{LEASE_FOLDER}/{number:020}")
}
