//! The log, on standard error.

use std::io::{IsTerminal, stderr};

use clap::ValueEnum;
use serde::Deserialize;
use tracing_subscriber::EnvFilter;

#[derive(Clone, Copy, Default, ValueEnum, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    #[default]
    Text,
    /// One object on each line
    Json,
}

pub const NODE_FILTER: &str = "warn,nerite=info";
pub const TOOL_FILTER: &str = "warn";
/// An index worker may share the shell's terminal, and Lance's own warnings are many.
pub const INDEX_WORKER_FILTER: &str = "off,nerite=warn";

pub fn start(format: LogFormat, default_filter: &str) {
    let filter = EnvFilter::try_from_env("NERITE_LOG").unwrap_or_else(|_| default_filter.into());
    let log = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(stderr)
        .with_ansi(stderr().is_terminal())
        // Reporting a closed standard error would itself panic.
        .log_internal_errors(false);
    match format {
        LogFormat::Text => log.init(),
        LogFormat::Json => log.json().flatten_event(true).with_span_list(false).init(),
    }
}
