//! The settings of the producers for AWS and Google Cloud, whose clients a build may leave out.

#[cfg(feature = "aws")]
mod aws;
#[cfg(feature = "google")]
mod google;
#[cfg(any(feature = "aws", feature = "google"))]
mod places;
#[cfg(test)]
mod tests;

#[cfg(feature = "aws")]
pub(super) use aws::{kinesis, sns, sqs};
#[cfg(feature = "google")]
pub(super) use google::{bigquery, pubsub};
#[cfg(not(feature = "google"))]
pub(super) use {left_out as bigquery, left_out as pubsub};
#[cfg(not(feature = "aws"))]
pub(super) use {left_out as kinesis, left_out as sns, left_out as sqs};

#[cfg(not(all(feature = "aws", feature = "google")))]
pub(super) fn left_out(options: &crate::config::Options) -> Result<super::Choice, crate::config::ConfigError> {
    let way_out = "this build leaves its client out; use a release package, or build with `--features aws,google`";
    Err(options.invalid(&crate::config::option::PRODUCER, way_out))
}
