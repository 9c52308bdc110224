//! Python functions: interpreters, pooled worker processes, and their DataFusion adapters.
//!
//! A statement registers its functions with [`StatementCalls`], which gives it UDFs to plan with,
//! and then leases workers for all of them at once. Each UDF call is one round trip to a worker,
//! carrying whole columns. The worker's own program is in `worker/`, embedded in the binary.
//!
//! Invariants:
//! - User code runs only in workers, and a worker serves one function id for its whole life.
//! - A worker belongs to one statement at a time, so killing it harms no other.
//! - Workers die with the server, however it ends.
//! - A worker's reply is outside input.

mod aggregate;
mod collected;
mod definition;
mod interpreters;
mod lease;
mod observe;
mod output;
mod package;
mod pending;
mod pool;
mod process;
mod runtime;
mod scalar;
mod statement;
mod states;
mod supervisor;
mod table;
#[cfg(test)]
mod tests;
mod usage;
mod window;
mod wire;
mod worker;

pub use definition::FunctionRequest;
pub use interpreters::Interpreter;
pub use observe::{PrintedLine, WorkerStatus};
pub use package::PackageHome;
pub use runtime::{PythonConfig, PythonRuntime};
pub use scalar::gather_batches;
pub use statement::StatementCalls;
pub use table::table_planners;
pub use usage::Usage;
pub use window::window_rules;

use arrow::array::ArrayRef;
use arrow::error::ArrowError;
use nerite_catalog::Function;
use nerite_types::{Error, ErrorKind};
use tokio::runtime::{Handle, RuntimeFlavor};

/// Runs `work`, which may block for ever, without holding up the runtime's other tasks.
fn blocking<T>(work: impl FnOnce() -> T) -> T {
    match Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
        Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(work),
        _ => work(),
    }
}

/// Fails if there are no parts.
fn concatenated(parts: &[ArrayRef]) -> Result<ArrayRef, ArrowError> {
    arrow::compute::concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>())
}

fn function_error(function: &Function, detail: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Function, format!("Python function `{}`: {detail}", function.name))
}

fn cancelled_error() -> Error {
    Error::new(ErrorKind::Cancelled, "Query execution was interrupted")
}
