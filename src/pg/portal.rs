//! The portal that a statement runs in, and what its client has asked for next.

use std::{
    ffi::c_int,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use pgrx::pg_sys as sys;

use super::{doubt, executor::QueryDesc, running};

/// The last utility statement was an EXECUTE that has its transaction to itself.
static IS_EXECUTING_ALONE: AtomicBool = AtomicBool::new(false);

/// Whether a portal with a name is being started. Its rows are asked for by later commands. That of
/// EXECUTE is hidden, and runs at once.
pub fn is_opening_cursor() -> bool {
    // SAFETY: the active portal is null or live, and has a name.
    unsafe {
        let portal = sys::ActivePortal;
        !portal.is_null()
            && (*portal).status == sys::PortalStatus::PORTAL_DEFINED
            && *(*portal).name != 0
            && (*portal).visible
    }
}

/// Whether the query is all that runs in its transaction. If so, [`doubt::begin`] can take effect.
///
/// It is called as the query starts to run, once.
pub fn runs_alone(query: QueryDesc) -> bool {
    let Some((is_unnamed, is_visible)) = own_portal(query).filter(|_| running::depth() == 1) else {
        return false;
    };
    // EXECUTE runs a hidden portal of its own. Those of functions are visible.
    let is_executed = !is_visible && !is_unnamed;
    if is_executed { IS_EXECUTING_ALONE.load(Relaxed) } else { watch_if_only_statement() }
}

functions! {
    /// Whether no cursor is open. One WITH HOLD is read to its end as the transaction commits.
    fn has_no_cursor() -> bool = ThereAreNoReadyPortals();
}

/// Whether a client has sent the query, or an EXECUTE of it. Otherwise it may be a function's.
pub fn is_clients(query: QueryDesc) -> bool {
    own_portal(query).is_some_and(|(is_unnamed, is_visible)| is_unnamed || !is_visible)
}

/// If the active portal has just this query: whether it is the unnamed one, and whether it is visible.
fn own_portal(query: QueryDesc) -> Option<(bool, bool)> {
    // SAFETY: the active portal is null or live, and has a name and a list of plans.
    unsafe {
        let portal = sys::ActivePortal.as_ref()?;
        let plans = portal.stmts.as_ref().filter(|plans| plans.length == 1)?;
        // The plan may have been replaced as the query started. A function's query has a text of its own.
        let plan = (*plans.elements).ptr_value.cast::<sys::PlannedStmt>();
        ((*plan).utilityStmt.is_null() && portal.sourceText == field!(query.sourceText))
            .then_some((*portal.name == 0, portal.visible))
    }
}

/// Called for each utility statement.
pub(super) fn note_utility(is_clients_execute: bool) {
    IS_EXECUTING_ALONE.store(is_clients_execute && watch_if_only_statement(), Relaxed);
}

/// A string of statements is an implicit block. The unnamed portal is hidden if a simple query made it.
fn watch_if_only_statement() -> bool {
    // SAFETY: the active portal is null or live, and has a name. There always is a transaction state.
    let is_only = unsafe {
        let is_first = !call!(IsTransactionBlock())
            && sys::MyXactFlags as u32 & sys::XACT_FLAGS_PIPELINING == 0;
        let is_last =
            |portal: &sys::PortalData| *portal.name == 0 && (!portal.visible || sync_comes_next());
        is_first && sys::ActivePortal.as_ref().is_some_and(is_last)
    };
    if is_only {
        doubt::watch_portal();
    }
    is_only
}

/// Whether the client's next message has arrived, and is a Sync. In the extended protocol only that
/// ends an implicit transaction.
pub(super) fn sync_comes_next() -> bool {
    unsafe extern "C" {
        #[cfg(any(feature = "pg15", feature = "pg16"))]
        fn pq_buffer_has_data() -> bool;
        #[cfg(not(any(feature = "pg15", feature = "pg16")))]
        fn pq_buffer_remaining_data() -> isize;
        fn pq_is_reading_msg() -> bool;
        fn pq_startmsgread();
        fn pq_peekbyte() -> c_int;
        fn pq_endmsgread();
    }
    // SAFETY: no message is being read, and the byte is in the buffer, so nothing blocks or raises.
    unsafe {
        let has_data = cfg_select! {
            any(feature = "pg15", feature = "pg16") => { pq_buffer_has_data() }
            _ => { pq_buffer_remaining_data() > 0 }
        };
        if !has_data || pq_is_reading_msg() {
            return false;
        }
        pq_startmsgread();
        let next = pq_peekbyte();
        pq_endmsgread();
        next == c_int::from(b'S')
    }
}
