//! Translates between a job's record and what `nerite_lance::index` takes and gives.

use std::sync::Arc;

use nerite_catalog::{CatalogId, ExternalCatalog, Snapshot};
use nerite_jobs::{
    Admission, Finding, Intent, Job, NewJob, Operation, ResultCode, Target, WorkerResult, bounded,
};
use nerite_lance::index::{
    BuiltIndex, CONTRACT_VERSION, CommitOutcome, Failure, FailureCode, IndexOperation, IndexTask,
};
use nerite_lance::{Lance, LanceCatalog};
use nerite_types::{Error, Result};

use crate::backend::Work;

/// A statement that has passed every check against its dataset.
#[derive(Debug, Clone)]
pub struct JobRequest {
    /// As the statement read it.
    pub catalog: Arc<ExternalCatalog>,
    pub database: String,
    pub table: String,
    /// The dataset's path or URI.
    pub locator: String,
    pub creator: String,
    pub if_not_exists: bool,
    pub if_exists: bool,
    pub task: IndexTask,
}

impl JobRequest {
    pub(crate) fn into_job(self, time_ms: u64) -> NewJob {
        let Self { catalog, database, table, locator, creator, if_not_exists, if_exists, task } =
            self;
        let IndexTask { name, index_type, column, properties, dataset_version, contract, .. } =
            task;
        let operation = match task.operation {
            IndexOperation::Create => Operation::Create,
            IndexOperation::Replace => Operation::Replace,
            IndexOperation::Drop => Operation::Drop,
            IndexOperation::Build => Operation::Build,
        };
        NewJob {
            creator,
            time_ms,
            target: Target { catalog_id: catalog.id.0, database, table, locator, index_name: name },
            intent: Intent { operation, if_not_exists, if_exists, index_type, column, properties },
            admission: Admission { dataset_version, contract_version: CONTRACT_VERSION, contract },
        }
    }
}

/// An unresolved job's catalog cannot be dropped.
pub(crate) fn catalog_of(
    lance: &Lance,
    snapshot: &Snapshot,
    job: &Job,
) -> Result<Arc<LanceCatalog>> {
    let definition = snapshot.external_catalog_by_id(CatalogId(job.target.catalog_id));
    let gone = || Error::invalid(format!("the catalog of index job {} was dropped", job.id));
    lance.catalog(definition.ok_or_else(gone)?)
}

/// The credentials are the catalog's present ones, so that renewing them helps a job in trouble.
pub(crate) fn work_of(lance: &Lance, snapshot: &Snapshot, job: &Job) -> Result<Work> {
    let task = IndexTask {
        operation: match job.intent.operation {
            Operation::Create => IndexOperation::Create,
            Operation::Replace => IndexOperation::Replace,
            Operation::Drop => IndexOperation::Drop,
            Operation::Build => IndexOperation::Build,
        },
        name: job.target.index_name.clone(),
        index_type: job.intent.index_type.clone(),
        column: job.intent.column.clone(),
        properties: job.intent.properties.clone(),
        dataset_version: job.admission.dataset_version,
        contract: job.admission.contract.clone(),
    };
    Ok(Work { location: catalog_of(lance, snapshot, job)?.location_at(&job.target.locator), task })
}

pub(crate) fn result_of(built: Result<BuiltIndex, Failure>) -> WorkerResult {
    match built {
        Ok(BuiltIndex { metadata, advanced }) => WorkerResult {
            code: ResultCode::Built,
            message: String::new(),
            advanced,
            metadata: Some(metadata),
        },
        Err(Failure { code, message, advanced }) => WorkerResult {
            code: code_of(code),
            message: bounded(&message).to_owned(),
            advanced,
            metadata: None,
        },
    }
}

pub(crate) fn finding_of(outcome: CommitOutcome) -> Finding {
    match outcome {
        CommitOutcome::Committed { version } => Finding::Committed { version },
        CommitOutcome::NotCommitted(Failure { code, message, advanced }) => {
            Finding::NotCommitted { code: code_of(code), message, advanced }
        }
        CommitOutcome::AlreadyDropped => Finding::NotCommitted {
            code: ResultCode::NativeNotFound,
            message: "the index was not found: another writer dropped it first".to_owned(),
            advanced: true,
        },
        CommitOutcome::Unknown { message } => Finding::Unknown { message },
    }
}

fn code_of(code: FailureCode) -> ResultCode {
    match code {
        FailureCode::StaleAdmission => ResultCode::PreInvocationStaleAdmission,
        FailureCode::UnsupportedContract => ResultCode::PreInvocationUnsupportedSchemaContract,
        FailureCode::Conflict => ResultCode::NativeCommitConflict,
        FailureCode::InvalidArgument => ResultCode::NativeInvalidArgument,
        FailureCode::NotSupported => ResultCode::NativeNotSupported,
        FailureCode::Index => ResultCode::NativeIndex,
        FailureCode::Io => ResultCode::NativeIo,
        FailureCode::Internal => ResultCode::NativeInternal,
    }
}
