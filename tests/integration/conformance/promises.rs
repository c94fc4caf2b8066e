//! The table of promises in the manual. Nothing here connects.

use super::declared_promise;
use crate::support::Trial;

const PAGE: &str = include_str!("../../../docs/producers.md");

/// The producer and its options for each row of the table, in order.
const ROWS: [&str; 19] = [
    "stdout",
    "file output_file=f",
    "kafka kafka.bootstrap.servers=127.0.0.1:1",
    "rabbitmq",
    "redis",
    "redis redis_type=xadd",
    "nats",
    "nats nats_jetstream=true",
    "http http_url=http://127.0.0.1:1",
    "exec exec_command=true",
    "kinesis kinesis_stream=s",
    "sqs sqs_queue_uri=http://127.0.0.1:1/1/q",
    "sqs sqs_queue_uri=http://127.0.0.1:1/1/q.fifo",
    "sns sns_topic=arn:aws:sns:us-east-1:1:t",
    "sns sns_topic=arn:aws:sns:us-east-1:1:t.fifo",
    "pubsub pubsub_project_id=p",
    "pubsub pubsub_project_id=p pubsub_message_ordering_key=%{table}",
    "bigquery bigquery_project_id=p bigquery_dataset=d bigquery_table=t",
    "none",
];

pub fn tests() -> Vec<Trial> {
    tests![the_manual_prints_what_each_producer_declares]
}

fn the_manual_prints_what_each_producer_declares() {
    let rows = PAGE.lines().skip_while(|line| !line.starts_with("| Producer |")).skip(2);
    let printed: Vec<_> = rows.take_while(|line| line.starts_with('|')).map(printed).collect();
    assert_eq!(printed, ROWS.map(declared));
}

fn printed(row: &str) -> String {
    let cells: Vec<_> = row.split('|').map(str::trim).collect();
    format!("{} {} {}", cells[1].split('`').nth(1).unwrap(), cells[3], cells[4])
}

fn declared(row: &str) -> String {
    let flags: Vec<_> = format!("producer={row}").split(' ').map(|option| format!("--{option}")).collect();
    let (producer, promise) = (row.split(' ').next().unwrap(), declared_promise(&flags));
    format!("{producer} {:?} {:?}", promise.durability, promise.order).to_lowercase()
}
