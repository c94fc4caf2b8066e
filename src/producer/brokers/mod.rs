//! RabbitMQ, Redis and NATS.
