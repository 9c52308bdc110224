//! How a worker or a standby finds the coordinator, and stays with it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use nerite_types::{Error, Result};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use crate::control::{Call, Caller, Heartbeat, Leftovers, QUICK_CALL_TIME_MAX};
use crate::{Link, Node, Role, VERSION, cluster_error, lease};

pub(crate) const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);
/// It includes the coordinator's call back.
const HEARTBEAT_TIME_MAX: Duration = QUICK_CALL_TIME_MAX.saturating_add(Duration::from_secs(1));

pub(crate) struct Follower {
    pub(crate) node: Arc<Node>,
    caller: Caller,
    /// Where to look, after the address in the lease.
    addresses: Vec<String>,
    /// The address and the epoch of the last coordinator that answered.
    coordinator: Mutex<Option<(String, u64)>>,
    /// What was last logged, so that it is not said every second.
    complaint: Mutex<Option<Error>>,
    pub(crate) is_draining: AtomicBool,
}

impl Follower {
    pub(crate) fn new(node: Arc<Node>, link: Link, addresses: Vec<String>) -> Self {
        let (coordinator, complaint, is_draining) = Default::default();
        Self { node, caller: Caller::new(link), addresses, coordinator, complaint, is_draining }
    }

    pub(crate) async fn stand_by(self) {
        loop {
            self.heartbeat(Role::Standby, Leftovers::default).await;
            tokio::time::sleep(HEARTBEAT_INTERVAL).await;
        }
    }

    /// So that it is not listed as lost.
    pub(crate) async fn leave(&self) {
        let leave = Call::Leave(self.node.as_backend());
        let known = self.coordinator().map(|known| vec![known]);
        let candidates = if known.is_ok() { known } else { self.candidates().await };
        if let Some((address, _)) = candidates.unwrap_or_default().first() {
            drop(self.caller.call::<()>(address, &leave, QUICK_CALL_TIME_MAX).await);
        }
    }

    pub(crate) fn coordinator(&self) -> Result<(String, u64)> {
        let known = self.coordinator.lock().clone();
        known.ok_or_else(|| cluster_error("the worker has not joined a coordinator yet"))
    }

    /// Why its last heartbeat was not taken.
    pub(crate) fn complaint(&self) -> Option<Error> {
        let complaint = self.complaint.lock().clone();
        complaint.or_else(|| self.coordinator().err())
    }

    pub(crate) async fn call<T: DeserializeOwned>(&self, call: &Call, time: Duration) -> Result<T> {
        self.caller.call(&self.coordinator()?.0, call, time).await
    }

    /// `None` if no coordinator took it.
    pub(crate) async fn heartbeat(
        &self,
        role: Role,
        holds: impl Fn() -> Leftovers,
    ) -> Option<Leftovers> {
        let beat = async |address: String, term| {
            let heartbeat = Call::Heartbeat(Heartbeat {
                node: self.node.as_backend(),
                role,
                version: VERSION.to_owned(),
                host: self.node.host.clone(),
                port: self.node.port().unwrap_or_default(),
                term,
                holds: holds(),
                is_draining: self.is_draining.load(Ordering::Relaxed),
            });
            let answer = self.caller.call(&address, &heartbeat, HEARTBEAT_TIME_MAX).await?;
            if self.complaint.lock().take().is_some() || self.coordinator().is_err() {
                tracing::info!("following the coordinator at {address}");
            }
            *self.coordinator.lock() = Some((address, term));
            Ok::<Leftovers, Error>(answer)
        };
        let is_settled = self.complaint.lock().is_none();
        let candidates = match self.coordinator() {
            Ok(known) if is_settled => Ok(vec![known]),
            _ => self.candidates().await,
        };
        let mut failure = candidates.as_ref().err().cloned();
        for (address, term) in candidates.unwrap_or_default() {
            match beat(address, term).await {
                Ok(answer) => return Some(answer),
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        let failure = failure.unwrap_or_else(|| cluster_error("the lease names no address"));
        if self.complaint.lock().replace(failure.clone()).as_ref() != Some(&failure) {
            tracing::warn!("looking for the coordinator: {failure}");
        }
        None
    }

    async fn candidates(&self) -> Result<Vec<(String, u64)>> {
        let (_, holder) = lease::newest(&self.node.store).await?.ok_or_else(|| {
            let storage = self.node.store.locate("");
            cluster_error(format!("no coordinator has used {storage}; give every node one --data"))
        })?;
        let mut addresses: Vec<_> = holder.address.iter().chain(&self.addresses).collect();
        addresses.dedup();
        Ok(addresses.into_iter().map(|address| (address.clone(), holder.epoch)).collect())
    }
}
