//! One proxied connection. Each direction has a reader and a writer with a queue between them,
//! so that a delay holds back each packet and not the ones behind it.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread;
use std::time::{Duration, Instant};

use memchr::memmem;

use super::{Fault, Shared, State};

const PACKET_BYTES: usize = 64 * 1024;
/// Bounds the bytes in flight, so that a stall at last blocks the sender.
const QUEUE_PACKETS: usize = 256;
/// The codes of SSLRequest and GSSENCRequest.
const ENCRYPTION_REQUESTS: [[u8; 4]; 2] = [80877103u32.to_be_bytes(), 80877104u32.to_be_bytes()];

struct Packet {
    bytes: Vec<u8>,
    due: Instant,
    depth: u64,
    /// A fault, and the offset of the message that set it off.
    fault: Option<(usize, Fault)>,
}

/// One direction of a connection, which sends a packet at a time.
struct Line {
    busy_until: Instant,
}

impl Line {
    fn idle() -> Self {
        Self { busy_until: Instant::now() }
    }

    /// Sends that many bytes behind the earlier ones, and returns when they will have arrived.
    fn send(&mut self, state: &State, bytes: usize) -> Instant {
        let sending = |rate| Duration::from_secs(bytes as u64) / rate;
        self.busy_until = self.busy_until.max(Instant::now())
            + state.bytes_a_second.map_or(Duration::ZERO, sending);
        self.busy_until + state.one_way_delay
    }
}

struct Relay {
    shared: Arc<Shared>,
    client: Arc<TcpStream>,
    server: Arc<TcpStream>,
    /// The depth of the last request that the server was given, which its replies inherit.
    depth: AtomicU64,
    muted: AtomicBool,
}

pub(super) fn start(shared: &Arc<Shared>, client: TcpStream, target: u16) -> io::Result<()> {
    let server = TcpStream::connect((Ipv4Addr::LOCALHOST, target))?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (client, server) = (Arc::new(client), Arc::new(server));

    let mut state = shared.lock();
    state.sockets.retain(|socket| socket.strong_count() > 0);
    state.sockets.extend([&client, &server].map(Arc::downgrade));
    if let Some(traffic) = &mut state.traffic {
        traffic.connections += 1;
    }
    drop(state);

    let (depth, muted) = Default::default();
    let relay = Relay { shared: shared.clone(), client, server, depth, muted };
    thread::spawn(move || relay.run());
    Ok(())
}

impl Relay {
    fn run(&self) {
        let (request_sender, requests) = sync_channel(QUEUE_PACKETS);
        let (reply_sender, replies) = sync_channel(QUEUE_PACKETS);
        thread::scope(|scope| {
            scope.spawn(|| self.read_requests(request_sender));
            scope.spawn(|| self.read_replies(reply_sender));
            scope.spawn(|| {
                let _ = self.write_requests(requests);
                // The server finishes what it was given, and then closes its side.
                self.server.shutdown(Shutdown::Write)
            });
            let _ = self.write_replies(replies);
            let _ = self.client.shutdown(Shutdown::Both);
            let _ = self.server.shutdown(Shutdown::Both);
        });
    }

    fn read_requests(&self, queue: SyncSender<Packet>) -> io::Result<()> {
        let mut buffer = vec![0; PACKET_BYTES];
        let mut pending = Vec::new();
        let mut started = false;
        let mut line = Line::idle();
        while let read @ 1.. = (&*self.client).read(&mut buffer)? {
            pending.extend_from_slice(&buffer[..read]);
            if !started && ENCRYPTION_REQUESTS.iter().any(|code| pending.get(4..) == Some(code)) {
                pending.clear();
                (&*self.client).write_all(b"N")?;
                continue;
            }

            let mut state = self.shared.lock();
            let (mut end, mut fault) = (0, None);
            while let Some(message) = first_message(&pending[end..], started) {
                fault = state.inspect(message).map(|fault| (end, fault)).or(fault);
                end += message.len();
                started = true;
            }
            let (due, depth) = (line.send(&state, end), state.depth + 1);
            drop(state);

            let bytes = pending.drain(..end).collect();
            if end > 0 && queue.send(Packet { bytes, due, depth, fault }).is_err() {
                break;
            }
        }
        Ok(())
    }

    fn write_requests(&self, queue: Receiver<Packet>) -> io::Result<()> {
        let send = |bytes: &[u8]| {
            self.wait_while(|state| state.requests_stalled);
            (&*self.server).write_all(bytes)
        };
        for packet in queue {
            thread::sleep(packet.due.saturating_duration_since(Instant::now()));
            self.depth.store(packet.depth, SeqCst);
            let Some((offset, fault)) = packet.fault else {
                send(&packet.bytes)?;
                continue;
            };

            let (before, rest) = packet.bytes.split_at(offset);
            send(before)?;
            let closes = matches!(fault, Fault::Cut | Fault::LoseReply);
            self.muted.store(closes, SeqCst);
            let mut state = self.shared.lock();
            state.requests_stalled |= fault == Fault::Stall;
            state.replies_stalled |= !closes;
            state.sprung = true;
            drop(state);

            if fault != Fault::Cut {
                send(rest)?;
            }
            if closes {
                break;
            }
        }
        Ok(())
    }

    fn read_replies(&self, queue: SyncSender<Packet>) -> io::Result<()> {
        let mut buffer = vec![0; PACKET_BYTES];
        let mut line = Line::idle();
        while let read @ 1.. = (&*self.server).read(&mut buffer)? {
            if self.muted.load(SeqCst) {
                continue;
            }
            let mut bytes = buffer[..read].to_vec();
            let mut state = self.shared.lock();
            if let Some((genuine, forged)) = &state.forgery
                && let Some(at) = memmem::find(&bytes, genuine)
            {
                bytes.splice(at..at + genuine.len(), forged.iter().copied());
                (state.forgery, state.sprung) = (None, true);
            }
            let due = line.send(&state, bytes.len());
            drop(state);

            let depth = self.depth.load(SeqCst);
            if queue.send(Packet { bytes, due, depth, fault: None }).is_err() {
                break;
            }
        }
        Ok(())
    }

    fn write_replies(&self, queue: Receiver<Packet>) -> io::Result<()> {
        for packet in queue {
            thread::sleep(packet.due.saturating_duration_since(Instant::now()));
            self.wait_while(|state| state.replies_stalled);
            let mut state = self.shared.lock();
            state.depth = state.depth.max(packet.depth);
            if let Some(traffic) = &mut state.traffic {
                traffic.bytes_received += packet.bytes.len() as u64;
            }
            drop(state);
            (&*self.client).write_all(&packet.bytes)?;
        }
        Ok(())
    }

    fn wait_while(&self, stalled: impl Fn(&State) -> bool) {
        drop(self.shared.resumed.wait_while(self.shared.lock(), |state| stalled(state)));
    }
}

/// The first message, if all of it has arrived. Only a connection's first has no type byte.
fn first_message(bytes: &[u8], has_type: bool) -> Option<&[u8]> {
    let header = usize::from(has_type);
    let length = u32::from_be_bytes(*bytes.get(header..)?.first_chunk()?);
    bytes.get(..header + (length as usize).max(4))
}
