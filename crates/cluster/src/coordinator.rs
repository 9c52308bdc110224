//! The coordinator's side of the cluster port: it hears from nodes, and answers for its statements.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::{Arc, Weak};

use async_trait::async_trait;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::execution::runtime_env::RuntimeEnv;
use futures::future::join_all;
use nerite_catalog::Catalog;
use nerite_catalog::jobs::Backend;
use nerite_optimizer::RowSource;
use nerite_scheduler::Scheduler;
use nerite_types::{Error, Result};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::runtime::Handle;

use crate::control::{
    Call, Callee, Caller, Heartbeat, Leftovers, QUICK_CALL_TIME_MAX, StatementId, reply,
};
use crate::members::Members;
use crate::stages::{Channels, Host, StageName, Tasks};
use crate::statement::Running;
use crate::{Lease, Link, Member, Node, Role, Team, VERSION, cluster_error, listener};

pub struct Coordinator {
    pub(crate) node: Arc<Node>,
    lease: Arc<Lease>,
    link: Link,
    pub(crate) caller: Caller,
    pub(crate) catalog: Arc<Catalog>,
    scheduler: Arc<Scheduler>,
    pub(crate) members: Members,
    pub(crate) statements: Mutex<HashMap<StatementId, Arc<Running>>>,
    pub(crate) tasks: Tasks,
    pub(crate) threads: Handle,
}

impl Coordinator {
    /// Its stages run on `threads`, in the memory of `runtime`.
    pub fn new(
        (node, lease, link): (Arc<Node>, Arc<Lease>, Link),
        catalog: Arc<Catalog>,
        scheduler: Arc<Scheduler>,
        runtime: Arc<RuntimeEnv>,
        threads: Handle,
    ) -> Arc<Self> {
        let own = node.local_address().map(|address| (address, node.epoch));
        let channels = Channels::new(link.clone(), Arc::new(move || own.clone()));
        Arc::new_cyclic(|host: &Weak<Self>| Self {
            tasks: Tasks::new(host.clone(), channels, runtime, threads.clone()),
            caller: Caller::new(link.clone()),
            members: Members::default(),
            statements: Mutex::default(),
            node,
            lease,
            link,
            catalog,
            scheduler,
            threads,
        })
    }

    /// Serves the other nodes until the future is dropped.
    pub async fn serve(self: Arc<Self>, listener: TcpListener) -> Infallible {
        let (link, tasks) = (self.link.clone(), self.tasks.clone());
        listener::serve(listener, link, self, tasks).await
    }

    /// As its lease names it.
    pub fn host(&self) -> Option<String> {
        self.node.likely_host()
    }

    /// Workers and standbys, alive or not.
    pub fn members(&self) -> Vec<Member> {
        self.members.all()
    }

    /// The workers that are alive, if there are any.
    pub fn team(&self) -> Option<Team> {
        self.members.team()
    }

    /// Calls each of `team`, after a statement has failed. Tells of one that is gone, if any is.
    pub async fn loss_in(&self, team: &Team) -> Option<String> {
        let check = async |worker: &Member| {
            let problem = match self.members.problem_of(worker) {
                Some(problem) => problem,
                None => self.members.blame(worker.node, self.fault_of(worker).await?),
            };
            Some(format!("worker {} failed: {problem}", worker.address()))
        };
        join_all(team.0.iter().map(check)).await.into_iter().flatten().next()
    }

    async fn fault_of(&self, worker: &Member) -> Option<String> {
        if worker.version != VERSION {
            return Some(format!("it runs {}, and the coordinator {VERSION}", worker.version));
        }
        let address = worker.address();
        match self.caller.call::<Backend>(&address, &Call::Ping, QUICK_CALL_TIME_MAX).await {
            Ok(node) if node == worker.node => None,
            Ok(_) => Some(format!("another process answers at {address}; check its --advertise")),
            Err(error) => Some(format!("{error}; check its --bind and --advertise")),
        }
    }

    async fn hear(&self, heartbeat: Heartbeat, caller: IpAddr) -> Result<Leftovers> {
        let Heartbeat { node, role, version, host, port, term, mut holds, is_draining } = heartbeat;
        if term != self.node.epoch {
            return Err(cluster_error("its lease is not in this node's --data"));
        }
        let host = host.unwrap_or_else(|| caller.to_string());
        let mut member = Member { is_draining, ..Member::new(node, role, host, port, version) };
        if role == Role::Worker && self.members.problem_of(&member).is_some() {
            member.fault = self.fault_of(&member).await;
        }
        let fault = member.fault.clone();
        if !self.members.hear(member) {
            return Err(cluster_error("another node has this one's id; empty its --scratch"));
        }
        if let Some(fault) = fault {
            return Err(cluster_error(format!("it cannot use this worker: {fault}")));
        }
        holds.statements.retain(|id| !self.statements.lock().contains_key(id));
        let snapshot = self.catalog.snapshot();
        let functions: HashSet<_> = snapshot.all_functions().map(|function| function.id).collect();
        holds.functions.retain(|id| !functions.contains(id));
        Ok(holds)
    }

    fn running(&self, id: StatementId) -> Result<Arc<Running>> {
        let running = self.statements.lock().get(&id).cloned();
        running.ok_or_else(|| cluster_error("the statement has ended"))
    }
}

#[async_trait]
impl Callee for Coordinator {
    async fn answer(&self, call: Call, caller: IpAddr) -> Result<Value> {
        self.lease.check()?;
        match call {
            Call::Heartbeat(heartbeat) => reply(self.hear(heartbeat, caller).await?),
            Call::Leave(node) => {
                self.members.remove(node);
                reply(())
            }
            Call::Jobs(visit) => reply(self.scheduler.receive(visit).await?),
            Call::Fetch { statement, held } => {
                let (running, catalog) = (self.running(statement)?, Arc::clone(&self.catalog));
                let fetch = move || reply(running.fetch(&catalog, held)?);
                self.threads.spawn_blocking(fetch).await.map_err(Error::internal)?
            }
            Call::Note(statement, note) => {
                self.running(statement)?.record(note);
                reply(())
            }
            Call::Ping | Call::End(_) => Err(cluster_error("a coordinator answers there")),
        }
    }
}

#[async_trait]
impl Host for Coordinator {
    async fn start(
        &self,
        stage: StageName,
        _: Vec<(usize, RowSource)>,
    ) -> Result<SendableRecordBatchStream> {
        self.running(stage.statement)?.start_own_stage(stage.number, self.node.id)
    }
}
