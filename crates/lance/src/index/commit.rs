//! Rolls a logged commit intent forward: publishes the change unless the history already holds it,
//! or something that rules it out.
//!
//! Invariants:
//! - Any number of calls, even at once from two processes, commit at most once.
//! - A version is written only after every version before it has been read and found clear. So once
//!   one call has said `NotCommitted`, no other can commit.
//! - On a local disk, `Committed` means that the index files and the manifest are synced.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use lance::Dataset;
use lance::dataset::CommitBuilder;
use lance::dataset::transaction::{Operation, TransactionBuilder};
use lance_io::object_store::ObjectStore;
use lance_table::format::{IndexMetadata, Manifest, Transaction};
use lance_table::io::commit::{
    CommitError, CommitHandler, ConditionalPutCommitHandler, ManifestLocation,
    ManifestNamingScheme, ManifestWriter,
};
use object_store::path::Path;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use super::failure::{Failure, FailureCode};
use super::history::{History, INVOCATION_PROPERTY, JOB_PROPERTY, Mark, Verdict};
use super::pause;
use super::segment::Segment;
use super::task::{IndexOperation, IndexTask};
use crate::Location;
use crate::sync::{sync_files, sync_version};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CommitIntent {
    pub job_id: u64,
    pub invocation_id: String,
    /// What the build gave. `None` for a drop.
    pub metadata: Option<String>,
    /// This process logged the intent, and has not tried it before. A gap in the history then
    /// cannot be hiding the commit.
    pub is_first_try: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum CommitOutcome {
    /// `version` is the earliest surviving one that shows the change.
    Committed {
        version: u64,
    },
    NotCommitted(Failure),
    /// Another writer dropped the index that this was to drop.
    AlreadyDropped,
    /// Storage failed, other writers kept winning, or the versions that would tell are gone.
    Unknown {
        message: String,
    },
}

pub async fn commit(location: &Location, task: &IndexTask, intent: &CommitIntent) -> CommitOutcome {
    pause::at("before-commit").await;
    let outcome = Commit { location, task, intent }.roll_forward().await;
    outcome.unwrap_or_else(|Failure { message, .. }| CommitOutcome::Unknown { message })
}

struct Commit<'a> {
    location: &'a Location,
    task: &'a IndexTask,
    intent: &'a CommitIntent,
}

impl Commit<'_> {
    /// An error leaves the outcome open.
    async fn roll_forward(&self) -> Result<CommitOutcome, Failure> {
        let failed = |error| self.failed(error);
        let built = self.built()?;
        let mark = Mark {
            invocation_id: self.intent.invocation_id.clone(),
            segment: built.as_ref().map(|(_, metadata)| metadata.uuid),
        };
        let is_untried = self.intent.is_first_try;
        let mut history =
            match History::open(self.location, self.task, Some(mark)).await.map_err(failed)? {
                Ok(history) => history,
                Err(verdict) => return self.conclude(verdict, is_untried).await,
            };
        match history.read_to_latest().await.map_err(failed)? {
            Verdict::Clear => {}
            verdict => return self.conclude(verdict, is_untried).await,
        }

        let admitted = Arc::new(history.admitted().clone());
        let mut removed_indices = history.segments().to_vec();
        let mut new_indices = Vec::new();
        if let Some((segment, metadata)) = built {
            if !self.make_durable(&admitted, &metadata).await? {
                let message = "the built files were cleaned up; run the statement again";
                return Ok(CommitOutcome::NotCommitted(Failure::new(
                    FailureCode::StaleAdmission,
                    message,
                )));
            }
            removed_indices.retain(|old| segment.replaces(old));
            new_indices.push(metadata);
        }
        let gate = Arc::new(Gate(Mutex::new(history)));
        let operation = Operation::CreateIndex { new_indices, removed_indices };
        let error = match self.publish(admitted, operation, Arc::clone(&gate)).await {
            Ok(dataset) => {
                pause::at("after-commit").await;
                return self.committed(&dataset).await;
            }
            Err(error) => error,
        };

        // An error does not say that nothing was written, nor that another call did not write it.
        let verdict = gate.0.lock().await.read_to_latest().await.map_err(failed)?;
        if !matches!(verdict, Verdict::Clear) {
            return self.conclude(verdict, false).await;
        }
        let failure = failed(error);
        if failure.code.is_transient() {
            Err(failure)
        } else {
            Ok(CommitOutcome::NotCommitted(failure))
        }
    }

    fn built(&self) -> Result<Option<(Segment, IndexMetadata)>, Failure> {
        if self.task.operation == IndexOperation::Drop {
            return Ok(None);
        }
        let read = || {
            let segment: Segment = serde_json::from_str(self.intent.metadata.as_ref()?).ok()?;
            let metadata = segment.to_metadata(&self.task.name)?;
            Some((segment, metadata))
        };
        let damaged = "the job's record of what it built cannot be read";
        read().map(Some).ok_or_else(|| Failure::new(FailureCode::UnsupportedContract, damaged))
    }

    /// False if a file is missing or cut short, as after a cleanup or a loss of power.
    async fn make_durable(
        &self,
        dataset: &Dataset,
        built: &IndexMetadata,
    ) -> Result<bool, Failure> {
        let files = built.files.as_deref().unwrap_or_default();
        if files.is_empty() {
            return Ok(true);
        }
        let store = dataset.object_store(None).await.map_err(|error| self.failed(error))?;
        let folder = dataset.indices_dir().join(built.uuid.to_string());
        let found = lance_table::format::list_index_files_with_sizes(&store, &folder).await;
        let found = found.map_err(|error| self.failed(error))?;
        if !files.iter().all(|file| found.contains(file)) {
            return Ok(false);
        }
        let synced = sync_files(self.location, vec![format!("_indices/{}", built.uuid)]).await;
        synced.map(|()| true).map_err(|error| Failure::of_storage(&error))
    }

    async fn publish(
        &self,
        admitted: Arc<Dataset>,
        operation: Operation,
        gate: Arc<Gate>,
    ) -> lance::Result<Dataset> {
        let properties = HashMap::from([
            (JOB_PROPERTY.to_owned(), self.intent.job_id.to_string()),
            (INVOCATION_PROPERTY.to_owned(), self.intent.invocation_id.clone()),
        ]);
        let transaction = TransactionBuilder::new(self.task.dataset_version, operation)
            .transaction_properties(Some(Arc::new(properties)))
            .build();
        CommitBuilder::new(admitted)
            .with_commit_handler(gate)
            // Cleanup would erase history that this or another job may yet need.
            .with_skip_auto_cleanup(true)
            .execute(transaction)
            .await
    }

    /// `is_untried`: no call can have committed.
    async fn conclude(&self, verdict: Verdict, is_untried: bool) -> Result<CommitOutcome, Failure> {
        Ok(match verdict {
            Verdict::Committed { version } => {
                // Whoever wrote it may have died before syncing it.
                let dataset = self.location.open(Some(version)).await;
                return self.committed(&dataset.map_err(|error| self.failed(error))?).await;
            }
            Verdict::Refused(failure) => CommitOutcome::NotCommitted(failure),
            Verdict::AlreadyDropped => CommitOutcome::AlreadyDropped,
            Verdict::Gap(reason) if is_untried => {
                CommitOutcome::NotCommitted(Failure::new(FailureCode::StaleAdmission, reason))
            }
            Verdict::Gap(reason) => CommitOutcome::Unknown {
                message: format!("{reason}, so its history cannot show whether the job committed"),
            },
            Verdict::Clear => {
                return Err(Failure::new(FailureCode::Internal, "nothing to conclude"));
            }
        })
    }

    async fn committed(&self, dataset: &Dataset) -> Result<CommitOutcome, Failure> {
        sync_version(self.location, dataset).await.map_err(|error| Failure::of_storage(&error))?;
        Ok(CommitOutcome::Committed { version: dataset.version_id() })
    }

    fn failed(&self, error: lance::Error) -> Failure {
        Failure::of_lance(self.location, error)
    }
}

/// Lance rebases an index commit over whatever has come since, even a drop of its column. This
/// reads those versions just before each try. The write then succeeds only if no other has come.
#[derive(Debug)]
struct Gate(Mutex<History>);

#[async_trait]
impl CommitHandler for Gate {
    fn is_version_not_found_definitive(&self) -> bool {
        ConditionalPutCommitHandler.is_version_not_found_definitive()
    }

    fn propagate_commit_error_after_success(&self) -> bool {
        ConditionalPutCommitHandler.propagate_commit_error_after_success()
    }

    async fn commit(
        &self,
        manifest: &mut Manifest,
        indices: Option<Vec<IndexMetadata>>,
        base: &Path,
        store: &ObjectStore,
        writer: ManifestWriter,
        naming: ManifestNamingScheme,
        transaction: Option<Transaction>,
    ) -> Result<ManifestLocation, CommitError> {
        let verdict = self.0.lock().await.read_to(manifest.version - 1).await?;
        if !matches!(verdict, Verdict::Clear) {
            return Err(lance::Error::internal("the history rules this commit out").into());
        }
        pause::at("mid-commit").await;
        ConditionalPutCommitHandler
            .commit(manifest, indices, base, store, writer, naming, transaction)
            .await
    }
}
