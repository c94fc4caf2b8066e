//! The address, region and credentials of a service.

use aws_config::retry::RetryConfig;
use aws_config::{ConfigLoader, Region, SdkConfig};

use crate::producer::ProducerError;
use crate::producer::places::Places;

#[derive(Clone, Debug)]
pub struct Access {
    pub places: Places,
    pub endpoint: Option<String>,
    pub region: Option<String>,
    /// The name of the option that gives `region`.
    pub region_option: &'static str,
    /// Finds the credentials, and whatever the options leave open.
    pub loader: fn() -> ConfigLoader,
}

impl Access {
    /// Whether any of the queues or topics keeps an order.
    pub fn has_fifo(&self) -> bool {
        self.places.all().any(is_fifo)
    }

    pub(super) async fn load(&self) -> Result<SdkConfig, ProducerError> {
        // The courier retries, and says so in the log.
        let mut loader = (self.loader)().retry_config(RetryConfig::disabled());
        if let Some(region) = self.region.as_deref().or_else(|| region_of(&self.places.main)) {
            loader = loader.region(Region::new(region.to_owned()));
        }
        if let Some(endpoint) = &self.endpoint {
            loader = loader.endpoint_url(endpoint);
        }
        let config = loader.load().await;
        // It may come from the instance's metadata, which can fail for a moment.
        let unknown = || format!("no AWS region is known; set {} or AWS_REGION", self.region_option);
        if config.region().is_none() { Err(ProducerError::Transient(unknown())) } else { Ok(config) }
    }
}

pub(super) fn is_fifo(place: &str) -> bool {
    place.ends_with(".fifo")
}

/// The region in an ARN, or in the URL of a queue.
fn region_of(place: &str) -> Option<&str> {
    let region = match place.strip_prefix("arn:") {
        Some(parts) => parts.split(':').nth(2)?,
        None => place.strip_prefix("https://sqs.")?.split_once(".amazonaws.")?.0,
    };
    Some(region).filter(|region| !region.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_region_in_an_arn_or_a_queue_url() {
        assert_eq!(region_of("arn:aws:sns:eu-west-1:123456789012:t"), Some("eu-west-1"));
        assert_eq!(region_of("arn:aws-cn:kinesis:cn-north-1:123456789012:stream/s"), Some("cn-north-1"));
        assert_eq!(region_of("https://sqs.us-east-2.amazonaws.com/123456789012/q"), Some("us-east-2"));
        for place in ["stream", "arn:aws", "arn:aws:sns::1:t", "https://sqs.example.com/1/q"] {
            assert_eq!(region_of(place), None, "{place}");
        }
    }
}
