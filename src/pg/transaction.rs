//! The local transaction.

use pgrx::pg_sys as sys;

/// A subtransaction's ID. One that begins later has a greater one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Subtransaction(pub(super) u32);

impl Subtransaction {
    pub const TOP: Self = Self(1);
}

#[derive(Clone, Copy, Debug)]
pub enum Event {
    /// The last moment at which an error aborts the transaction.
    PreCommit,
    PrePrepare,
    Committed,
    Aborted,
    SubCommit {
        level: Subtransaction,
        parent: Subtransaction,
    },
    SubAbort {
        level: Subtransaction,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Isolation {
    ReadCommitted,
    RepeatableRead,
    Serializable,
}

functions! {
    /// Tells one client command from the next.
    fn statement_start() -> i64 = GetCurrentStatementStartTimestamp();
    fn nesting_depth() -> i32 = GetCurrentTransactionNestLevel();
}

pub fn current_subtransaction() -> Subtransaction {
    // SAFETY: there always is a transaction state to read.
    Subtransaction(unsafe { call!(GetCurrentSubTransactionId()) })
}

pub fn isolation() -> Isolation {
    // SAFETY: a plain variable.
    match unsafe { sys::XactIsoLevel } as u32 {
        sys::XACT_SERIALIZABLE => Isolation::Serializable,
        sys::XACT_REPEATABLE_READ => Isolation::RepeatableRead,
        _ => Isolation::ReadCommitted,
    }
}

pub fn is_read_only() -> bool {
    // SAFETY: a plain variable.
    unsafe { sys::XactReadOnly }
}

/// The mode of a subtransaction may end with it.
pub fn is_read_only_throughout() -> bool {
    is_read_only() && nesting_depth() == 1
}

pub fn is_exiting() -> bool {
    // SAFETY: a plain variable.
    unsafe { sys::proc_exit_inprogress }
}
