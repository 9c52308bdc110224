//! The listings that describe the server itself.

use nerite_catalog::now;
use nerite_cluster::Role;
use nerite_syntax::ast::ServerListing;
use nerite_system::{self as system, Listing, NodeStatus};
use nerite_types::Result;

use super::bind::Binding;
use crate::Engine;

/// How much of a statement SHOW PROCESSLIST shows without FULL.
const BRIEF_CHARS_MAX: usize = 100;

impl Binding<'_> {
    /// Any user may see the node, since connectors that only load data ask for its ports.
    pub(super) fn show_server(&self, listing: ServerListing) -> Result<Listing> {
        let (engine, zone) = (self.run.engine(), self.run.state.variables.time_zone()?);
        match listing {
            ServerListing::Processes { is_full } => {
                let chars_max = if is_full { usize::MAX } else { BRIEF_CHARS_MAX };
                system::show_processes(&self.run.seen_processes(chars_max), now(), zone)
            }
            ServerListing::Frontends => system::show_frontends(&engine.nodes(Role::Standby), zone),
            ServerListing::Backends => system::show_backends(&engine.nodes(Role::Worker), zone),
            ServerListing::Status => {
                engine.node.lock().status(engine.connections.all().len(), now())
            }
            ServerListing::Engines => system::show_engines(),
            ServerListing::CharacterSets => system::show_character_sets(),
            ServerListing::Collations => system::show_collations(),
            ServerListing::Privileges => system::show_privileges(),
            ServerListing::Plugins => system::show_plugins(),
            ServerListing::Triggers => system::show_triggers(),
            ServerListing::Events => system::show_events(),
            ServerListing::Routines => system::show_routines(),
        }
    }
}

impl Engine {
    /// This node, and then the others with that role.
    fn nodes(&self, role: Role) -> Vec<NodeStatus> {
        let own = NodeStatus { last_heartbeat: now(), ..self.node.lock().clone() };
        let others = self.cluster.iter().flat_map(|cluster| cluster.members());
        let others = others.filter(|member| member.role == role).map(|member| NodeStatus {
            id: member.node.id,
            epoch: member.node.epoch,
            is_coordinator: false,
            problem: member.problem(),
            is_draining: member.is_draining,
            host: member.host,
            client_ports: None,
            cluster_port: Some(member.port),
            version: member.version,
            started_at: member.node.epoch.cast_signed(),
            last_heartbeat: member.last_heartbeat,
        });
        [own].into_iter().chain(others).collect()
    }
}
