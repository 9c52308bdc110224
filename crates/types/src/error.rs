//! The one error type. Its kind picks the MySQL code; its message says what went wrong, on which
//! object, and the way out.
//!
//! An error raised inside a plan travels through DataFusion and Arrow as an external error, and
//! comes out with its kind and message unchanged.

use std::fmt::Display;

use arrow::error::ArrowError;
use datafusion_common::DataFusionError;
use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum ErrorKind {
    Syntax,
    EmptyQuery,
    /// Valid Doris SQL that Nerite refuses by name.
    Unsupported,
    /// A statement that parses but makes no sense, where MySQL has no more specific code.
    Invalid,
    NoDatabaseSelected,
    UnknownCatalog,
    UnknownDatabase,
    UnknownTable,
    UnknownColumn,
    UnknownVariable,
    UnknownConnection,
    UnknownCommand,
    UnknownStatement,
    AmbiguousColumn,
    CatalogExists,
    DatabaseExists,
    TableExists,
    DuplicateColumn,
    DuplicateAlias,
    NotGrouped,
    ValueCountMismatch,
    SubqueryRows,
    NullInNotNull,
    BadValue,
    StringTooLong,
    OutOfRange,
    BadVariableValue,
    AccessDenied,
    NoPrivilege,
    /// A user or role is missing, exists already, or is built in.
    Account,
    TooManyConnections,
    PacketTooLarge,
    MalformedPacket,
    Cancelled,
    /// Another statement changed what this one rests on. Run again, it will see that change.
    Conflict,
    LabelUsed,
    /// The definition of a Lance index, or a note on its job, is wrong.
    InvalidIndex,
    IndexUnsupported,
    IndexDisabled,
    UnknownIndexJob,
    /// RESOLVE named a job whose state is not UNKNOWN.
    IndexJobNotUnknown,
    /// RESOLVE could not check the job's table, and changed nothing.
    ResolutionIncomplete,
    /// A documented limit was passed, memory included.
    Limit,
    /// A user's function could not be found, started or run.
    Function,
    /// The disk failed, or what it holds is damaged.
    Storage,
    /// Another node failed or is out of reach, or this one is no longer the coordinator.
    Cluster,
    /// The server is stopping, and begins nothing new.
    ShuttingDown,
    /// A bug in Nerite.
    Internal,
}

impl ErrorKind {
    /// MySQL's error number and SQLSTATE.
    pub fn mysql_code(self) -> (u16, &'static str) {
        match self {
            Self::Syntax => (1064, "42000"),
            Self::EmptyQuery => (1065, "42000"),
            Self::Unsupported => (1235, "42000"),
            Self::NoDatabaseSelected => (1046, "3D000"),
            Self::UnknownCatalog | Self::UnknownDatabase => (1049, "42000"),
            Self::UnknownTable => (1146, "42S02"),
            Self::UnknownColumn => (1054, "42S22"),
            Self::UnknownVariable => (1193, "HY000"),
            Self::UnknownConnection => (1094, "HY000"),
            Self::UnknownCommand => (1047, "08S01"),
            Self::UnknownStatement => (1243, "HY000"),
            Self::AmbiguousColumn => (1052, "23000"),
            Self::CatalogExists | Self::DatabaseExists => (1007, "HY000"),
            Self::TableExists => (1050, "42S01"),
            Self::DuplicateColumn => (1060, "42S21"),
            Self::DuplicateAlias => (1066, "42000"),
            Self::NotGrouped => (1055, "42000"),
            Self::ValueCountMismatch => (1136, "21S01"),
            Self::SubqueryRows => (1242, "21000"),
            Self::NullInNotNull => (1048, "23000"),
            Self::BadValue => (1366, "HY000"),
            Self::StringTooLong => (1406, "22001"),
            Self::OutOfRange => (1690, "22003"),
            Self::BadVariableValue => (1231, "42000"),
            Self::AccessDenied => (1045, "28000"),
            Self::NoPrivilege => (1142, "42000"),
            Self::Account => (1396, "HY000"),
            Self::TooManyConnections => (1040, "08004"),
            Self::PacketTooLarge => (1153, "08S01"),
            Self::MalformedPacket => (1835, "HY000"),
            Self::Cancelled => (1317, "70100"),
            Self::ShuttingDown => (1053, "08S01"),
            Self::Conflict => (1213, "40001"),
            Self::LabelUsed | Self::Cluster => (1105, "HY000"),
            Self::InvalidIndex => (5100, "HY000"),
            Self::IndexUnsupported => (5101, "HY000"),
            Self::IndexDisabled => (5102, "HY000"),
            Self::UnknownIndexJob => (5103, "HY000"),
            Self::IndexJobNotUnknown => (5104, "HY000"),
            Self::ResolutionIncomplete => (5105, "HY000"),
            Self::Invalid | Self::Limit | Self::Function | Self::Storage | Self::Internal => {
                (1105, "HY000")
            }
        }
    }
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { kind, message }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    /// Reads "`feature` is not supported".
    pub fn unsupported(feature: impl Display) -> Self {
        Self::new(ErrorKind::Unsupported, format!("{feature} is not supported"))
    }

    pub fn internal(detail: impl Display) -> Self {
        let message =
            format!("internal error: {detail}; this is a bug in Nerite, please report it");
        Self::new(ErrorKind::Internal, message)
    }

    /// Appends the way out.
    #[must_use]
    pub fn with_hint(self, hint: impl Display) -> Self {
        Self::new(self.kind, format!("{}; {hint}", self.message))
    }

    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub fn message(&self) -> &str {
        &self.message
    }
}

/// Something the user should know about a statement that succeeded, read with `SHOW WARNINGS`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Warning(pub String);

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        Self::External(Box::new(error))
    }
}

impl From<Error> for ArrowError {
    fn from(error: Error) -> Self {
        Self::ExternalError(Box::new(error))
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        DataFusionError::from(error).into()
    }
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        let mut source: Option<&(dyn std::error::Error + 'static)> = Some(&error);
        while let Some(cause) = source {
            if let Some(ours) = cause.downcast_ref::<Self>() {
                return ours.clone();
            }
            source = cause.source();
        }
        match error.find_root() {
            DataFusionError::ResourcesExhausted(detail) => Self::new(
                ErrorKind::Limit,
                format!("the statement ran out of memory; raise --memory-limit ({detail})"),
            ),
            DataFusionError::NotImplemented(detail) => {
                Self::new(ErrorKind::Unsupported, format!("not supported: {detail}"))
            }
            DataFusionError::Execution(detail) | DataFusionError::Plan(detail) => {
                Self::invalid(detail.clone())
            }
            DataFusionError::ArrowError(cause, _) => match cause.as_ref() {
                ArrowError::ArithmeticOverflow(_) => {
                    Self::new(ErrorKind::OutOfRange, cause.to_string())
                }
                _ => Self::invalid(cause.to_string()),
            },
            cause @ (DataFusionError::IoError(_)
            | DataFusionError::ObjectStore(_)
            | DataFusionError::ParquetError(_)) => Self::new(ErrorKind::Storage, cause.to_string()),
            _ => Self::internal(error.strip_backtrace()),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    #[test]
    fn an_error_keeps_its_kind_through_datafusion_and_arrow() {
        let original = Error::new(ErrorKind::BadValue, "x7 is not an INT");
        let in_plan = DataFusionError::from(ArrowError::from(original.clone())).context("join");
        let shared = DataFusionError::Shared(Arc::new(in_plan));
        assert_eq!(Error::from(shared), original);
    }
}
