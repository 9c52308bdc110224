//! Creates, extends, drops and lists a table's indexes.
//!
//! A change takes three steps, which may be far apart and in different processes:
//! 1. [`LanceTable::admit_index`](crate::LanceTable::admit_index) checks a statement against one
//!    version of the table, and gives an [`IndexTask`].
//! 2. [`build`] writes index files, in a worker. Nothing refers to them yet, so it may be killed.
//! 3. [`commit`] publishes them, in the coordinator, or tells from the history that it need not.
//!
//! What passes between the steps is plain data, because the job's record stores it.

mod admission;
mod build;
mod column;
mod commit;
mod contract;
mod definition;
mod failure;
mod history;
mod kind;
mod parameters;
mod pause;
mod progress;
mod properties;
mod segment;
mod stored;
mod task;

pub use admission::{Admission, IndexChange, IndexRequest, WhenPresent};
pub use build::{BuiltIndex, build};
pub use commit::{CommitIntent, CommitOutcome, commit};
pub use contract::CONTRACT_VERSION;
pub use definition::NewIndex;
pub use failure::{Failure, FailureCode};
pub use progress::{BuildProgress, ProgressSink};
pub use properties::IndexLimits;
pub use stored::{IndexEntry, StoredIndex};
pub use task::{IndexOperation, IndexTask};

use nerite_types::{Error, ErrorKind};

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidIndex, message)
}
