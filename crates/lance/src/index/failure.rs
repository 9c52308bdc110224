//! Why a build or a commit did not happen. The code decides what becomes of the job; the message is
//! only for people.

use lance::Error as LanceError;
use serde::{Deserialize, Serialize};

use crate::Location;

const MESSAGE_BYTES_MAX: usize = 1024;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    pub code: FailureCode,
    /// Names no location, and repeats no error from storage.
    pub message: String,
    /// Whether the dataset was seen to have a version after the admitted one.
    pub advanced: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum FailureCode {
    /// The table, its admitted version or its column is gone or changed.
    StaleAdmission,
    /// The job's record cannot be understood.
    UnsupportedContract,
    /// Another writer changed the index, or the rows under it.
    Conflict,
    InvalidArgument,
    NotSupported,
    Index,
    Io,
    Internal,
}

impl FailureCode {
    /// Whether another attempt might succeed.
    pub(super) fn is_transient(self) -> bool {
        matches!(self, Self::Io | Self::Internal)
    }
}

impl Failure {
    pub(super) fn new(code: FailureCode, message: impl Into<String>) -> Self {
        let mut message = message.into();
        message.truncate(message.floor_char_boundary(MESSAGE_BYTES_MAX));
        let advanced = matches!(code, FailureCode::StaleAdmission | FailureCode::Conflict);
        Self { code, message, advanced }
    }

    pub(super) fn of_lance(location: &Location, error: LanceError) -> Self {
        let code = match error.find_root() {
            LanceError::RetryableCommitConflict { .. }
            | LanceError::IncompatibleTransaction { .. } => {
                let message = "another writer compacted or rewrote the rows that were indexed; \
                               run the statement again";
                return Self::new(FailureCode::Conflict, message);
            }
            LanceError::InvalidInput { .. }
            | LanceError::Unprocessable { .. }
            | LanceError::Schema { .. } => FailureCode::InvalidArgument,
            LanceError::NotSupported { .. } => FailureCode::NotSupported,
            LanceError::Index { .. } | LanceError::IndexNotFound { .. } => FailureCode::Index,
            LanceError::Internal { .. } | LanceError::Arrow { .. } => FailureCode::Internal,
            _ => return Self::of_storage(&location.error("the table", error)),
        };
        let message = location.error("Lance refused the work", error).message().to_owned();
        // Lance writes paths with no scheme and no leading slash.
        let path = location.uri.split_once("://").map_or(location.uri.as_str(), |(_, path)| path);
        Self::new(code, message.replace(path.trim_start_matches('/'), "..."))
    }

    pub(super) fn of_storage(error: &nerite_types::Error) -> Self {
        tracing::warn!(%error, "an index job cannot use its dataset");
        let message = "the table's storage could not be read or written; the server's log says why";
        Self::new(FailureCode::Io, message)
    }
}
