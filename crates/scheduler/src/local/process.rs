//! A worker process, which cannot outlive the server.
//!
//! On Linux the kernel kills it when the *thread* that started it ends, so that thread must also be
//! the one that waits for it. Everywhere, a worker also exits when its socket closes.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use super::WORKER_COMMAND;

/// Lance keeps two cores free for I/O, which halves a build's speed on a small machine.
const IDLE_CORES_VARIABLE: &str = "LANCE_IO_CORE_RESERVATION";

#[derive(Debug, Clone)]
pub(crate) struct Program {
    pub(crate) path: PathBuf,
    pub(crate) arguments: Vec<String>,
}

impl Program {
    pub(crate) fn this_binary() -> Self {
        // The link still leads to this release after an upgrade has replaced its file.
        let link = PathBuf::from("/proc/self/exe");
        let path = if link.exists() { link } else { std::env::current_exe().unwrap_or(link) };
        Self { path, arguments: vec![WORKER_COMMAND.to_owned()] }
    }
}

pub(super) struct Process {
    child: Child,
    pub(super) socket: UnixStream,
}

impl Process {
    /// After an error there is no process.
    pub(super) fn start(program: &Program, scratch_dir: &Path) -> io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        let mut command = Command::new(&program.path);
        command.arg0("nerite").args(&program.arguments).env("TMPDIR", scratch_dir);
        if std::env::var_os(IDLE_CORES_VARIABLE).is_none() {
            command.env(IDLE_CORES_VARIABLE, "0");
        }
        command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null());
        // So that Ctrl-C at the server's terminal misses it.
        command.process_group(0);
        #[cfg(target_os = "linux")]
        nerite_process::die_with_parent(&mut command);
        Ok(Self { child: command.spawn()?, socket })
    }

    /// Resident memory that no file backs. `None` on a system without `/proc`.
    pub(super) fn memory_bytes(&self) -> Option<u64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).ok()?;
        let field = status.lines().find_map(|line| line.strip_prefix("RssAnon:"))?;
        Some(field.trim().strip_suffix(" kB")?.parse::<u64>().ok()? * 1024)
    }

    /// Kills it unless it has ended, and reaps it. The status is lost if the system reaped it first,
    /// as it does when SIGCHLD is ignored.
    pub(super) fn finish(mut self) -> Option<ExitStatus> {
        let _ = self.child.kill();
        self.child.wait().ok()
    }
}
