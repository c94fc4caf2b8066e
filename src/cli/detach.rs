//! `--daemon`: the program starts itself again in the background, since a process with threads cannot safely fork.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

/// Set for the process in the background, which has the same options.
const DETACHED: &str = "HEAVISIDE_DETACHED";
/// The name that Maxwell gives it, which log collectors may watch.
const OUTPUT_FILE: &str = "MaxwellDaemon.out";

/// True in the process that was called, which should now end. False in the one in the background.
pub(super) fn detach() -> io::Result<bool> {
    if std::env::var_os(DETACHED).is_some() {
        rustix::process::setsid()?;
        return Ok(false);
    }
    let directory = PathBuf::from(std::env::var_os("LOG_DIR").filter(|it| !it.is_empty()).unwrap_or("logs".into()));
    let path = directory.join(OUTPUT_FILE);
    // With producer=stdout it holds rows, so it is private.
    let output = fs::create_dir_all(&directory)
        .and_then(|()| File::options().append(true).create(true).mode(0o600).open(&path))
        .map_err(|cause| io::Error::other(format!("cannot write {}: {cause}; set LOG_DIR", path.display())))?;

    let mut words = std::env::args_os();
    let mut command = Command::new(std::env::current_exe()?);
    command.arg0(words.next().unwrap_or_default()).args(words).env(DETACHED, "1");
    let child = command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output).spawn()?;
    tracing::info!("running in the background as process {}, with its output in {}", child.id(), path.display());
    Ok(true)
}
