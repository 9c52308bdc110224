//! Our stages, as tasks of `datafusion-distributed`.
//!
//! What it ships of a stage is a [`StageExec`]: a statement's id, a stage's number, and the network
//! operators that bring its inputs. The node that runs it looks the rest up through its [`Host`].

mod channels;
mod exec;
mod network;
mod run;
mod tasks;
mod wire;

use async_trait::async_trait;
use datafusion::execution::SendableRecordBatchStream;
use nerite_optimizer::RowSource;
use nerite_types::Result;
use serde::{Deserialize, Serialize};

pub(crate) use self::channels::Channels;
use self::exec::StageExec;
pub(crate) use self::network::Network;
pub(crate) use self::run::{failing_when, run_task};
pub(crate) use self::tasks::Tasks;
pub(crate) use self::wire::wire_schema;
use crate::control::StatementId;

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct StageName {
    pub(crate) statement: StatementId,
    /// Of the statement's snapshot.
    pub(crate) position: u64,
    pub(crate) number: usize,
}

#[async_trait]
pub(crate) trait Host: Send + Sync {
    /// Starts this node's task of a stage. Each of `inputs` has the number of its own stage.
    async fn start(
        &self,
        stage: StageName,
        inputs: Vec<(usize, RowSource)>,
    ) -> Result<SendableRecordBatchStream>;
}
