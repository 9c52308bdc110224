//! The calls between nodes, other than those for rows: a frame of JSON each way.

use std::collections::VecDeque;
use std::io;
use std::net::IpAddr;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::{SinkExt, TryStreamExt};
use nerite_catalog::jobs::Backend;
use nerite_catalog::{CatchUp, FunctionId};
use nerite_python::Usage;
use nerite_scheduler::Visit;
use nerite_types::{Error, OperatorProfile, Result};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio_util::codec::{Framed, LengthDelimitedCodec};

use crate::link::{Purpose, Socket};
use crate::{Assignment, Link, Role, cluster_error};

/// A frame may hold a whole snapshot.
const FRAME_BYTES_MAX: usize = 1 << 30;
const IDLE_LINES_MAX: usize = 256;

pub(crate) const QUICK_CALL_TIME_MAX: Duration = Duration::from_secs(3);
pub(crate) const SLOW_CALL_TIME_MAX: Duration = Duration::from_secs(60);

pub(crate) type StatementId = u64;

#[derive(Serialize, Deserialize)]
pub(crate) enum Call {
    /// Answered with [`Leftovers`].
    Heartbeat(Heartbeat),
    Leave(Backend),
    /// Answered with the scheduler's orders.
    Jobs(Visit),
    /// Answered with [`Fetched`]. `held` is the position of the worker's nearest snapshot.
    Fetch {
        statement: StatementId,
        held: Option<u64>,
    },
    Note(StatementId, Note),
    /// To a worker, which answers with its id and epoch.
    Ping,
    /// To a worker.
    End(StatementId),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Heartbeat {
    pub(crate) node: Backend,
    pub(crate) role: Role,
    pub(crate) version: String,
    /// With none, it is where the call came from.
    pub(crate) host: Option<String>,
    pub(crate) port: u16,
    /// The epoch of the lease's holder, as the node read it in its own storage.
    pub(crate) term: u64,
    pub(crate) holds: Leftovers,
    /// It finishes its tasks, and wants no more.
    pub(crate) is_draining: bool,
}

/// What a worker holds on to, or, in the answer, the part of that which it should let go.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Leftovers {
    pub(crate) statements: Vec<StatementId>,
    pub(crate) functions: Vec<FunctionId>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Fetched {
    pub(crate) assignment: Assignment,
    pub(crate) workers: Vec<u64>,
    /// Of the text of the coordinator's plans.
    pub(crate) digest: u64,
    pub(crate) news: CatchUp,
}

/// How a task ended.
#[derive(Serialize, Deserialize)]
pub(crate) struct Note {
    pub(crate) stage: usize,
    pub(crate) node: u64,
    pub(crate) failure: Option<Error>,
    pub(crate) rows: u64,
    /// Before compression.
    pub(crate) bytes: u64,
    /// With their metrics, for EXPLAIN ANALYZE.
    pub(crate) operators: Option<String>,
    /// Filled whenever `operators` is.
    pub(crate) profile: Vec<OperatorProfile>,
    pub(crate) python: Vec<(FunctionId, Usage)>,
}

impl Note {
    /// Below the stage and the node.
    pub(crate) const OPERATOR_DEPTH: usize = 2;

    pub(crate) fn new(stage: usize, node: u64, is_analyzed: bool) -> Self {
        let operators = is_analyzed.then(String::new);
        let (profile, python) = Default::default();
        Self { stage, node, failure: None, rows: 0, bytes: 0, operators, profile, python }
    }
}

#[async_trait]
pub(crate) trait Callee: Send + Sync {
    async fn answer(&self, call: Call, caller: IpAddr) -> Result<Value>;
}

pub(crate) fn reply(answer: impl Serialize) -> Result<Value> {
    serde_json::to_value(answer).map_err(Error::internal)
}

type Line = Framed<Socket, LengthDelimitedCodec>;

fn line(socket: Socket) -> Line {
    LengthDelimitedCodec::builder().max_frame_length(FRAME_BYTES_MAX).new_framed(socket)
}

pub(crate) async fn answer_all(
    socket: Socket,
    from: IpAddr,
    callee: &dyn Callee,
) -> io::Result<()> {
    let mut line = line(socket);
    while let Some(frame) = line.try_next().await? {
        let answer = match serde_json::from_slice(&frame) {
            Ok(call) => callee.answer(call, from).await,
            Err(_) => Err(cluster_error("the call is unreadable; run one release on all nodes")),
        };
        line.send(Bytes::from(serde_json::to_vec(&answer)?)).await?;
    }
    Ok(())
}

/// Makes calls, and keeps their connections for later ones.
pub(crate) struct Caller {
    link: Link,
    idle: Mutex<VecDeque<(String, Line)>>,
}

impl Caller {
    pub(crate) fn new(link: Link) -> Self {
        Self { link, idle: Mutex::default() }
    }

    pub(crate) async fn call<T: DeserializeOwned>(
        &self,
        address: &str,
        call: &Call,
        time_max: Duration,
    ) -> Result<T> {
        let request = serde_json::to_vec(call).map_err(Error::internal)?;
        let answer = async {
            let answer = tokio::time::timeout(time_max, self.exchange(address, request)).await??;
            Ok::<Result<T>, io::Error>(serde_json::from_slice(&answer)?)
        };
        answer.await.unwrap_or_else(|cause| {
            self.idle.lock().retain(|(to, _)| to != address);
            Err(cluster_error(format!("cannot reach {address}: {cause}")))
        })
    }

    async fn exchange(&self, address: &str, request: Vec<u8>) -> io::Result<Vec<u8>> {
        let idle = {
            let mut idle = self.idle.lock();
            idle.iter().position(|(to, _)| to == address).and_then(|place| idle.remove(place))
        };
        // A kept connection may be to a process that has since been restarted.
        if let Some((_, kept)) = idle
            && let Ok(answer) = self.exchange_on(kept, address, request.clone()).await
        {
            return Ok(answer);
        }
        let fresh = line(self.link.connect(address, Purpose::Control).await?);
        self.exchange_on(fresh, address, request).await
    }

    async fn exchange_on(&self, mut line: Line, to: &str, request: Vec<u8>) -> io::Result<Vec<u8>> {
        line.send(Bytes::from(request)).await?;
        let answer = line.try_next().await?.ok_or(io::ErrorKind::UnexpectedEof)?;
        let mut idle = self.idle.lock();
        idle.truncate(IDLE_LINES_MAX - 1);
        idle.push_front((to.to_owned(), line));
        Ok(answer.into())
    }
}
