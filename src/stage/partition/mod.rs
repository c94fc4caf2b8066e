//! Gives each message its topic's partition, with the numbers that Maxwell would choose.

mod hash;
mod template;

pub use hash::PartitionHash;
pub use template::{Template, sanitise};

use crate::producer::{Message, MessageBatch, Placement};

/// Turns every placement into [`Placement::Partition`], keeping the order of the messages.
///
/// `partition_count` is asked once for each route that a message uses, and must not answer 0.
pub fn assign<E>(batch: &mut MessageBatch, mut partition_count: impl FnMut(&str) -> Result<u32, E>) -> Result<(), E> {
    let mut counts = vec![0; batch.routes.len()];
    let mut has_broadcast = false;
    for message in &mut batch.messages {
        let route = message.route as usize;
        if counts[route] == 0 {
            counts[route] = partition_count(&batch.routes[route].topic)?;
        }
        match message.placement {
            Placement::Hash(hash) => message.placement = Placement::Partition(hash.unsigned_abs() % counts[route]),
            Placement::EveryPartition => has_broadcast = true,
            Placement::Partition(_) => {}
        }
    }
    if has_broadcast {
        batch.messages = spread(&batch.messages, &counts);
    }
    Ok(())
}

fn spread(messages: &[Message], counts: &[u32]) -> Vec<Message> {
    let mut spread = Vec::with_capacity(messages.len());
    for message in messages {
        if message.placement == Placement::EveryPartition {
            let copy = |partition| Message { placement: Placement::Partition(partition), ..message.clone() };
            spread.extend((0..counts[message.route as usize]).map(copy));
        } else {
            spread.push(message.clone());
        }
    }
    spread
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::producer::Route;

    #[test]
    fn places_hashes_and_spreads_broadcasts_in_order() {
        let route = |topic: &str| Arc::new(Route { topic: topic.into(), ..Route::default() });
        let message = |route, placement| Message { route, placement, ..Message::default() };
        let mut batch = MessageBatch {
            routes: vec![route("12"), route("unused"), route("2")],
            messages: vec![
                message(0, Placement::Hash(-2020599460)),
                message(2, Placement::EveryPartition),
                message(0, Placement::Hash(i32::MIN)),
                message(0, Placement::Hash(3556498)),
            ],
            ..MessageBatch::default()
        };
        let mut asked = Vec::new();
        assign(&mut batch, |topic| {
            asked.push(topic.to_owned());
            topic.parse()
        })
        .unwrap();

        let placed: Vec<_> = batch.messages.iter().map(|message| (message.route, message.placement)).collect();
        assert_eq!(placed, [(0, 4), (2, 0), (2, 1), (0, 8), (0, 10)].map(|(r, p)| (r, Placement::Partition(p))));
        assert_eq!(asked, ["12", "2"]);
    }
}
