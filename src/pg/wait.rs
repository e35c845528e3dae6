//! Waits on sockets and the latch together, so that a cancel ends the wait.

use std::time::Instant;

use pgrx::pg_sys as sys;

use super::{Backend, handle::Null};

/// What a socket must be ready for before the next step can be taken.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interest {
    pub socket: i32,
    pub read: bool,
    pub write: bool,
}

/// What `pg_stat_activity` shows meanwhile.
#[derive(Clone, Copy)]
pub enum Event {
    Connect,
    Result,
    Commit,
    Cleanup,
    Snapshot,
}

impl Event {
    #[cfg(any(feature = "pg15", feature = "pg16"))]
    fn id(self) -> u32 {
        sys::PG_WAIT_EXTENSION
    }

    /// All are registered at the first wait, which is a connect. Registering can raise, and a
    /// wait for cleanup must not.
    #[cfg(not(any(feature = "pg15", feature = "pg16")))]
    fn id(self) -> u32 {
        static IDS: Backend<Option<[u32; 5]>> = Backend::new(None);
        let names = [
            c"PostgresFdwRsConnect",
            c"PostgresFdwRsResult",
            c"PostgresFdwRsCommit",
            c"PostgresFdwRsCleanup",
            c"PostgresFdwRsSnapshot",
        ];
        // SAFETY: the names are C strings.
        IDS.borrow_mut()
            .get_or_insert_with(|| names.map(|name| unsafe { call!(WaitEventExtensionNew(name)) }))
            [self as usize]
    }
}

struct EventSet(*mut sys::WaitEventSet, Vec<Interest>);

/// Making a set takes several system calls, and most waits are for the same sockets as a recent one. The
/// latest is last.
static RECENT_SETS: Backend<Vec<EventSet>> = Backend::new(Vec::new());
/// Each holds a file descriptor.
const MAX_RECENT_SETS: usize = 16;

impl EventSet {
    fn take_recent(interests: &[Interest]) -> Option<Self> {
        let mut sets = RECENT_SETS.borrow_mut();
        sets.iter().rposition(|set| set.1 == interests).map(|at| sets.remove(at))
    }

    fn keep(self) {
        let mut sets = RECENT_SETS.borrow_mut();
        if sets.len() == MAX_RECENT_SETS {
            sets.remove(0);
        }
        sets.push(self);
    }

    fn new(interests: &[Interest]) -> Self {
        if acquire_descriptor() {
            // SAFETY: it has just been acquired, and only to make room for the set's own.
            unsafe { call!(ReleaseExternalFD()) }
        }
        let (capacity, no_socket) = (interests.len() as i32 + 2, -1);
        // SAFETY: the set has room for the sockets, the latch and the postmaster.
        unsafe {
            let set = cfg_select! {
                any(feature = "pg15", feature = "pg16") => { call!(CreateWaitEventSet({ sys::TopMemoryContext }, capacity)) }
                _ => { call!(CreateWaitEventSet(Null, capacity)) }
            };
            let set = Self(set, interests.to_vec());
            call!(AddWaitEventToSet(set.0, sys::WL_LATCH_SET, no_socket, { sys::MyLatch }, Null));
            if sys::IsUnderPostmaster {
                call!(AddWaitEventToSet(set.0, sys::WL_EXIT_ON_PM_DEATH, no_socket, Null, Null));
            }
            for Interest { socket, read, write } in interests {
                let events = u32::from(*read) * sys::WL_SOCKET_READABLE
                    + u32::from(*write) * sys::WL_SOCKET_WRITEABLE;
                call!(AddWaitEventToSet(set.0, events, *socket, Null, Null));
            }
            set
        }
    }
}

impl Drop for EventSet {
    fn drop(&mut self) {
        // SAFETY: we own the set.
        unsafe { call!(FreeWaitEventSet(self.0)) }
    }
}

/// Rounded up, and -1 for no deadline.
pub(super) fn milliseconds_until(deadline: Option<Instant>) -> i64 {
    deadline.map_or(-1, |at| {
        at.saturating_duration_since(Instant::now()).as_millis().min(i32::MAX as u128 - 1) as i64
            + 1
    })
}

/// The sockets that are ready. There may be none, after the deadline or a signal.
pub fn sockets(interests: &[Interest], deadline: Option<Instant>, event: Event) -> Vec<i32> {
    let timeout = milliseconds_until(deadline);
    let mut occurred = vec![sys::WaitEvent::default(); interests.len() + 2];
    // The sockets of a connect come and go, and a new one may get an old one's number.
    let is_lasting = matches!(event, Event::Result);
    let recent = is_lasting.then(|| EventSet::take_recent(interests)).flatten();
    let set = recent.unwrap_or_else(|| EventSet::new(interests));
    // SAFETY: `occurred` has room for every event of the set.
    unsafe {
        let count = call!(WaitEventSetWait(
            set.0,
            timeout,
            occurred.as_mut_ptr(),
            occurred.len() as i32,
            event.id()
        ));
        occurred.truncate(count as usize);
        if occurred.iter().any(|event| event.events & sys::WL_LATCH_SET != 0) {
            call!(ResetLatch({ sys::MyLatch }));
        }
    }
    if is_lasting {
        set.keep();
    }
    occurred
        .iter()
        .filter(|event| event.events & sys::WL_LATCH_SET == 0)
        .map(|event| event.fd)
        .collect()
}

/// Returns early if the process is woken. A cancel raises its error here.
pub fn latch(deadline: Instant, event: Event) {
    on_latch(milliseconds_until(Some(deadline)), event.id());
}

/// A negative time is no limit.
pub(super) fn on_latch(milliseconds: i64, wait_event_info: u32) {
    let timeout = if milliseconds < 0 { 0 } else { sys::WL_TIMEOUT };
    let events = sys::WL_LATCH_SET | sys::WL_EXIT_ON_PM_DEATH | timeout;
    // SAFETY: the latch is our own.
    unsafe {
        call!(WaitLatch({ sys::MyLatch }, events as i32, milliseconds, wait_event_info));
        call!(ResetLatch({ sys::MyLatch }));
    }
    check_for_interrupts();
}

/// Waits as [`sockets`] does, and tells whether any is ready, but cannot raise.
///
/// Making an event set can fail, so this polls instead. A signal ends the wait, unless it comes
/// just before, so a caller that watches for a cancel must give a near deadline.
pub fn sockets_quietly(interests: &[Interest], deadline: Instant, event: Event) -> bool {
    let request = |interest: &Interest| libc::pollfd {
        fd: interest.socket,
        events: i16::from(interest.read) * libc::POLLIN + i16::from(interest.write) * libc::POLLOUT,
        revents: 0,
    };
    let mut requests: Vec<_> = interests.iter().map(request).collect();
    let timeout = milliseconds_until(Some(deadline)) as i32;
    // SAFETY: the length is that of the array. The wait event always has a place to be stored in.
    unsafe {
        sys::my_wait_event_info.write_volatile(event.id());
        let ready = libc::poll(requests.as_mut_ptr(), requests.len() as libc::nfds_t, timeout);
        sys::my_wait_event_info.write_volatile(0);
        ready > 0
    }
}

#[inline]
pub fn check_for_interrupts() {
    // SAFETY: a signal handler sets the flag, so it is read as volatile.
    unsafe {
        if (&raw const sys::InterruptPending).read_volatile() != 0 {
            call!(ProcessInterrupts());
        }
    }
}

/// Leaves any cancel pending while `body` runs.
pub fn holding_interrupts<T>(body: impl FnOnce() -> T) -> T {
    // SAFETY: a plain counter, which an error resets.
    unsafe {
        sys::InterruptHoldoffCount += 1;
        let value = body();
        sys::InterruptHoldoffCount -= 1;
        value
    }
}

/// Leaves any cancel pending, until [`resume_cancels`] or an error.
pub fn hold_cancels() {
    // SAFETY: a plain counter.
    unsafe { sys::QueryCancelHoldoffCount += 1 }
}

pub fn resume_cancels() {
    // SAFETY: a plain counter, which an error may have reset.
    unsafe { sys::QueryCancelHoldoffCount = sys::QueryCancelHoldoffCount.saturating_sub(1) }
}

/// Whether the statement or the whole session has been told to stop.
pub fn cancel_is_pending() -> bool {
    // SAFETY: as above.
    unsafe {
        (&raw const sys::QueryCancelPending).read_volatile() != 0
            || (&raw const sys::ProcDiePending).read_volatile() != 0
    }
}

pub fn postmaster_is_alive() -> bool {
    unsafe extern "C" {
        fn PostmasterIsAliveInternal() -> bool;
    }
    // SAFETY: this only reads a pipe, which every child of a postmaster has.
    unsafe { !sys::IsUnderPostmaster || PostmasterIsAliveInternal() }
}

/// For a caller that has acted on the cancel itself.
pub fn dismiss_cancel() {
    // SAFETY: as above.
    unsafe { (&raw mut sys::QueryCancelPending).write_volatile(0) }
}

pub fn peer_has_closed(socket: i32) -> bool {
    #[cfg(target_os = "linux")]
    const CLOSED: i16 = libc::POLLRDHUP;
    #[cfg(not(target_os = "linux"))]
    const CLOSED: i16 = libc::POLLHUP;
    let mut request = libc::pollfd { fd: socket, events: CLOSED, revents: 0 };
    // SAFETY: there is one request, and no wait.
    unsafe { libc::poll(&raw mut request, 1, 0) > 0 }
}

/// The recent sets give up theirs if there is no other.
fn acquire_descriptor() -> bool {
    // SAFETY: it only counts.
    let acquire = || unsafe { call!(AcquireExternalFD()) };
    acquire() || {
        RECENT_SETS.take();
        acquire()
    }
}

/// One of the file descriptors that PostgreSQL rations.
pub struct ExternalFd(());

impl ExternalFd {
    pub fn reserve() -> Option<Self> {
        acquire_descriptor().then(|| Self(()))
    }
}

impl Drop for ExternalFd {
    fn drop(&mut self) {
        // A new socket may get the number of the one that is closed.
        RECENT_SETS.take();
        // SAFETY: it was acquired.
        unsafe { call!(ReleaseExternalFD()) }
    }
}
