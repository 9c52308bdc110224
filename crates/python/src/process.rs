//! Child processes that cannot outlive the server.
//!
//! On Linux the kernel kills a child when the *thread* that started it ends, so one long-lived
//! thread starts them all. Elsewhere a shell waits beside each child on a pipe that only the server
//! holds. Neither needs the child's help, so both work while it is stuck in C code.
//!
//! Each child leads its own process group: Ctrl-C at the server's terminal misses it, and killing
//! it also kills what it started.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{OnceLock, mpsc};

use nerite_types::Error;
use parking_lot::Mutex;

/// The thread ends once the launcher and all its processes are dropped. Its queue holds at most
/// one job per process.
pub(crate) struct Launcher {
    jobs: mpsc::Sender<Job>,
}

enum Job {
    Spawn(Box<Command>, mpsc::SyncSender<io::Result<Child>>),
    /// Waiting for a killed child takes as long as freeing its memory, so no caller does it.
    Reap(Child),
}

impl Launcher {
    pub(crate) fn start() -> io::Result<Self> {
        let (jobs, queue) = mpsc::channel();
        std::thread::Builder::new().name("python-launcher".into()).spawn(move || {
            for job in queue {
                match job {
                    Job::Spawn(mut command, reply) => drop(reply.send(command.spawn())),
                    Job::Reap(mut child) => drop(child.wait()),
                }
            }
        })?;
        Ok(Self { jobs })
    }

    pub(crate) fn spawn(&self, mut command: Command) -> io::Result<Process> {
        command.process_group(0);
        #[cfg(target_os = "linux")]
        nerite_process::die_with_parent(&mut command);
        let (reply, spawned) = mpsc::sync_channel(1);
        let gone = || io::Error::other("the thread that starts workers has ended");
        self.jobs.send(Job::Spawn(Box::new(command), reply)).map_err(|_| gone())?;
        let child = spawned.recv().map_err(|_| gone())??;
        let (id, jobs) = (child.id(), self.jobs.clone());
        let mut process = Process {
            id,
            child: Mutex::new(Some(child)),
            watchdog: None,
            jobs,
            kill_reason: OnceLock::new(),
        };
        if !cfg!(target_os = "linux") {
            process.watchdog = Some(start_watchdog(id)?);
        }
        Ok(process)
    }
}

/// Kills the process group as soon as the returned child's standard input closes.
fn start_watchdog(group: u32) -> io::Result<Child> {
    Command::new("/bin/sh")
        .args(["-c", "read line; kill -9 0"])
        .env_clear()
        .process_group(group.cast_signed())
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
}

/// Dropping it kills the process.
pub(crate) struct Process {
    id: u32,
    /// Absent once reaped, when the id may belong to another process.
    child: Mutex<Option<Child>>,
    watchdog: Option<Child>,
    jobs: mpsc::Sender<Job>,
    kill_reason: OnceLock<Error>,
}

impl Process {
    pub(crate) fn id(&self) -> u32 {
        self.id
    }

    pub(crate) fn kill(&self) {
        if let Some(child) = self.child.lock().as_mut() {
            kill_group(child);
        }
    }

    /// Kills the process, and leaves its statement a better error than "killed".
    pub(crate) fn kill_for(&self, reason: Error) {
        self.kill_reason.get_or_init(|| reason);
        self.kill();
    }

    pub(crate) fn kill_reason(&self) -> Option<&Error> {
        self.kill_reason.get()
    }

    /// Resident memory that no file backs, so the libraries that workers share are not counted for
    /// each. `None` once the process is reaped, and on a system without `/proc`.
    pub(crate) fn memory_bytes(&self) -> Option<u64> {
        self.child.lock().as_ref()?;
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.id)).ok()?;
        let field = status.lines().find_map(|line| line.strip_prefix("RssAnon:"))?;
        Some(field.trim().strip_suffix(" kB")?.parse::<u64>().ok()? * 1024)
    }

    /// Kills the process unless it has already ended, and tells how it ended.
    pub(crate) fn finish(&self) -> Option<ExitStatus> {
        let mut child = self.child.lock().take()?;
        kill_group(&mut child);
        child.wait().ok()
    }
}

/// `leader` has not been waited for, so its id still names its group.
pub(crate) fn kill_group(leader: &mut Child) {
    // SAFETY: sending a signal touches no memory.
    unsafe { libc::killpg(leader.id().cast_signed(), libc::SIGKILL) };
    // User code can move its process to another group.
    let _ = leader.kill();
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        for child in [self.child.get_mut().take(), self.watchdog.take()].into_iter().flatten() {
            let _ = self.jobs.send(Job::Reap(child));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use super::*;

    #[test]
    fn the_portable_watchdog_kills_the_group_when_its_pipe_closes() {
        let mut child = Command::new("sleep").arg("600").process_group(0).spawn().unwrap();
        let mut watchdog = start_watchdog(child.id()).unwrap();
        drop(watchdog.stdin.take());
        assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGKILL));
        watchdog.wait().unwrap();
    }
}
