//! Hands items to work that has a thread of its own, unless doing it on the spot is quicker than waking that thread.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use super::ring::{Receiver, Sender};
use crate::stage::Halted;

/// A stage gets through this in less time than a parked thread takes to wake.
const LIGHT_BYTES_MAX: usize = 8 << 10;

struct Shared<F> {
    /// Taken out while it runs, so a failure or a panic drops it, and that ends whatever it feeds.
    work: Mutex<Option<F>>,
    /// Items that the thread has been sent and has not finished.
    backlog: AtomicUsize,
}

impl<F> Shared<F> {
    fn run<T>(&self, item: T) -> Result<(), Halted>
    where
        F: FnMut(T) -> Result<(), Halted>,
    {
        let mut work = self.work.lock().unwrap().take().ok_or(Halted)?;
        work(item)?;
        *self.work.lock().unwrap() = Some(work);
        Ok(())
    }
}

pub(super) struct Relay<T, F> {
    sender: Sender<T>,
    shared: Arc<Shared<F>>,
}

/// Also returns what the thread is to run.
pub(super) fn relay<T, F>((sender, receiver): (Sender<T>, Receiver<T>), work: F) -> (Relay<T, F>, impl FnOnce())
where
    F: FnMut(T) -> Result<(), Halted>,
{
    let shared = Arc::new(Shared { work: Mutex::new(Some(work)), backlog: AtomicUsize::new(0) });
    let relay = Relay { sender, shared: shared.clone() };
    let serve = move || {
        for item in receiver {
            if shared.run(item).is_err() {
                return;
            }
            shared.backlog.fetch_sub(1, Ordering::Release);
        }
    };
    (relay, serve)
}

impl<T, F: FnMut(T) -> Result<(), Halted>> Relay<T, F> {
    /// Only this adds to the backlog, so an item that finds none can pass no other.
    pub fn send(&mut self, item: T, size_bytes: usize) -> Result<(), Halted> {
        if size_bytes <= LIGHT_BYTES_MAX && self.shared.backlog.load(Ordering::Acquire) == 0 {
            return self.shared.run(item);
        }
        self.shared.backlog.fetch_add(1, Ordering::Relaxed);
        self.sender.send(item)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;
    use std::thread;

    use super::*;
    use crate::pipeline::ring::ring;

    const HEAVY_BYTES: usize = LIGHT_BYTES_MAX + 1;

    #[test]
    fn a_light_item_is_done_on_the_spot_unless_others_wait() {
        let (done, log) = mpsc::channel();
        let (mut relay, serve) = relay(ring(4), move |item| done.send(item).map_err(|_| Halted));
        for (item, size_bytes) in [("first", 1), ("heavy", HEAVY_BYTES), ("last", 1)] {
            assert!(relay.send(item, size_bytes).is_ok());
        }
        assert_eq!(log.try_iter().collect::<Vec<_>>(), ["first"]);
        drop(relay);
        serve();
        assert_eq!(log.iter().collect::<Vec<_>>(), ["heavy", "last"]);
    }

    #[test]
    fn light_and_heavy_items_keep_their_order() {
        let (done, log) = mpsc::channel();
        let (mut relay, serve) = relay(ring(4), move |item| done.send(item).map_err(|_| Halted));
        thread::spawn(serve);
        let mut random = fastrand::Rng::with_seed(1);
        for number in 0..10_000 {
            assert!(relay.send(number, if random.u8(..8) == 0 { HEAVY_BYTES } else { 1 }).is_ok());
            if random.bool() {
                thread::yield_now();
            }
        }
        drop(relay);
        assert!(log.iter().eq(0..10_000));
    }

    #[test]
    fn work_that_fails_on_the_spot_is_dropped_and_takes_no_more() {
        let (done, log) = mpsc::channel();
        let (mut relay, _serve) = relay(ring(4), move |item| done.send(item).map_or(Ok(()), |()| Err(Halted)));
        assert!(relay.send("fatal", 1).is_err());
        assert!(relay.send("late", 1).is_err());
        assert_eq!(log.iter().collect::<Vec<_>>(), ["fatal"]);
    }

    #[test]
    fn work_that_fails_on_its_thread_is_dropped_and_takes_no_more() {
        let (done, log) = mpsc::channel();
        let (mut relay, serve) = relay(ring(4), move |item| done.send(item).map_or(Ok(()), |()| Err(Halted)));
        assert!(relay.send("fatal", HEAVY_BYTES).is_ok());
        serve();
        assert!(relay.send("late", 1).is_err());
        assert_eq!(log.iter().collect::<Vec<_>>(), ["fatal"]);
    }
}
