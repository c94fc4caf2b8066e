//! The producers for RabbitMQ, Redis and NATS, and the guide to ClickHouse.

mod broker;
mod clickhouse;
mod nats;
mod queue;
mod rabbitmq;
mod redis;
mod sentinel;

use std::sync::LazyLock;

use tokio::runtime::{Builder, Handle};

use crate::support::{Certificates, Daemon, Flavor, PATIENCE, Server, Trial, id_of};

pub fn tests() -> Vec<Trial> {
    let modules = [rabbitmq::tests(), clickhouse::tests(), redis::tests(), sentinel::tests(), nats::tests()];
    modules.into_iter().flatten().collect()
}

static CERTIFICATES: LazyLock<Certificates> = LazyLock::new(Certificates::new);

fn certificate_file(name: &str, extension: &str) -> String {
    CERTIFICATES.path(name, extension).display().to_string()
}

/// Trusts `authority`, and shows the client's certificate.
fn use_tls<'d>(daemon: &'d mut Daemon, producer: &str, authority: &str) -> &'d mut Daemon {
    for (option, name, extension) in [("ca", authority, "pem"), ("cert", "client", "pem"), ("key", "client", "key")] {
        daemon.set(&[&CERTIFICATES.flag(&format!("{producer}_ssl_{option}"), name, extension)]);
    }
    daemon
}

/// The clients' tasks run on between the calls.
fn block_on<T>(work: impl Future<Output = T>) -> T {
    static RUNTIME: LazyLock<Handle> = LazyLock::new(|| {
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        let handle = runtime.handle().clone();
        std::thread::spawn(move || runtime.block_on(std::future::pending::<()>()));
        handle
    });
    RUNTIME.block_on(async { tokio::time::timeout(PATIENCE, work).await.expect("the broker should answer") })
}

/// A server with the table `d.t`, and a daemon that is not started yet.
fn source(flags: &[String]) -> (impl std::ops::Deref<Target = Server> + use<>, Daemon) {
    let server = Server::shared(Flavor::Mysql84, &[]);
    server.create_table();
    let daemon = Daemon::new(&server, &flags.iter().map(String::as_str).collect::<Vec<_>>());
    (server, daemon)
}

fn ids(messages: &[String]) -> Vec<u64> {
    messages.iter().map(|text| id_of(&serde_json::from_str(text).unwrap())).collect()
}

/// Waits for the row with this id, and returns the ids of all that has come.
#[track_caller]
fn ids_up_to(last: u64, daemon: &mut Daemon, mut received: impl FnMut() -> Vec<String>) -> Vec<u64> {
    let mut arrived = Vec::new();
    daemon.wait_for(&format!("row {last}"), || {
        arrived = ids(&received());
        arrived.last() == Some(&last)
    });
    arrived
}
