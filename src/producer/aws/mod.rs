//! The producers for AWS: Kinesis, SQS and SNS.
//!
//! Limits and error codes are from each action's page of the API reference, which the SDK's documentation repeats.

mod access;
mod batch;
mod failure;
mod kinesis;
mod sns;
mod sqs;
mod text;

pub use access::Access;
pub use kinesis::Kinesis;
pub use sns::{Attribute, Sns};
pub use sqs::Sqs;
