//! This backend's connections, and the local transaction with its remote ones.
//!
//! Whoever needs something submits a [`Request`] to a [`Connection`] and gets a [`Ticket`].
//! Requests go out together, replies come back in order, and whoever waits reads for everybody.
//!
//! Work that is put off, an unopened scan or rows held back for a batch, belongs to the local
//! transaction as finished data. Nothing here calls the executor, so sending a request never runs
//! a user's SQL, whichever statement's turn it is.

mod abort;
pub mod activity;
mod attempt;
mod batch;
mod begin;
mod cancel;
mod clock;
mod commit;
mod connect;
mod connection;
mod constraints;
mod copy;
mod credentials;
mod cursor;
mod deadlock;
mod decisions;
mod deferred;
mod ending;
mod events;
mod flush;
mod gid;
pub mod global_snapshot;
mod lone_write;
pub mod moves;
mod only_read;
mod pass_through;
mod pending;
mod pending_scan;
mod pending_writes;
pub mod pool;
mod quiet;
mod request;
pub mod resolver;
mod send;
mod snapshot;
pub mod split;
mod state;
pub mod stats;
mod submit;
mod ticket;
mod turns;
mod two_phase;
pub mod wait;

pub use attempt::Attempt;
pub use batch::{Batch, CopyBatch, InsertBatch};
pub use begin::follows_read_committed;
pub use connection::Connection;
pub use constraints::set_constraints;
pub use cursor::{Cursor, OpenQuery};
pub use events::{on_exit, on_transaction_event};
pub use flush::ShardOrder;
pub use pending::{Lane, Sent};
pub use pending_scan::PendingScan;
pub use pending_writes::PendingWrites;
pub use snapshot::SharedSnapshot;
pub use state::{drift_is_suspected_since, new_statement};
pub use ticket::{TextRow, Ticket};
pub use turns::Turns;

pub use crate::wire::{Effect, Meter, Request, StatementId, diagnostics::DRIFT_HINT};

pub static SHARED_MEMORY: [&dyn crate::pg::shared::Region; 8] = [
    &activity::ENTRIES,
    &clock::TICKS,
    &deadlock::WAITERS,
    &global_snapshot::history::DOUBTS,
    &global_snapshot::history::HISTORIES,
    &global_snapshot::lease::SLOTS,
    &resolver::BOARD,
    &stats::SLOTS,
];
