//! One dispatch of a job to a backend. The serialised forms are part of the commit log's format.

use std::fmt;

use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;

use crate::{JobId, JobResult};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attempt {
    pub ticket: Ticket,
    pub backend_id: u64,
    /// The lifetime of the coordinator that dispatched it.
    pub term: u64,
    pub deadline_ms: u64,
    /// Why it built nothing, if another attempt might.
    pub failure: Option<JobResult>,
    /// When the dispatcher stopped waiting for it.
    pub abandon_time_ms: Option<u64>,
    /// The first one stands.
    pub proof: Option<Proof>,
}

/// What a backend is given with its work, and must quote in every report.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ticket {
    pub identity: Identity,
    pub secret: Secret,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Identity {
    pub job_id: JobId,
    /// The revision at which the attempt began. Later writes do not move it.
    pub dispatch_revision: u64,
    pub invocation_id: String,
    pub epoch: u64,
}

/// SHOW reveals an attempt's identity, so this is what makes its reports authentic.
#[derive(Clone, Serialize, Deserialize)]
pub struct Secret(String);

/// A node that runs workers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Backend {
    pub id: u64,
    /// Names one lifetime of its process. Workers die with that process.
    pub epoch: u64,
}

/// Evidence that an attempt has no worker, and never will. A passed deadline is none.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Proof {
    ChildReaped,
    NeverLaunched,
    /// The backend certainly never took the request.
    NotEnqueued,
    /// The same backend now has another epoch.
    BeProcessEpochGone,
}

impl Proof {
    /// The others are the coordinator's own conclusions.
    pub(crate) fn may_be_reported(self) -> bool {
        matches!(self, Self::ChildReaped | Self::NeverLaunched)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::ChildReaped => "CHILD_REAPED",
            Self::NeverLaunched => "NEVER_LAUNCHED",
            Self::NotEnqueued => "NOT_ENQUEUED",
            Self::BeProcessEpochGone => "BE_PROCESS_EPOCH_GONE",
        }
    }
}

impl Secret {
    pub fn new(random_bits: u128) -> Self {
        Self(format!("{random_bits:032x}"))
    }
}

impl PartialEq for Secret {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_bytes().ct_eq(other.0.as_bytes()).into()
    }
}

impl Eq for Secret {}

impl fmt::Debug for Secret {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("Secret(..)")
    }
}
