//! Child processes, folders and ports, none of which outlives the test binary, even if that is killed.

use std::collections::BTreeSet;
use std::fs::File;
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{LazyLock, Mutex};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::wait_for;

/// Every child joins one process group. A shell outside it waits for our end of a pipe to close, and then clears up.
struct Janitor {
    group_leader: Child,
    _shell: Child,
    folder: PathBuf,
}

static JANITOR: LazyLock<Janitor> = LazyLock::new(|| {
    let folder = TempDir::with_prefix("heaviside-").unwrap().keep();
    let in_new_group = |command: &mut Command| {
        command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
    };
    let group_leader = in_new_group(&mut Command::new("cat"));
    let script = r#"read -r _; kill -s KILL -- "-$1"; rm -rf "$2" || { sleep 1; rm -rf "$2"; }"#;
    let group = group_leader.id().to_string();
    let shell = in_new_group(Command::new("sh").args(["-c", script, "janitor", &group]).arg(&folder));
    Janitor { group_leader, _shell: shell, folder }
});

/// A new temporary folder.
pub fn scratch() -> TempDir {
    TempDir::new_in(&JANITOR.folder).unwrap()
}

/// A port on which nothing listens. It lies below those of outgoing connections, so a server can restart on it.
pub fn free_port() -> u16 {
    static GIVEN: Mutex<BTreeSet<u16>> = Mutex::new(BTreeSet::new());
    std::iter::repeat_with(|| fastrand::u16(10_000..32_768))
        .find(|&port| GIVEN.lock().unwrap().insert(port) && TcpListener::bind(("127.0.0.1", port)).is_ok())
        .unwrap()
}

/// `tools/servers`, which alone knows how each server is installed and started.
pub fn servers_tool() -> Command {
    Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tools/servers"))
}

/// A child that logs to a file, and is killed when dropped.
pub struct Process {
    pub child: Child,
    log: PathBuf,
}

impl Process {
    /// Stderr goes to `log`, and so does stdout unless it is given.
    pub fn spawn(command: &mut Command, log: &Path, stdout: Option<Stdio>) -> Self {
        let file = File::create(log).unwrap();
        let stdout = stdout.unwrap_or_else(|| file.try_clone().unwrap().into());
        command.process_group(JANITOR.group_leader.id().cast_signed()).stdin(Stdio::null()).stdout(stdout).stderr(file);
        let child = command.spawn().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
        Self { child, log: log.to_owned() }
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.log).unwrap()).into_owned()
    }

    pub fn log_tail(&self) -> String {
        let log = self.log();
        log[log.floor_char_boundary(log.len().saturating_sub(3000))..].to_owned()
    }

    pub fn status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().unwrap()
    }

    #[track_caller]
    pub fn signal(&mut self, signal: Signal) {
        if let Some(status) = self.status() {
            panic!("the process has already ended ({status}):\n{}", self.log_tail());
        }
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Like [`wait_for`], but fails at once if the process ends first.
    #[track_caller]
    pub fn wait_for(&mut self, what: &str, mut condition: impl FnMut(&Self) -> bool) {
        wait_for(what, || {
            let status = self.status();
            let holds = condition(self);
            if let (Some(status), false) = (status, holds) {
                panic!("waited for {what}, but the process ended ({status}):\n{}", self.log_tail());
            }
            holds
        });
    }

    #[track_caller]
    pub fn wait_exit(&mut self) -> ExitStatus {
        wait_for("the process to end", || self.status().is_some());
        self.child.wait().unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Both fail only for a child that is gone already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
