//! The network between two servers: a loopback relay that can be slow, watched and broken.
//!
//! It understands the framing of requests, and so declines TLS.

mod relay;

use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, Weak};
use std::thread;
use std::time::Duration;

use memchr::memmem;

/// What happens to the request that sets off a trap.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// The connection closes before the remote sees the request.
    Cut,
    /// The remote acts on the request, and the connection closes without a reply.
    LoseReply,
    /// All traffic stops before the remote sees the request, until [`Proxy::resume`].
    Stall,
    /// The remote acts on the request, but all replies stop until [`Proxy::resume`].
    StallReply,
}

/// What passed through during [`Proxy::measure`].
#[derive(Clone, Debug, Default)]
pub struct Traffic {
    /// The longest chain of requests that each followed a reply to the one before, over all
    /// connections. Requests that overlap count once, given a delay long enough to tell.
    pub round_trips: u64,
    pub connections: u64,
    /// Protocol messages sent to the remote.
    pub messages: u64,
    pub bytes_sent: u64,
    pub bytes_received: u64,
    requests: Vec<u8>,
}

impl Traffic {
    /// How often the text was sent to the remote.
    pub fn count(&self, text: &str) -> usize {
        memmem::find_iter(&self.requests, text).count()
    }

    /// What was sent to the remote, made readable for a failure's message.
    pub fn transcript(&self) -> String {
        let printable = |&byte: &u8| if byte.is_ascii_graphic() { byte as char } else { ' ' };
        self.requests.iter().take(4000).map(printable).collect()
    }
}

enum Trigger {
    Text(String),
    /// The number of messages still to let through.
    Countdown(u64),
}

#[derive(Default)]
struct State {
    one_way_delay: Duration,
    bytes_a_second: Option<u32>,
    requests_stalled: bool,
    replies_stalled: bool,
    trap: Option<(Trigger, Fault)>,
    sprung: bool,
    forgery: Option<(Vec<u8>, Vec<u8>)>,
    /// The depth of the deepest reply delivered; see [`Traffic::round_trips`].
    depth: u64,
    traffic: Option<Traffic>,
    sockets: Vec<Weak<TcpStream>>,
    closed: bool,
}

impl State {
    /// Shows a request to the trap, and returns the fault if this one sets it off.
    fn inspect(&mut self, message: &[u8]) -> Option<Fault> {
        if let Some(traffic) = &mut self.traffic {
            traffic.messages += 1;
            traffic.bytes_sent += message.len() as u64;
            traffic.requests.extend_from_slice(message);
        }
        let (_, fault) = self.trap.take_if(|(trigger, _)| match trigger {
            Trigger::Text(text) => memmem::find(message, text.as_bytes()).is_some(),
            Trigger::Countdown(left) => left.checked_sub(1).map(|less| *left = less).is_none(),
        })?;
        Some(fault)
    }
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    resumed: Condvar,
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

pub struct Proxy {
    pub port: u16,
    shared: Arc<Shared>,
}

impl Proxy {
    /// Relays to a port on the loopback interface.
    pub fn start(target: u16) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let port = listener.local_addr().unwrap().port();
        let proxy = Self { port, shared: Arc::default() };
        let shared = proxy.shared.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                if shared.lock().closed {
                    break;
                }
                // When the target is down, the client sees its connection close.
                let _ = relay::start(&shared, client, target);
            }
        });
        proxy
    }

    /// Adds this much to each round trip, without limiting the bandwidth.
    pub fn delay(&self, round_trip: Duration) {
        self.shared.lock().one_way_delay = round_trip / 2;
    }

    /// Limits the bandwidth of each connection by itself, in each direction.
    pub fn cap(&self, bytes_a_second: u32) {
        self.shared.lock().bytes_a_second = Some(bytes_a_second);
    }

    /// Watches the traffic while `work` runs.
    pub fn measure<T>(&self, work: impl FnOnce() -> T) -> Traffic {
        let mut state = self.shared.lock();
        // Skip ahead, so that late replies to earlier requests count for nothing.
        state.depth += 1;
        state.traffic = Some(Traffic::default());
        let start = state.depth;
        drop(state);

        work();
        let mut state = self.shared.lock();
        let traffic = state.traffic.take().expect("measurements do not nest");
        Traffic { round_trips: state.depth - start, ..traffic }
    }

    /// Sets the trap for the next request that contains `text`.
    pub fn on(&self, text: &str, fault: Fault) {
        self.set_trap(Trigger::Text(text.into()), fault);
    }

    /// Sets the trap for the protocol message that follows the next `messages`.
    pub fn after(&self, messages: u64, fault: Fault) {
        self.set_trap(Trigger::Countdown(messages), fault);
    }

    fn set_trap(&self, trigger: Trigger, fault: Fault) {
        let mut state = self.shared.lock();
        state.trap = Some((trigger, fault));
        state.sprung = false;
    }

    /// Whether the last trap has gone off.
    pub fn sprung(&self) -> bool {
        self.shared.lock().sprung
    }

    /// Replaces the next occurrence of some bytes in a reply.
    pub fn forge(&self, genuine: &[u8], forged: &[u8]) {
        let mut state = self.shared.lock();
        state.forgery = Some((genuine.into(), forged.into()));
        state.sprung = false;
    }

    /// Holds all traffic, that of new connections too.
    pub fn stall(&self) {
        let mut state = self.shared.lock();
        (state.requests_stalled, state.replies_stalled) = (true, true);
    }

    /// Ends a stall, and removes a trap or a forgery that has not gone off.
    pub fn resume(&self) {
        let mut state = self.shared.lock();
        (state.requests_stalled, state.replies_stalled) = (false, false);
        (state.trap, state.forgery) = (None, None);
        self.shared.resumed.notify_all();
    }

    /// Closes every open connection. What a stall has held back is lost.
    pub fn cut(&self) {
        for socket in self.shared.lock().sockets.drain(..).filter_map(|weak| weak.upgrade()) {
            let _ = socket.shutdown(Shutdown::Both);
        }
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.shared.lock().closed = true;
        self.cut();
        self.resume();
        // Wake the listener, so that it sees that it is closed.
        let _ = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port));
    }
}
