//! Our errors as gRPC's.

use nerite_types::{Error, ErrorKind};
use tonic::{Code, Status};

/// A status travels in a header, and clients refuse those past 8 KiB, even when escaped.
const MESSAGE_BYTES_MAX: usize = 2 << 10;

/// The message starts with MySQL's code, as the shell shows it.
pub(crate) fn status(error: impl Into<Error>) -> Status {
    let error = error.into();
    let code = match error.kind() {
        ErrorKind::AccessDenied => Code::Unauthenticated,
        ErrorKind::NoPrivilege => Code::PermissionDenied,
        ErrorKind::Unsupported => Code::Unimplemented,
        ErrorKind::UnknownCatalog
        | ErrorKind::UnknownDatabase
        | ErrorKind::UnknownTable
        | ErrorKind::UnknownStatement => Code::NotFound,
        ErrorKind::CatalogExists | ErrorKind::DatabaseExists | ErrorKind::TableExists => {
            Code::AlreadyExists
        }
        ErrorKind::Cancelled => Code::Cancelled,
        ErrorKind::ShuttingDown => Code::Unavailable,
        ErrorKind::Conflict => Code::Aborted,
        ErrorKind::Limit | ErrorKind::TooManyConnections => Code::ResourceExhausted,
        ErrorKind::Storage | ErrorKind::Internal => Code::Internal,
        _ => Code::InvalidArgument,
    };
    let ((number, state), message) = (error.kind().mysql_code(), error.message());
    let message = &message[..message.floor_char_boundary(MESSAGE_BYTES_MAX)];
    Status::new(code, format!("ERROR {number} ({state}): {message}"))
}
