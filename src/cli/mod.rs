//! The command line: which command runs, the log, signals and exit codes.

mod bootstrap;
mod detach;
mod handback;
mod schema;

use std::io::Write;
use std::process::ExitCode;

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use tracing::level_filters::LevelFilter;
use tracing::{error, info, warn};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::config::{self, Invocation, Options, option};
use crate::daemon::{self, RunSettings};
use crate::interrupt::Interrupt;

type Error = Box<dyn std::error::Error>;

/// 0 after a signal, the end of the input or a closed pipe, and 1 after any error.
pub fn main() -> ExitCode {
    let arguments = config::expand_link(std::env::args_os(), |name| std::env::var_os(name));
    let options = match config::load(arguments, std::env::vars_os()) {
        Ok(Invocation::Print(text)) => return exit_code(print(&text)),
        Ok(Invocation::Run(options)) => options.get(&option::LOG_LEVEL).map(|level| (options, level)),
        Err(error) => Err(error),
    };
    let level = options.as_ref().map_or(LevelFilter::INFO, |(_, level)| *level);
    let log = tracing_subscriber::fmt().with_writer(std::io::stderr).with_max_level(level).with_target(false).finish();
    // The clients of other services log whole requests, with rows and credentials.
    log.with(Targets::new().with_target(env!("CARGO_CRATE_NAME"), level)).init();
    exit_code(options.map_err(Error::from).and_then(|(options, _)| run(&options)))
}

fn exit_code(outcome: Result<(), Error>) -> ExitCode {
    outcome.inspect_err(|cause| error!("{cause}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run(options: &Options) -> Result<(), Error> {
    options.log_notices();
    let stop = stop_on_signals()?;
    let run = config::run_settings(options)?;
    match options.command() {
        [] => stream(options, &run, &stop),
        [command, words @ ..] if command == "schema" => {
            print(&schema::run(words, &config::stream_settings(options, &run)?.start, &stop)?)
        }
        [command] if command == "bootstrap" => {
            bootstrap::run(config::bootstrap_command(options)?, &config::stream_settings(options, &run)?.start, &stop)
        }
        [command] if command == "handback" => {
            print(&handback::run(&config::stream_settings(options, &run)?.start, &stop)?)
        }
        // The word is not repeated, since it may be a password that has lost its option.
        _ => {
            Err("the commands are `bootstrap`, `handback` and `schema`, and options begin with `--`. See --help".into())
        }
    }
}

/// With `--daemon`, wrong options are still reported to the caller.
fn stream(options: &Options, run: &RunSettings, stop: &Interrupt) -> Result<(), Error> {
    let files = options.get(&option::BINLOG_FILE)?;
    let settings = files.is_empty().then(|| config::stream_settings(options, run)).transpose()?;
    if options.get(&option::DAEMON)? && detach::detach()? {
        return Ok(());
    }
    match settings {
        Some(settings) => Ok(daemon::stream(&settings, run, stop)?),
        None => Ok(daemon::read_files(files, run, stop)?),
    }
}

/// A reader that has seen enough is no error.
fn print(text: &str) -> Result<(), Error> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// The first signal asks for a clean stop. A second ends the process at once.
fn stop_on_signals() -> std::io::Result<Interrupt> {
    let (stop, mut signals) = (Interrupt::new()?, Signals::new([SIGTERM, SIGINT])?);
    let raised = stop.clone();
    std::thread::Builder::new().name("signals".into()).spawn(move || {
        for signal in signals.forever() {
            if raised.is_raised() {
                warn!("ending at once. The next start may repeat some messages");
                let _ = signal_hook::low_level::emulate_default_handler(signal);
            }
            raised.raise();
            info!("stopping, once what is in flight is acknowledged");
        }
    })?;
    Ok(stop)
}
