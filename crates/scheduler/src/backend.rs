//! All that passes between the coordinator and a node that runs workers.

use nerite_jobs::{Identity, Progress, Ticket};
use nerite_lance::Location;
use nerite_lance::index::IndexTask;
use serde::{Deserialize, Serialize};

const OPTIONS_MAX: usize = 64;
const OPTION_KEY_BYTES_MAX: usize = 256;
const OPTION_VALUE_BYTES_MAX: usize = 4096;
pub(crate) const REQUEST_BYTES_MAX: usize = 512 << 10;

/// A backend owes a report with a proof for each request that it takes. It must start no worker for
/// a ticket of another epoch, or for one that it has been told to stop.
pub(crate) trait Backend: Send + Sync {
    /// Takes an encoded [`Request`]. An error says why it certainly was not taken.
    fn send(&self, request: &[u8]) -> Result<(), String>;

    /// Ends the attempt's worker, if it has one.
    fn stop(&self, ticket: &Ticket);
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Request {
    pub(crate) ticket: Ticket,
    /// Time left rather than a deadline, so that the two sides need not agree on the clock.
    pub(crate) allowance_ms: u64,
    pub(crate) work: Work,
}

/// The part of a request that reaches the worker. It is the only place with credentials.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Work {
    pub(crate) location: Location,
    pub(crate) task: IndexTask,
}

/// From a backend. Only a report is recorded; the others are shown to people.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum Message {
    Progress(Identity, Progress),
    /// Comes just before the attempt's report, with the cause if that has no result.
    Ended(Identity, Option<String>),
    /// An encoded [`nerite_jobs::Report`].
    Report(Vec<u8>),
}

impl Request {
    pub(crate) fn decode(encoded: &[u8]) -> Result<Self, String> {
        // The parser's own message might quote a credential.
        serde_json::from_slice(encoded)
            .map_err(|_| "the backend cannot read the build's request".to_owned())
    }

    /// An error says which bound it passes.
    pub(crate) fn encode(&self) -> Result<Vec<u8>, String> {
        let options = &self.work.location.storage_options;
        let fits = |(key, value): (&String, &String)| {
            key.len() <= OPTION_KEY_BYTES_MAX && value.len() <= OPTION_VALUE_BYTES_MAX
        };
        if options.len() > OPTIONS_MAX || !options.iter().all(fits) {
            return Err(format!(
                "a build takes at most {OPTIONS_MAX} storage options, with keys of \
                 {OPTION_KEY_BYTES_MAX} bytes and values of {OPTION_VALUE_BYTES_MAX}; shorten the \
                 catalog's properties"
            ));
        }
        let encoded = serde_json::to_vec(self).ok().filter(|all| all.len() <= REQUEST_BYTES_MAX);
        encoded.ok_or_else(|| format!("a build's request may have {REQUEST_BYTES_MAX} bytes"))
    }
}
