//! Lets a cached plan rest on facts that PostgreSQL's invalidations know nothing of.
//!
//! No hook runs before the plan cache hands out a plan. So the plan carries its query, and if it
//! proves stale as it starts, that one execution gets a new plan and the cached one is dropped.
//! `ResetPlanCache` would not do: it has statements parsed again, which changes what their literals
//! mean once an enum's label or the time zone has changed.

use std::{ffi::c_int, ptr::null_mut, rc::Rc};

use pgrx::pg_sys as sys;

use super::{
    Backend, List, Ref,
    executor::QueryDesc,
    handle::{FromC, Null},
    memory::{self, Memory, allocate},
    node::{Node, Query, RangeTblEntry, RteKind},
    planner::{PlannedStmt, Root},
    private::Private,
};

/// The plan cache watches this cache by hash value, and a needless invalidation of it is harmless.
const CACHE: c_int = sys::SysCacheIdentifier::PROCOID as c_int;

static GENERATION: Backend<u64> = Backend::new(0);

/// Grows whenever something local changes that a remote statement may have been written for.
pub fn generation() -> u64 {
    *GENERATION.borrow()
}

pub(super) fn start_generation() {
    *GENERATION.borrow_mut() += 1;
}

/// Names a set of cached plans.
#[derive(Clone, Copy)]
pub struct Token(u32);

impl Token {
    pub const fn new(hash: u64) -> Self {
        // Zero would stand for every plan.
        Self(hash as u32 | 1)
    }

    /// Drops those plans, but not the parsed statements that they were made from.
    pub fn invalidate(self) {
        // SAFETY: the callbacks only mark what they have cached as invalid.
        unsafe { call!(CallSyscacheCallbacks(CACHE, self.0)) }
    }

    fn item(self) -> *mut sys::PlanInvalItem {
        let type_ = sys::NodeTag::T_PlanInvalItem;
        allocate(sys::PlanInvalItem { type_, cacheId: CACHE, hashValue: self.0 })
    }
}

impl Root<'_> {
    pub fn add_token(self, token: Token) {
        let global = self.global();
        // SAFETY: the list holds such items, and is in the current context as the planner's state is.
        unsafe {
            (*global.as_ptr()).invalItems = call!(lappend(field!(global.invalItems), token.item()))
        }
    }
}

impl<'mcx> PlannedStmt<'mcx> {
    pub fn add_token(self, token: Token) {
        // SAFETY: the list holds such items, and is in the current context as the plan is.
        unsafe {
            (*self.as_ptr()).invalItems = call!(lappend(field!(self.invalItems), token.item()))
        }
    }

    pub fn has_token(self, token: Token) -> bool {
        // SAFETY: that is what the list holds.
        let items = unsafe { List::<Ref<sys::PlanInvalItem>>::from_c(field!(self.invalItems)) };
        items.iter().any(|item| field!(item.cacheId) == CACHE && field!(item.hashValue) == token.0)
    }

    /// A plan has no field for extensions. A table's entry has no use for its list of functions,
    /// which is copied with the plan, but is neither walked nor sent to parallel workers.
    fn first_table(self) -> Option<RangeTblEntry<'mcx>> {
        // SAFETY: that is what a range table holds.
        let rtable = unsafe { List::<RangeTblEntry>::from_c(field!(self.rtable)) };
        rtable.iter().find(|entry| entry.kind() == RteKind::Relation)
    }

    pub fn set_private(self, private: List<Node<'mcx>>) {
        if let Some(entry) = self.first_table() {
            // SAFETY: see `first_table`.
            unsafe { (*entry.as_ptr()).functions = private.as_ptr() }
        }
    }

    pub fn private(self) -> List<Node<'mcx>> {
        // SAFETY: the list is empty, or was given to `set_private`.
        let read = |entry: RangeTblEntry| unsafe { List::from_c(field!(entry.functions)) };
        self.first_table().map_or(List::NIL, read)
    }
}

impl<'mcx> PlannedStmt<'mcx> {
    /// The value of this type that it shares with the other plans in its memory context, and a number that
    /// tells it from those. A copy of it starts with none.
    pub fn kept<T: Private<'mcx> + Default>(self) -> (Rc<T>, usize) {
        (Memory::of_plan(self).private_or_default(), self.as_ptr().addr())
    }
}

impl<'mcx> QueryDesc<'mcx> {
    /// Plans the query that `make` gives, if it gives one. The result lasts as long as
    /// this query's own plan, which the plan cache will drop whenever it would have dropped the result.
    pub fn plan_variant(
        self,
        cursor_options: c_int,
        make: impl FnOnce() -> Option<Query<'mcx>>,
    ) -> Option<PlannedStmt<'mcx>> {
        let (statement, mut variant) = (self.statement(), None);
        // SAFETY: the query is new, and the planner may change it. Only copies outlast the temporary context.
        memory::temporarily(|| unsafe {
            let Some(query) = make() else { return };
            let text = field!(self.sourceText);
            let planned = PlannedStmt::from_c(call!(planner(query, text, cursor_options, Null)));
            Memory::of_plan(statement).run(|| {
                let (own, copy) = (statement.as_ptr(), planned.copy());
                (*own).relationOids =
                    call!(list_concat((*own).relationOids, field!(copy.relationOids)));
                (*own).invalItems = call!(list_concat((*own).invalItems, field!(copy.invalItems)));
                variant = Some(copy);
            });
        });
        variant
    }
}

impl<'mcx> Memory<'mcx> {
    pub fn of_plan(statement: PlannedStmt<'mcx>) -> Self {
        // SAFETY: a node is an allocation of its own.
        unsafe { Self::owning(statement) }
    }
}

fields! {
    QueryDesc { statement = plannedstmt: PlannedStmt<'mcx> }
}

setters! {
    QueryDesc { set_statement = plannedstmt: PlannedStmt<'mcx> }
}

/// Whether a plan with these cursor options may be run with any values of its parameters.
pub fn may_be_generic(cursor_options: c_int) -> bool {
    cursor_options & sys::CURSOR_OPT_CUSTOM_PLAN as c_int == 0
}

pub fn moves_backward(executor_flags: c_int) -> bool {
    executor_flags & sys::EXEC_FLAG_BACKWARD as c_int != 0
}

impl<'mcx> QueryDesc<'mcx> {
    /// Gives a query that is about to start a new plan. `query` must be what its old one was made
    /// from, so that its tables are locked and its result has the same columns.
    pub fn plan_again(self, query: Query<'mcx>, cursor_options: c_int, flags: c_int) {
        self.replace_plan(query, cursor_options, flags, null_mut());
    }

    /// The same, but the plan is a custom one.
    pub fn plan_for_parameters(self, query: Query<'mcx>, cursor_options: c_int, flags: c_int) {
        let cursor_options = cursor_options | sys::CURSOR_OPT_CUSTOM_PLAN as c_int;
        self.replace_plan(query, cursor_options, flags, field!(self.params));
    }

    fn replace_plan(
        self,
        query: Query<'mcx>,
        mut cursor_options: c_int,
        flags: c_int,
        params: sys::ParamListInfo,
    ) {
        // A cursor may have been made scrollable because the old plan happened to allow it.
        if moves_backward(flags) {
            cursor_options |= sys::CURSOR_OPT_SCROLL as c_int;
        }
        // SAFETY: a descriptor is an allocation of its own, so the plan lasts as long as it does.
        // The planner is given a copy to change.
        unsafe {
            (*self.as_ptr()).plannedstmt = Memory::owning(self).run(|| {
                call!(planner(query.copy(), field!(self.sourceText), cursor_options, params))
            })
        }
    }
}
