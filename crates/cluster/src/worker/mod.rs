//! A worker: it follows the coordinator, runs tasks of its statements, and builds its indexes.

mod guest;

use std::collections::{BTreeSet, HashMap};
use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use nerite_catalog::{FunctionId, Replica, Snapshot};
use nerite_optimizer::{Optimized, Planner};
use nerite_python::{PythonRuntime, StatementCalls};
use nerite_scheduler::{Builder, SchedulerConfig};
use nerite_types::{Error, Result};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::runtime::Handle;
use tokio::time::sleep;

use self::guest::Guest;
use crate::control::{Call, Callee, Leftovers, SLOW_CALL_TIME_MAX, StatementId, reply};
use crate::follower::{Follower, HEARTBEAT_INTERVAL};
use crate::stages::{Channels, Tasks};
use crate::{Link, Node, Role, cluster_error, listener};

const VISIT_INTERVAL: Duration = Duration::from_millis(500);
const FIRST_VISIT_DELAY: Duration = Duration::from_millis(50);
const DRAIN_CHECK_INTERVAL: Duration = Duration::from_millis(50);
/// By then the coordinator has given this worker's tasks up, if it is alive at all.
const UNHEARD_MAX: Duration = Duration::from_secs(10);

/// Binds a statement as the coordinator did.
#[async_trait]
pub trait Binder: Send + Sync {
    /// `brief` is that of the [`crate::Assignment`].
    async fn bind(
        &self,
        brief: Value,
        snapshot: Arc<Snapshot>,
        python: &StatementCalls,
        is_cancelled: &Arc<AtomicBool>,
    ) -> Result<Optimized>;
}

/// What a worker runs things with.
pub struct WorkerParts {
    pub binder: Arc<dyn Binder>,
    pub planner: Planner,
    pub python: Arc<PythonRuntime>,
    pub builds: SchedulerConfig,
    pub threads: Handle,
}

pub struct Worker {
    parts: WorkerParts,
    link: Link,
    follower: Arc<Follower>,
    tasks: Tasks,
    replica: Mutex<Replica>,
    guests: Mutex<HashMap<StatementId, Arc<Guest>>>,
    /// Those that may have idle processes here.
    functions: Mutex<BTreeSet<FunctionId>>,
}

impl Worker {
    /// `addresses` are where a coordinator may be.
    pub fn new(
        node: Arc<Node>,
        link: Link,
        addresses: Vec<String>,
        parts: WorkerParts,
    ) -> Arc<Self> {
        let follower = Arc::new(Follower::new(node, link.clone(), addresses));
        let known = Arc::clone(&follower);
        let channels = Channels::new(link.clone(), Arc::new(move || known.coordinator()));
        let runtime = parts.planner.task_context().runtime_env();
        Arc::new_cyclic(|host: &Weak<Self>| Self {
            tasks: Tasks::new(host.clone(), channels, runtime, parts.threads.clone()),
            replica: Mutex::default(),
            guests: Mutex::default(),
            functions: Mutex::default(),
            parts,
            link,
            follower,
        })
    }

    /// Works until the future is dropped. `on_joined` is called once a coordinator has taken it.
    pub async fn run(
        self: &Arc<Self>,
        listener: TcpListener,
        on_joined: impl FnOnce(),
    ) -> Infallible {
        let (link, tasks) = (self.link.clone(), self.tasks.clone());
        tokio::select! {
            never = listener::serve(listener, link, Arc::clone(self) as _, tasks) => never,
            never = self.follow() => never,
            never = self.build_indexes(on_joined) => never,
        }
    }

    /// Why it is given no work, if it is not.
    pub fn problem(&self) -> Option<Error> {
        match self.follower.is_draining.load(Ordering::Relaxed) {
            true => Some(cluster_error("the worker is shutting down")),
            false => self.follower.complaint(),
        }
    }

    /// Asks for no more statements, and waits for those that it has. [`Self::run`] must go on.
    pub async fn drain(&self) {
        self.follower.is_draining.store(true, Ordering::Relaxed);
        self.follower.heartbeat(Role::Worker, Leftovers::default).await;
        while !self.guests.lock().is_empty() {
            sleep(DRAIN_CHECK_INTERVAL).await;
        }
    }

    /// Fails its tasks, so that they are run again without it.
    pub async fn leave(&self) {
        self.follower.leave().await;
        self.holds().statements.into_iter().for_each(|id| self.end(id));
        self.parts.python.shut_down();
    }

    async fn follow(&self) -> Infallible {
        let mut heard_at = Instant::now();
        loop {
            match self.follower.heartbeat(Role::Worker, || self.holds()).await {
                Some(Leftovers { statements, functions }) => {
                    heard_at = Instant::now();
                    statements.into_iter().for_each(|id| self.end(id));
                    for id in functions {
                        self.functions.lock().remove(&id);
                        self.parts.python.forget(id);
                    }
                }
                None if heard_at.elapsed() > UNHEARD_MAX => {
                    self.holds().statements.into_iter().for_each(|id| self.end(id));
                }
                None => {}
            }
            sleep(HEARTBEAT_INTERVAL).await;
        }
    }

    /// A visit follows a heartbeat, so after the first the worker gets both kinds of work.
    async fn build_indexes(&self, on_joined: impl FnOnce()) -> Infallible {
        let mut on_joined = Some(on_joined);
        let mut builder = Builder::new(self.parts.builds.clone(), self.follower.node.as_backend());
        loop {
            sleep(if on_joined.is_some() { FIRST_VISIT_DELAY } else { VISIT_INTERVAL }).await;
            // A failure is repeated by the next visit, and told of by the heartbeat.
            let (visit, known) = (Call::Jobs(builder.visit()), self.follower.coordinator().ok());
            let moved = async {
                while self.follower.coordinator().ok() == known {
                    sleep(VISIT_INTERVAL).await;
                }
            };
            tokio::select! {
                orders = self.follower.call(&visit, SLOW_CALL_TIME_MAX) => {
                    let Ok(orders) = orders else { continue };
                    builder.obey(orders);
                    on_joined.take().into_iter().for_each(|call| call());
                }
                () = moved => {}
            }
        }
    }

    fn holds(&self) -> Leftovers {
        Leftovers {
            statements: self.guests.lock().keys().copied().collect(),
            functions: self.functions.lock().iter().copied().collect(),
        }
    }

    fn end(&self, id: StatementId) {
        let guest = self.guests.lock().remove(&id);
        if let Some(guest) = guest {
            guest.end();
            // Dropping a plan recurses, and needs those threads' stacks.
            self.parts.threads.spawn_blocking(|| drop(guest));
        }
    }
}

#[async_trait]
impl Callee for Worker {
    async fn answer(&self, call: Call, _: IpAddr) -> Result<Value> {
        match call {
            Call::Ping => reply(self.follower.node.as_backend()),
            Call::End(id) => {
                self.end(id);
                reply(())
            }
            _ => Err(cluster_error("a worker answers there")),
        }
    }
}
