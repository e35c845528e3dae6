//! The queries that the executor is running just now, each within the one before.

use pgrx::pg_sys as sys;

use super::{
    Backend,
    executor::{EState, QueryDesc},
    handle::FromC,
    transaction::{self, Subtransaction},
};

/// An error leaves its queries here until their subtransaction is rolled back, and none runs before that.
static RUNNING: Backend<Vec<(*mut sys::QueryDesc, Subtransaction)>> = Backend::new(Vec::new());

/// Gives what [`leave`] needs.
pub(super) fn enter(query: QueryDesc) -> usize {
    let (level, mut running) = (transaction::current_subtransaction(), RUNNING.borrow_mut());
    running.push((query.as_ptr(), level));
    running.len() - 1
}

pub(super) fn leave(depth: usize) {
    RUNNING.borrow_mut().truncate(depth);
}

pub(super) fn abort(level: Subtransaction) {
    RUNNING.borrow_mut().retain(|(_, began_in)| *began_in < level);
}

pub fn depth() -> usize {
    RUNNING.borrow().len()
}

/// Acts on the outermost other query that has the same snapshot, as a STABLE function's caller has.
pub fn with_caller<T>(query: QueryDesc, act: impl FnOnce(EState) -> T) -> Option<T> {
    with_caller_if(query, |_| true, act)
}

/// The same, if that neither writes nor locks.
pub fn with_calling_read<T>(query: QueryDesc, act: impl FnOnce(EState) -> T) -> Option<T> {
    with_caller_if(query, only_reads, act)
}

fn with_caller_if<T>(
    query: QueryDesc,
    is_wanted: fn(&sys::QueryDesc) -> bool,
    act: impl FnOnce(EState) -> T,
) -> Option<T> {
    // SAFETY: the caller is still running, beneath this query on the stack.
    outermost_caller(query)
        .filter(is_wanted)
        .map(|caller| act(unsafe { EState::from_c(caller.estate) }))
}

fn outermost_caller(query: QueryDesc) -> Option<sys::QueryDesc> {
    let others = RUNNING.borrow();
    let others = others.iter().map(|(other, _)| *other).filter(|other| *other != query.as_ptr());
    // SAFETY: those that are listed are still running.
    others.map(|other| unsafe { *other }).find(|other| other.snapshot == field!(query.snapshot))
}

fn only_reads(caller: &sys::QueryDesc) -> bool {
    // SAFETY: a running query has its plan.
    let plan = unsafe { *caller.plannedstmt };
    caller.operation == sys::CmdType::CMD_SELECT && !plan.hasModifyingCTE && plan.rowMarks.is_null()
}
