//! Tying a child process to the server's life.

#![cfg(target_os = "linux")]

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

/// Has the kernel kill the child when the *thread* that starts it ends.
pub fn die_with_parent(command: &mut Command) {
    let server = std::process::id();
    let arm = move || {
        // SAFETY: this request takes one integer and touches no memory.
        if unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong) } != 0 {
            return Err(io::Error::last_os_error());
        }
        // The server may have died before the signal was armed.
        match std::os::unix::process::parent_id() == server {
            true => Ok(()),
            false => Err(io::ErrorKind::BrokenPipe.into()),
        }
    };
    // SAFETY: between fork and exec, `arm` only makes system calls and allocates nothing.
    unsafe { command.pre_exec(arm) };
}
