//! The `kafka` producer, on a broker that asks for a password and sends its clients through the link.

use super::{Mistake, Target, WRONG_SECRET};
use crate::support::{Kafka, Proxy, free_port, is_full_run};

const LOGIN_MODULE: &str = "org.apache.kafka.common.security.plain.PlainLoginModule required";
const MESSAGE_BYTES_MAX: usize = 50_000;

pub struct Broker {
    kafka: Kafka,
    link: Proxy,
}

impl Broker {
    pub fn start() -> Self {
        let port = free_port();
        let link = Proxy::to(port);
        let kafka = Kafka::private(&[
            &format!("listeners=SASL_PLAINTEXT://127.0.0.1:{port}"),
            // Port 0 stands for the one that the listener is bound to.
            &format!("advertised.listeners=SASL_PLAINTEXT://127.0.0.1:{},PLAINTEXT://127.0.0.1:0", link.port),
            "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT",
            "sasl.enabled.mechanisms=PLAIN",
            &format!(r#"listener.name.sasl_plaintext.plain.sasl.jaas.config={LOGIN_MODULE} user_u="right";"#),
            "auto.create.topics.enable=false",
        ]);
        kafka.create_topic("rows", 3, &[("max.message.bytes", &MESSAGE_BYTES_MAX.to_string())]);
        kafka.create_topic("dead", 1, &[]);
        Self { kafka, link }
    }

    fn values(&self, topic: &str) -> Vec<String> {
        self.kafka.read(topic).into_iter().map(|record| record.value.unwrap()).collect()
    }
}

fn login(password: &str) -> String {
    format!(r#"--kafka.sasl.jaas.config={LOGIN_MODULE} username="u" password="{password}";"#)
}

impl Target for Broker {
    fn flags(&self) -> Vec<String> {
        vec![
            "--producer=kafka".into(),
            "--kafka_topic=rows".into(),
            format!("--kafka.bootstrap.servers=127.0.0.1:{}", self.link.port),
            "--kafka.security.protocol=SASL_PLAINTEXT".into(),
            "--kafka.sasl.mechanism=PLAIN".into(),
            login("right"),
        ]
    }

    fn received(&mut self) -> Vec<String> {
        self.values("rows")
    }

    fn link(&self) -> Option<&Proxy> {
        Some(&self.link)
    }

    fn crash(&mut self) {
        // It takes 10 s, and `kafka::delivery` kills a broker in every run.
        if is_full_run() {
            self.kafka.kill();
            self.kafka.start();
        }
    }

    fn message_bytes_max(&self) -> Option<usize> {
        Some(MESSAGE_BYTES_MAX)
    }

    fn dead_letter_topic(&self) -> Option<String> {
        Some("dead".into())
    }

    fn dead_letters(&mut self) -> Vec<String> {
        self.values("dead")
    }

    fn wrong_credentials(&self) -> Option<Mistake> {
        Some(Mistake::new(login(WRONG_SECRET), &["cannot log in to Kafka"]))
    }

    /// The daemon gives the brokers 30 s to create it.
    fn missing_place(&self) -> Option<Mistake> {
        is_full_run().then(|| Mistake::new("--kafka_topic=absent", &["absent does not exist"]))
    }
}
