//! Index jobs and their settings. A job's locator, properties, contract and secrets are never shown.

use std::fmt::Display;

use nerite_catalog::jobs::{Job, Progress, Proof};
use nerite_catalog::{CatalogId, Snapshot};
use nerite_types::{Result, TimeZone};

use crate::Listing;
use crate::text::millis_text;

/// Doris's 15, and then ours.
const LIST_COLUMNS: [&str; 17] = [
    "JobId",
    "CatalogName",
    "DbName",
    "TableName",
    "IndexName",
    "Operation",
    "State",
    "RefreshState",
    "PossibleLive",
    "CreateTime",
    "UpdateTime",
    "Message",
    "ForceReleased",
    "ForceActor",
    "ForceTime",
    "Progress",
    "Attempts",
];

/// Doris's 33, and then ours.
const DETAIL_COLUMNS: [&str; 36] = [
    "JobId",
    "CatalogName",
    "DbName",
    "TableName",
    "IndexName",
    "Operation",
    "State",
    "RefreshState",
    "PossibleLive",
    "CreateTime",
    "UpdateTime",
    "Message",
    "ForceReleased",
    "ForceActor",
    "ForceTime",
    "Creator",
    "ResultCode",
    "CompletionReason",
    "ExternalMetadataAdvanced",
    "BackendId",
    "BeProcessEpoch",
    "InvocationId",
    "DeadlineMs",
    "TerminationProof",
    "AdmittedDatasetVersion",
    "SchemaContractVersion",
    "Revision",
    "ForceNote",
    "ForceWarning",
    "IfNotExists",
    "IfExists",
    "IndexType",
    "ColumnName",
    "Progress",
    "Attempts",
    "CommittedVersion",
];

#[derive(Debug, Clone)]
pub struct JobRow<'a> {
    pub job: &'a Job,
    pub progress: Option<Progress>,
}

pub fn show_index_jobs(snapshot: &Snapshot, rows: &[JobRow], zone: TimeZone) -> Result<Listing> {
    let cells = |row: &JobRow| LIST_COLUMNS.map(|column| row.cell(column, snapshot, zone));
    Listing::from_text(LIST_COLUMNS, rows.iter().map(cells))
}

pub fn show_index_job(snapshot: &Snapshot, row: &JobRow, zone: TimeZone) -> Result<Listing> {
    let cells = DETAIL_COLUMNS.map(|column| row.cell(column, snapshot, zone));
    Listing::from_text(DETAIL_COLUMNS, [cells])
}

pub fn show_frontend_config(snapshot: &Snapshot) -> Result<Listing> {
    let rows = snapshot.jobs().settings().rows().into_iter().map(|row| {
        [row.name, &row.value, row.type_name, "true", "true", row.comment].map(str::to_owned)
    });
    Listing::from_text(["Key", "Value", "Type", "IsMutable", "MasterOnly", "Comment"], rows)
}

impl JobRow<'_> {
    /// An unset value is empty, not NULL. The columns about a dispatch describe the last attempt.
    fn cell(&self, column: &str, snapshot: &Snapshot, zone: TimeZone) -> String {
        let job = self.job;
        let (attempt, result, release) =
            (job.attempts.last(), job.result.as_ref(), job.release.as_ref());
        let identity = attempt.map(|attempt| &attempt.ticket.identity);
        let time = |time_ms| millis_text(time_ms, zone);
        match column {
            "JobId" => job.id.to_string(),
            "CatalogName" => {
                let catalog = snapshot.external_catalog_by_id(CatalogId(job.target.catalog_id));
                or_empty(catalog.map(|catalog| &catalog.name))
            }
            "DbName" => job.target.database.clone(),
            "TableName" => job.target.table.clone(),
            "IndexName" => job.target.index_name.clone(),
            "Operation" => job.intent.operation.name().to_owned(),
            "State" => job.state.to_string(),
            "RefreshState" => job.refresh.name().to_owned(),
            "PossibleLive" => flag(job.slots().next().is_some()),
            "CreateTime" => time(job.create_time_ms),
            "UpdateTime" => time(job.update_time_ms),
            "Message" => job.message().to_owned(),
            "ForceReleased" => or_empty(release.map(|_| flag(true))),
            "ForceActor" => or_empty(release.map(|release| &release.actor)),
            "ForceTime" => or_empty(release.map(|release| time(release.time_ms))),
            "Creator" => job.creator.clone(),
            "ResultCode" => or_empty(result.map(|result| result.code.name())),
            "CompletionReason" if job.is_no_op() => "IF_CONDITION_NOOP".to_owned(),
            "CompletionReason" => or_empty(result.map(|_| "NONE")),
            "ExternalMetadataAdvanced" => or_empty(result.map(|result| flag(result.advanced))),
            "BackendId" => or_empty(attempt.map(|attempt| attempt.backend_id)),
            "BeProcessEpoch" => or_empty(identity.map(|identity| identity.epoch)),
            "InvocationId" => {
                // DROP has no attempt, but its transaction is marked with an id too.
                let of_commit = job.commit.as_ref().map(|commit| &commit.invocation_id);
                or_empty(identity.map(|identity| &identity.invocation_id).or(of_commit))
            }
            "DeadlineMs" => or_empty(attempt.map(|attempt| attempt.deadline_ms)),
            "TerminationProof" => {
                attempt.and_then(|attempt| attempt.proof).map_or("NONE", Proof::name).to_owned()
            }
            "AdmittedDatasetVersion" => job.admission.dataset_version.to_string(),
            "SchemaContractVersion" => job.admission.contract_version.to_string(),
            "Revision" => job.revision.to_string(),
            "ForceNote" => or_empty(release.map(|release| &release.note)),
            "ForceWarning" => or_empty(release.map(|release| &release.warning)),
            "IfNotExists" => flag(job.intent.if_not_exists),
            "IfExists" => flag(job.intent.if_exists),
            "IndexType" => job.intent.index_type.clone(),
            "ColumnName" => job.intent.column.clone(),
            "Progress" => or_empty(self.progress.as_ref()),
            "Attempts" => job.attempts.len().to_string(),
            "CommittedVersion" => or_empty(job.committed_version),
            _ => unreachable!("no cell is defined for column {column}"),
        }
    }
}

fn flag(is_set: bool) -> String {
    if is_set { "YES" } else { "NO" }.to_owned()
}

fn or_empty(value: Option<impl Display>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}
