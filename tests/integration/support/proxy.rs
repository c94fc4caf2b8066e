//! A TCP link that a test can break.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread;

/// Forwards connections from its own port to another on loopback. While nothing listens there, it hangs up.
pub struct Proxy {
    pub port: u16,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    target_port: u16,
    /// Both sockets of each connection so far. A cut empties the slots.
    links: Vec<Option<[TcpStream; 2]>>,
    /// The links below this index carry nothing.
    stalled_below: usize,
    /// How many more bytes the target may send before every link is cut.
    bytes_until_cut: Option<usize>,
    /// While it drops what clients send: how much that has been.
    swallowed_bytes: Option<usize>,
    is_refusing: bool,
    refusal_count: usize,
    closed: bool,
}

impl Proxy {
    pub fn to(target_port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { port: listener.local_addr().unwrap().port(), shared: Arc::default() };
        proxy.point_at(target_port);
        let shared = Arc::clone(&proxy.shared);
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !shared.state().closed) {
                shared.link(client);
            }
        });
        proxy
    }

    /// Where new connections go.
    pub fn point_at(&self, target_port: u16) {
        self.shared.state().target_port = target_port;
    }

    /// Closes the present connections.
    pub fn cut(&self) {
        self.shared.cut();
    }

    /// Closes the present connections once the target has sent this much more, so in the middle of what it sends.
    pub fn cut_after(&self, bytes: usize) {
        self.shared.state().bytes_until_cut = Some(bytes);
    }

    /// Makes the present connections silent, as a lost route does: neither end learns that the other has closed.
    /// New ones work.
    pub fn stall(&self) {
        let mut state = self.shared.state();
        state.stalled_below = state.links.len();
    }

    /// Drops all that clients send, until [`Self::restore`]. The target's answers to earlier requests still pass, so a
    /// client that waits for one goes on to its next request.
    pub fn silence(&self) {
        self.shared.state().swallowed_bytes = Some(0);
    }

    /// Whether a client has sent anything since [`Self::silence`].
    pub fn has_swallowed(&self) -> bool {
        self.shared.state().swallowed_bytes > Some(0)
    }

    /// Closes the present connections, and hangs up on new ones until [`Self::restore`].
    pub fn refuse(&self) {
        let mut state = self.shared.state();
        (state.is_refusing, state.refusal_count) = (true, 0);
        drop(state);
        self.cut();
    }

    /// Whether it has hung up on a client since [`Self::refuse`].
    pub fn has_refused(&self) -> bool {
        self.shared.state().refusal_count > 0
    }

    /// Closes the present connections, and lets new ones work.
    pub fn restore(&self) {
        self.refuse();
        let mut state = self.shared.state();
        (state.is_refusing, state.swallowed_bytes) = (false, None);
    }

    /// How many connections it has forwarded.
    pub fn connection_count(&self) -> usize {
        self.shared.state().links.len()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.shared.state().closed = true;
        self.cut();
        // Wakes the accepting thread, if it still waits.
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    fn link(self: &Arc<Self>, client: TcpStream) {
        let mut state = self.state();
        if state.is_refusing {
            state.refusal_count += 1;
            return;
        }
        let Ok(target) = TcpStream::connect(("127.0.0.1", state.target_port)) else { return };
        let index = state.links.len();
        for (from, to, from_target) in [(&client, &target, false), (&target, &client, true)] {
            to.set_nodelay(true).unwrap();
            let (shared, from, to) = (Arc::clone(self), from.try_clone().unwrap(), to.try_clone().unwrap());
            thread::spawn(move || shared.forward(index, from, to, from_target));
        }
        state.links.push(Some([client, target]));
    }

    fn forward(&self, index: usize, mut from: TcpStream, mut to: TcpStream, from_target: bool) {
        let mut buffer = vec![0; 64 * 1024];
        loop {
            let mut length = from.read(&mut buffer).unwrap_or(0);
            let is_stalled = |state: &mut State| index < state.stalled_below && state.links[index].is_some();
            let mut state = self.changed.wait_while(self.state(), is_stalled).unwrap();
            if let (Some(swallowed), false, 1..) = (&mut state.swallowed_bytes, from_target, length) {
                *swallowed += length;
                continue;
            }
            if let (Some(left), true) = (&mut state.bytes_until_cut, from_target) {
                length = length.min(*left);
                *left -= length;
            }
            let is_last = state.bytes_until_cut.take_if(|left| *left == 0).is_some();
            drop(state);
            let is_open = length > 0 && to.write_all(&buffer[..length]).is_ok();
            if is_last {
                return self.cut();
            }
            if !is_open {
                return close(self.state().links[index].take());
            }
        }
    }

    fn cut(&self) {
        self.state().links.iter_mut().for_each(|link| close(link.take()));
        self.changed.notify_all();
    }
}

fn close(link: Option<[TcpStream; 2]>) {
    for socket in link.into_iter().flatten() {
        // The peer may have closed it first.
        let _ = socket.shutdown(Shutdown::Both);
    }
}
