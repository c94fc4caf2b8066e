//! Embeds Heaviside, and counts the changes of each table until the stream ends or Ctrl-C is pressed.
//!
//! ```sh
//! cargo run --example tally -- --binlog_file=samples/shop.binlog
//! cargo run --example tally -- --host=127.0.0.1 --user=maxwell --password=maxwell --client_id=tally
//! ```

use std::collections::BTreeMap;
use std::error::Error;
use std::process::ExitCode;
use std::sync::{Arc, Mutex};

use heaviside::embed::{self, MessageBatch, Producer, ProducerError, Receipt, Stream};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

/// By table and type of change.
type Counts = BTreeMap<(String, &'static str), u64>;

struct Tally(Arc<Mutex<Counts>>);

impl Producer for Tally {
    fn send(&mut self, batch: MessageBatch, receipt: Receipt) -> Result<(), ProducerError> {
        let mut counts = self.0.lock().unwrap();
        for message in embed::messages(&batch) {
            // `message.value` is the JSON.
            *counts.entry((message.topic.to_owned(), message.route.message_type)).or_default() += 1;
        }
        // This lets the checkpoint pass the batch. A producer that stores messages settles once they are safe.
        receipt.settle(Ok(()));
        Ok(())
    }
}

pub fn tally(stream: Stream) -> Result<String, embed::Error> {
    let counts = Arc::new(Mutex::new(Counts::new()));
    let shared = Arc::clone(&counts);
    stream.run(move || Ok(Tally(Arc::clone(&shared))))?;
    let counts = counts.lock().unwrap();
    Ok(counts.iter().map(|((table, change), count)| format!("{table} {change} {count}\n")).collect())
}

fn run() -> Result<(), Box<dyn Error>> {
    let stream = Stream::new(std::env::args_os().skip(1))?;
    let (stopper, mut signals) = (stream.stopper(), Signals::new([SIGINT, SIGTERM])?);
    std::thread::spawn(move || signals.forever().for_each(|_| stopper.raise()));
    print!("{}", tally(stream)?);
    Ok(())
}

fn main() -> ExitCode {
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    run().inspect_err(|error| eprintln!("{error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
