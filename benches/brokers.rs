//! Bare loops to RabbitMQ, Redis and NATS.

fn main() {}
