//! A stream, queue or topic in moto, and a consumer of it.

use std::sync::{LazyLock, Mutex};

use serde_json::{Value, json};

use super::front::{Api, form};
use super::{Emulator, HTTP, unique_name};

const ACCOUNT: &str = "123456789012";
pub const REGION: &str = "us-east-1";
pub const QUEUE_MESSAGE_BYTES_MAX: usize = 50_000;

/// `target` is the action, for the services that speak JSON.
pub fn post(api: Api, target: Option<&str>, body: String) -> (u16, String) {
    // Its streams lose records that arrive at the same time.
    static MOTO: LazyLock<Mutex<Emulator>> = LazyLock::new(|| Mutex::new(Emulator::start("moto")));
    let moto = MOTO.lock().unwrap();
    let scope = format!("AWS4-HMAC-SHA256 Credential=test/20260101/{REGION}/{api}/aws4_request, Signature=0");
    let request = HTTP.post(format!("http://127.0.0.1:{}/", moto.port)).header("authorization", scope).body(body);
    let request = match target {
        Some(target) => request.header("x-amz-target", target).header("content-type", "application/x-amz-json-1.0"),
        None => request.header("content-type", "application/x-www-form-urlencoded"),
    };
    let answer = request.send().unwrap();
    (answer.status().as_u16(), answer.text().unwrap())
}

fn call(api: Api, action: &str, input: Value) -> Value {
    let service = if api == Api::Kinesis { "Kinesis_20131202" } else { "AmazonSQS" };
    let (status, answer) = post(api, Some(&format!("{service}.{action}")), input.to_string());
    assert_eq!(status, 200, "{action}: {answer}");
    serde_json::from_str(&answer).unwrap_or_default()
}

fn call_sns(fields: &[(&str, &str)]) {
    let (status, answer) = post(Api::Sns, None, form(fields.iter().copied()));
    assert_eq!(status, 200, "{answer}");
}

#[derive(Clone, Debug)]
pub struct Received {
    pub body: String,
    /// The partition key or group id.
    pub key: Option<String>,
    pub attributes: Vec<(String, String)>,
}

pub struct Place {
    /// What the producer's option takes.
    pub address: String,
    source: Source,
    received: Vec<Received>,
}

enum Source {
    Shards(Vec<Value>),
    Queue(String),
}

impl Place {
    pub fn create(api: Api, is_fifo: bool) -> Self {
        let name = unique_name() + if is_fifo { ".fifo" } else { "" };
        let source = match api {
            Api::Kinesis => Source::Shards(create_stream(&name)),
            Api::Sqs => Source::Queue(create_queue(&name, json!({"MaximumMessageSize": QUEUE_MESSAGE_BYTES_MAX}))),
            Api::Sns => Source::Queue(create_topic(&name)),
        };
        Self { address: address(api, &name), source, received: Vec::new() }
    }

    pub fn read(&mut self) -> &[Received] {
        match &mut self.source {
            Source::Shards(iterators) => self.received.extend(iterators.iter_mut().flat_map(read_shard)),
            Source::Queue(url) => self.received.extend(std::iter::from_fn(|| read_queue(url)).flatten()),
        }
        &self.received
    }
}

pub fn address(api: Api, name: &str) -> String {
    match api {
        Api::Kinesis => name.into(),
        Api::Sqs => format!("http://127.0.0.1/{ACCOUNT}/{name}"),
        Api::Sns => format!("arn:aws:sns:{REGION}:{ACCOUNT}:{name}"),
    }
}

fn create_stream(name: &str) -> Vec<Value> {
    call(Api::Kinesis, "CreateStream", json!({"StreamName": name, "ShardCount": 2}));
    let iterator = |shard| {
        let shard = format!("shardId-{shard:012}");
        let input = json!({"StreamName": name, "ShardId": shard, "ShardIteratorType": "TRIM_HORIZON"});
        call(Api::Kinesis, "GetShardIterator", input)["ShardIterator"].take()
    };
    (0..2).map(iterator).collect()
}

fn create_queue(name: &str, mut attributes: Value) -> String {
    if name.ends_with(".fifo") {
        attributes["FifoQueue"] = "true".into();
    }
    call(Api::Sqs, "CreateQueue", json!({"QueueName": name, "Attributes": attributes}));
    address(Api::Sqs, name)
}

/// Returns the queue that is subscribed to it.
fn create_topic(name: &str) -> String {
    let [key, value] = ["Attributes.entry.1.key", "Attributes.entry.1.value"];
    let is_fifo = name.ends_with(".fifo").to_string();
    call_sns(&[("Action", "CreateTopic"), ("Name", name), (key, "FifoTopic"), (value, &is_fifo)]);
    let url = create_queue(name, json!({}));
    call_sns(&[
        ("Action", "Subscribe"),
        ("TopicArn", &address(Api::Sns, name)),
        ("Protocol", "sqs"),
        ("Endpoint", &format!("arn:aws:sqs:{REGION}:{ACCOUNT}:{name}")),
        (key, "RawMessageDelivery"),
        (value, "true"),
    ]);
    url
}

fn decode(data: &Value) -> String {
    String::from_utf8(base64_simd::STANDARD.decode_to_vec(data.as_str().unwrap()).unwrap()).unwrap()
}

fn read_shard(iterator: &mut Value) -> Vec<Received> {
    let mut answer = call(Api::Kinesis, "GetRecords", json!({"ShardIterator": iterator}));
    *iterator = answer["NextShardIterator"].take();
    let key = |record: &Value| record["PartitionKey"].as_str().map(Into::into);
    let received =
        |record: &Value| Received { body: decode(&record["Data"]), key: key(record), attributes: Vec::new() };
    answer["Records"].as_array().unwrap().iter().map(received).collect()
}

/// Takes some messages out of the queue, unless it is empty.
fn read_queue(url: &str) -> Option<Vec<Received>> {
    let all = ["All"];
    let input =
        json!({"QueueUrl": url, "MaxNumberOfMessages": 10, "AttributeNames": all, "MessageAttributeNames": all});
    let answer = call(Api::Sqs, "ReceiveMessage", input);
    let messages = answer["Messages"].as_array().filter(|messages| !messages.is_empty())?;
    let handle = |message: &Value| json!({"Id": message["MessageId"], "ReceiptHandle": message["ReceiptHandle"]});
    let handles: Vec<_> = messages.iter().map(handle).collect();
    call(Api::Sqs, "DeleteMessageBatch", json!({"QueueUrl": url, "Entries": handles}));
    let attribute = |(name, value): (&String, &Value)| (name.clone(), value["StringValue"].as_str().unwrap().into());
    let received = |message: &Value| Received {
        body: message["Body"].as_str().unwrap().into(),
        key: message["Attributes"]["MessageGroupId"].as_str().map(Into::into),
        attributes: message["MessageAttributes"].as_object().into_iter().flatten().map(attribute).collect(),
    };
    Some(messages.iter().map(received).collect())
}
