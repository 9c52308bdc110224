//! The coordinator's side: the nodes that visit, and the orders that wait for each.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nerite_jobs::{Identity, Ticket};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{Orders, Visit};
use crate::backend::{Backend, Request};

/// After this a node gets no new work. Its silence proves nothing about the work that it has.
const SILENCE_MAX: Duration = Duration::from_secs(5);
const FORGOTTEN_AFTER: Duration = Duration::from_secs(24 * 3600);

#[derive(Default)]
pub(crate) struct Remotes {
    nodes: Mutex<BTreeMap<u64, Arc<Remote>>>,
    changed: Notify,
}

struct Remote {
    node: nerite_jobs::Backend,
    state: Mutex<State>,
}

/// Both maps are bounded by the node's slots.
struct State {
    seen_at: Instant,
    is_in_sight: bool,
    starts: BTreeMap<Identity, Vec<u8>>,
    stops: BTreeMap<Identity, Ticket>,
}

impl Remotes {
    pub(crate) fn in_sight(&self) -> Vec<nerite_jobs::Backend> {
        let mut nodes = self.nodes.lock();
        nodes.retain(|_, remote| remote.state.lock().seen_at.elapsed() < FORGOTTEN_AFTER);
        let seen = nodes.values().filter(|remote| {
            let mut state = remote.state.lock();
            state.is_in_sight = state.seen_at.elapsed() < SILENCE_MAX;
            state.is_in_sight
        });
        seen.map(|remote| remote.node).collect()
    }

    pub(crate) fn backend(&self, id: u64) -> Option<Arc<dyn Backend>> {
        Some(Arc::clone(self.nodes.lock().get(&id)?) as _)
    }

    /// Resolves when a node comes into sight, or may have left it.
    pub(crate) async fn changed(&self) {
        let nodes: Vec<_> = self.nodes.lock().values().cloned().collect();
        let has_any = nodes.iter().any(|remote| remote.state.lock().is_in_sight);
        tokio::select! {
            () = self.changed.notified() => {}
            () = tokio::time::sleep(SILENCE_MAX), if has_any => {}
        }
    }

    pub(crate) fn orders_for(&self, visit: &Visit) -> Orders {
        let mut nodes = self.nodes.lock();
        let known = nodes.get(&visit.node.id).filter(|known| known.node == visit.node).cloned();
        let remote = known.unwrap_or_else(|| Arc::new(Remote::new(visit.node)));
        nodes.insert(visit.node.id, Arc::clone(&remote));
        let mut state = remote.state.lock();
        state.seen_at = Instant::now();
        if !state.is_in_sight {
            self.changed.notify_one();
        }
        state.starts.retain(|identity, _| !visit.taken.contains(identity));
        Orders {
            starts: state.starts.clone().into_iter().collect(),
            // The dispatcher repeats these until it has a proof.
            stops: std::mem::take(&mut state.stops).into_values().collect(),
        }
    }
}

impl Remote {
    fn new(node: nerite_jobs::Backend) -> Self {
        let (starts, stops) = Default::default();
        let state = State { seen_at: Instant::now(), is_in_sight: false, starts, stops };
        Self { node, state: Mutex::new(state) }
    }
}

impl Backend for Remote {
    fn send(&self, request: &[u8]) -> Result<(), String> {
        let identity = Request::decode(request)?.ticket.identity;
        self.state.lock().starts.insert(identity, request.to_vec());
        Ok(())
    }

    fn stop(&self, ticket: &Ticket) {
        let mut state = self.state.lock();
        state.starts.remove(&ticket.identity);
        state.stops.insert(ticket.identity.clone(), ticket.clone());
    }
}
