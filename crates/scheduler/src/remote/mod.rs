//! Builds on the other nodes of a cluster.
//!
//! A node visits the coordinator again and again, with its news, and takes its orders home. Either
//! half of a visit may be lost, so each side repeats itself until it is understood, and neither acts
//! twice on a repeat.

mod builder;
mod remotes;

use nerite_jobs::{Backend, Identity, Ticket};
use serde::{Deserialize, Serialize};

pub use self::builder::Builder;
pub(crate) use self::remotes::Remotes;
use crate::backend::Message;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Visit {
    node: Backend,
    /// The attempts of the last orders, which need not be sent again.
    taken: Vec<Identity>,
    pub(crate) messages: Vec<Message>,
}

/// It has no `Debug`, since a request holds credentials.
#[derive(Serialize, Deserialize)]
pub struct Orders {
    /// Each with its encoded request.
    starts: Vec<(Identity, Vec<u8>)>,
    stops: Vec<Ticket>,
}
