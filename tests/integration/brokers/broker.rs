//! The process of a RabbitMQ, Redis, Sentinel or NATS server.

use std::path::Path;

use tempfile::TempDir;

use crate::support::{Process, free_port, scratch, servers_tool};

#[derive(Clone, Copy)]
pub enum Kind {
    RabbitMq,
    Redis,
    Sentinel,
    Nats,
}

pub struct Broker {
    pub port: u16,
    kind: Kind,
    settings: Vec<String>,
    process: Option<Process>,
    folder: TempDir,
}

impl Broker {
    /// `settings` are lines of its configuration file.
    pub fn new(kind: Kind, settings: &[&str]) -> Self {
        let settings = settings.iter().map(|&line| line.to_owned()).collect();
        let mut broker = Self { port: free_port(), kind, settings, process: None, folder: scratch() };
        broker.start();
        broker
    }

    fn start(&mut self) {
        let (name, ready_line) = match self.kind {
            Kind::RabbitMq => ("rabbitmq", "completed with"),
            Kind::Redis => ("redis", "Ready to accept connections"),
            Kind::Sentinel => ("sentinel", "Sentinel ID is"),
            Kind::Nats => ("nats", "Server is ready"),
        };
        let mut command = servers_tool();
        command.args(["run", name]).arg(self.folder()).arg(self.port.to_string()).args(&self.settings);
        let mut process = Process::spawn(&mut command, &self.folder().join("log"), None);
        process.wait_for(&format!("{name} to start"), |process| process.log().contains(ready_line));
        self.process = Some(process);
    }

    /// Ends it with SIGKILL.
    pub fn kill(&mut self) {
        self.process = None;
    }

    /// Kills it, and starts it again with the same data and port.
    pub fn crash(&mut self) {
        self.kill();
        self.start();
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }
}
