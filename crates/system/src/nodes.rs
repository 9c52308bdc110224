//! The listings of a cluster's nodes. The coordinator is both a frontend and a backend.

use nerite_catalog::{MICROS_PER_SECOND, Micros, now};
use nerite_types::{Result, TimeZone};

use crate::Listing;
use crate::text::time_text;

/// Doris's word for a port that is not open.
const NO_PORT: &str = "-1";

#[rustfmt::skip]
const FRONTEND_COLUMNS: [&str; 19] = [
    "Name", "Host", "EditLogPort", "HttpPort", "QueryPort", "RpcPort", "ArrowFlightSqlPort", "Role",
    "IsMaster", "ClusterId", "Join", "Alive", "ReplayedJournalId", "LastStartTime", "LastHeartbeat",
    "IsHelper", "ErrMsg", "Version", "CurrentConnected",
];

#[rustfmt::skip]
const BACKEND_COLUMNS: [&str; 15] = [
    "BackendId", "Host", "HeartbeatPort", "BePort", "HttpPort", "BrpcPort", "ArrowFlightSqlPort",
    "LastStartTime", "LastHeartbeat", "Alive", "SystemDecommissioned", "ErrMsg", "Version",
    "NodeRole", "ProcessEpoch",
];

#[derive(Debug, Clone)]
pub struct NodeStatus {
    pub id: u64,
    pub epoch: u64,
    pub is_coordinator: bool,
    /// Why it is not alive.
    pub problem: Option<String>,
    pub is_draining: bool,
    pub host: String,
    /// For MySQL, HTTP and Flight.
    pub client_ports: Option<[u16; 3]>,
    pub cluster_port: Option<u16>,
    pub version: String,
    pub started_at: Micros,
    pub last_heartbeat: Micros,
}

pub fn show_frontends(nodes: &[NodeStatus], zone: TimeZone) -> Result<Listing> {
    let rows = nodes.iter().map(|node| FRONTEND_COLUMNS.map(|name| node.cell(name, zone)));
    Listing::from_text(FRONTEND_COLUMNS, rows)
}

pub fn show_backends(nodes: &[NodeStatus], zone: TimeZone) -> Result<Listing> {
    let rows = nodes.iter().map(|node| BACKEND_COLUMNS.map(|name| node.cell(name, zone)));
    Listing::from_text(BACKEND_COLUMNS, rows)
}

impl NodeStatus {
    /// With no port yet.
    pub fn of_this_process(id: u64, epoch: u64) -> Self {
        Self {
            id,
            epoch,
            is_coordinator: true,
            problem: None,
            is_draining: false,
            host: "localhost".to_owned(),
            client_ports: None,
            cluster_port: None,
            version: env!("CARGO_PKG_VERSION").to_owned(),
            started_at: now(),
            last_heartbeat: now(),
        }
    }

    pub fn status(&self, connection_count: usize, now: Micros) -> Result<Listing> {
        let uptime = (now - self.started_at) / MICROS_PER_SECOND;
        let rows =
            [("Threads_connected", connection_count.to_string()), ("Uptime", uptime.to_string())];
        Listing::from_text(
            ["Variable_name", "Value"],
            rows.map(|(name, value)| [name.into(), value]),
        )
    }

    fn cell(&self, heading: &str, zone: TimeZone) -> String {
        let port = |open: Option<u16>| open.map_or(NO_PORT.into(), |port| port.to_string());
        let client_port = |place: usize| port(self.client_ports.map(|ports| ports[place]));
        match heading {
            "Name" if self.cluster_port.is_none() => "nerite".to_owned(),
            "Name" => format!("nerite_{}", self.id),
            "BackendId" => self.id.to_string(),
            "ProcessEpoch" => self.epoch.to_string(),
            "Host" => self.host.clone(),
            "QueryPort" => client_port(0),
            "HttpPort" => client_port(1),
            "ArrowFlightSqlPort" => client_port(2),
            "HeartbeatPort" | "BrpcPort" | "RpcPort" => port(self.cluster_port),
            _ if heading.ends_with("Port") => port(None),
            "Role" => "FOLLOWER".to_owned(),
            "NodeRole" => if self.is_coordinator { "mix" } else { "computation" }.to_owned(),
            "IsMaster" | "IsHelper" => self.is_coordinator.to_string(),
            "Join" => "true".to_owned(),
            "Alive" => self.problem.is_none().to_string(),
            "ErrMsg" => self.problem.clone().unwrap_or_default(),
            "SystemDecommissioned" => self.is_draining.to_string(),
            "LastStartTime" => time_text(self.started_at, zone),
            "LastHeartbeat" => time_text(self.last_heartbeat, zone),
            "Version" => format!("nerite-{}", self.version),
            "CurrentConnected" => if self.is_coordinator { "Yes" } else { "No" }.to_owned(),
            _ => String::new(),
        }
    }
}
