//! RabbitMQ as a consumer sees it. It takes seconds to start, so the tests share one.

use std::process::Command;
use std::sync::{LazyLock, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use lapin::message::Delivery;
use lapin::options::{BasicGetOptions, ExchangeDeclareOptions, QueueDeclareOptions};
use lapin::types::FieldTable;
use lapin::{Channel, Connection, ExchangeKind};

use super::broker::{Broker, Kind};
use super::{block_on, certificate_file};
use crate::support::free_port;

pub const MESSAGE_BYTES_MAX: usize = 300_000;

static SHARED: LazyLock<RwLock<Rabbit>> = LazyLock::new(|| Rabbit::private().into());

pub struct Rabbit {
    pub broker: Broker,
    /// Asks for the client's certificate.
    pub tls_port: u16,
}

impl Rabbit {
    /// Each test uses names of its own there.
    pub fn shared() -> RwLockReadGuard<'static, Self> {
        SHARED.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// The shared broker, while no other test uses it.
    pub fn exclusive() -> RwLockWriteGuard<'static, Self> {
        SHARED.write().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn private() -> Self {
        let tls_port = free_port();
        let settings = [
            &format!("max_message_size = {MESSAGE_BYTES_MAX}"),
            &format!("listeners.ssl.1 = 127.0.0.1:{tls_port}"),
            &format!("ssl_options.cacertfile = {}", certificate_file("ca", "pem")),
            &format!("ssl_options.certfile = {}", certificate_file("server", "pem")),
            &format!("ssl_options.keyfile = {}", certificate_file("server", "key")),
            "ssl_options.verify = verify_peer",
            "ssl_options.fail_if_no_peer_cert = true",
        ];
        Self { broker: Broker::new(Kind::RabbitMq, &settings), tls_port }
    }

    pub fn flags(&self, exchange: &str) -> Vec<String> {
        let uri = format!("--rabbitmq_uri=amqp://127.0.0.1:{}", self.broker.port);
        vec!["--producer=rabbitmq".into(), uri, format!("--rabbitmq_exchange={exchange}")]
    }

    /// Runs `rabbitmqctl`.
    pub fn control(&self, words: &[&str]) {
        let done = Command::new(self.broker.folder().join("run")).arg("rabbitmqctl").args(words).output().unwrap();
        assert!(done.status.success(), "rabbitmqctl {words:?}: {}", String::from_utf8_lossy(&done.stderr));
    }

    pub fn import_definitions(&self, json: &str) {
        let file = tempfile::Builder::new().suffix(".json").tempfile_in(self.broker.folder()).unwrap();
        std::fs::write(&file, json).unwrap();
        self.control(&["import_definitions", file.path().to_str().unwrap()]);
    }

    /// Fails if it exists with another type or durability.
    pub fn declare_exchange(&self, name: &str, kind: ExchangeKind, durable: bool) {
        let (options, channel) = (ExchangeDeclareOptions { durable, ..Default::default() }, self.channel());
        block_on(channel.exchange_declare(name.into(), kind, options, FieldTable::default())).unwrap();
    }

    /// A durable queue, which is created if need be.
    pub fn queue(&self, name: &str) -> Queue {
        self.queue_with(name, FieldTable::default())
    }

    pub fn queue_with(&self, name: &str, arguments: FieldTable) -> Queue {
        let (options, channel) = (QueueDeclareOptions { durable: true, ..Default::default() }, self.channel());
        block_on(channel.queue_declare(name.into(), options, arguments)).unwrap();
        Queue { name: name.into(), channel, deliveries: Vec::new() }
    }

    fn channel(&self) -> Channel {
        let uri = format!("amqp://127.0.0.1:{}", self.broker.port);
        block_on(async { Connection::connect(&uri, Default::default()).await?.create_channel().await }).unwrap()
    }
}

pub struct Queue {
    name: String,
    channel: Channel,
    /// What [`Self::received`] has taken.
    pub deliveries: Vec<Delivery>,
}

impl Queue {
    pub fn bind(self, exchange: &str, key: &str) -> Self {
        let (name, options) = (self.name.as_str().into(), Default::default());
        block_on(self.channel.queue_bind(name, exchange.into(), key.into(), options, FieldTable::default())).unwrap();
        self
    }

    /// How many messages wait in it.
    pub fn depth(&self) -> u32 {
        let options = QueueDeclareOptions { passive: true, ..Default::default() };
        let declaration = self.channel.queue_declare(self.name.as_str().into(), options, FieldTable::default());
        block_on(declaration).unwrap().message_count()
    }

    /// Empties the queue, and returns all that it has ever held.
    pub fn received(&mut self) -> Vec<String> {
        let take = || block_on(self.channel.basic_get(self.name.as_str().into(), BasicGetOptions { no_ack: true }));
        self.deliveries.extend(std::iter::from_fn(|| take().unwrap()).map(|message| message.delivery));
        self.deliveries.iter().map(|delivery| String::from_utf8(delivery.data.clone()).unwrap()).collect()
    }
}
