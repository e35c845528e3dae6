//! A statement's finished plan: its nodes, and what it must check and depends on.

use pgrx::pg_sys::{self as sys, NodeTag::*};

use super::{Append, CustomScan, ForeignScan, Plan, PlannedStmt};
use crate::pg::{
    List, Oid,
    handle::FromC,
    memory::allocate,
    node::{Node, RangeTblEntry, SubPlan},
};

fields! {
    Plan {
        rows = plan_rows: f64,
        width = plan_width: i32,
        startup_cost: f64,
        total_cost: f64,
        second_input = righttree: Option<Plan<'mcx>>,
        init_plans = initPlan: List<SubPlan<'mcx>>,
    }
    PlannedStmt { hasModifyingCTE: bool, is_parallel = parallelModeNeeded: bool }
    SubPlan { plan_id: i32, useHashTable: bool }
    ForeignScan { server = fs_server: Oid }
}

/// How often, and how far, a node reads its children.
#[derive(Clone, Copy, PartialEq)]
pub enum Reading {
    AsAsked,
    /// To their end, before it returns a row.
    Blocking,
    Limit,
    /// The second anew for each row of the first.
    ForEachOuterRow,
    /// All but the first anew for each batch of the first's rows.
    ForEachBatch,
}

impl<'mcx> Plan<'mcx> {
    pub fn children(self) -> Vec<Self> {
        // SAFETY: each tag goes with its struct, whose fields hold plans.
        unsafe {
            match field!(self.type_) {
                T_Append => Append::from_c(self.as_ptr()).children().iter().collect(),
                T_CustomScan => CustomScan::from_c(self.as_ptr()).children().iter().collect(),
                T_MergeAppend => {
                    let append = self.reinterpret::<sys::MergeAppend>();
                    List::<Self>::from_c(field!(append.mergeplans)).iter().collect()
                }
                T_SubqueryScan => {
                    let scan = self.reinterpret::<sys::SubqueryScan>();
                    vec![Self::from_c(field!(scan.subplan))]
                }
                _ => self.input().into_iter().chain(self.second_input()).collect(),
            }
        }
    }

    pub fn reading(self) -> Reading {
        // SAFETY: each tag goes with its struct.
        unsafe {
            match field!(self.type_) {
                T_Sort | T_Hash | T_Agg => Reading::Blocking,
                T_Limit => Reading::Limit,
                T_CustomScan => Reading::ForEachBatch,
                T_NestLoop if !self.reinterpret::<sys::NestLoop>().read().nestParams.is_null() => {
                    Reading::ForEachOuterRow
                }
                _ => Reading::AsAsked,
            }
        }
    }

    /// The subqueries in its outputs and conditions.
    pub fn subplans(self) -> Vec<SubPlan<'mcx>> {
        // SAFETY: each tag goes with its struct, and each of those joins begins with a `Join`. The
        // lists hold expressions.
        let lists = unsafe {
            let join = || self.reinterpret::<sys::Join>().read().joinqual;
            let lists = match field!(self.type_) {
                T_NestLoop | T_MergeJoin => vec![join()],
                T_HashJoin => vec![join(), self.reinterpret::<sys::HashJoin>().read().hashclauses],
                T_CustomScan => vec![self.reinterpret::<sys::CustomScan>().read().custom_exprs],
                _ => Vec::new(),
            };
            lists.into_iter().map(|list| List::<Node>::from_c(list)).collect::<Vec<_>>()
        };
        let of_join = lists.into_iter().flatten();
        let exprs =
            self.targets().iter().map(|it| it.expr()).chain(self.conditions()).chain(of_join);
        let found = exprs.flat_map(|expr| expr.find_all(Node::is::<SubPlan>));
        found.filter_map(Node::cast::<SubPlan>).collect()
    }

    /// Whether it uses a value of an outer query, or of an init plan.
    pub fn has_outer_parameters(self) -> bool {
        !field!(self.extParam).is_null()
    }

    /// Its input if it is a LockRows node, or else itself.
    pub fn under_row_locks(self) -> Self {
        self.input().filter(|_| field!(self.type_) == T_LockRows).unwrap_or(self)
    }

    pub fn as_foreign_scan(self) -> Option<ForeignScan<'mcx>> {
        self.node().cast::<ForeignScan>()
    }
}

impl<'mcx> PlannedStmt<'mcx> {
    pub fn subplan(self, id: i32) -> Option<Plan<'mcx>> {
        self.subplans().at(id as usize - 1)
    }

    /// For a plan whose top does all the work. The executor would run a WITH query that writes,
    /// though nothing refers to it.
    pub fn drop_subplans(self) {
        // SAFETY: a plan may have none, and no node that is left names one by its ID.
        unsafe { (*self.as_ptr()).subplans = Default::default() }
    }

    /// Has a cached plan lock this table before each use, and be made again if that has changed.
    pub fn lock_and_depend_on(self, table: Oid, is_written: bool) {
        let mode = if is_written { sys::RowExclusiveLock } else { sys::AccessShareLock };
        // SAFETY: the entry comes last, where no node names it, and asks for no permission.
        unsafe {
            let entry = allocate(sys::RangeTblEntry {
                type_: T_RangeTblEntry,
                relid: table,
                relkind: call!(get_rel_relkind(table)),
                rellockmode: mode as i32,
                eref: call!(makeAlias(call!(get_rel_name(table)), List::<Node>::NIL)),
                ..Default::default()
            });
            (*self.as_ptr()).rtable = call!(lappend(field!(self.rtable), entry));
        }
        self.depend_on(table);
    }

    /// Has it check just the permissions that `original` would, and be dropped whenever that would.
    /// A table that it changes keeps its own record too, from which the executor learns the columns.
    pub fn stand_in_for(self, original: Self) {
        // SAFETY: range tables hold entries. Those that are added come last, where no node names
        // them. Their records of permissions come first, and so keep their positions.
        unsafe {
            let (own, theirs) = (self.as_ptr(), original.read());
            let rtable = List::<RangeTblEntry>::from_c((*own).rtable);
            cfg_select! {
                feature = "pg15" => {
                    rtable.iter().for_each(|entry| (*entry.as_ptr()).requiredPerms = 0);
                    let is_checked = |entry: &RangeTblEntry| field!(entry.requiredPerms) != 0;
                }
                _ => {
                    type Records<'mcx> = List<crate::pg::Ref<'mcx, sys::RTEPermissionInfo>>;
                    let mut records: Records = Records::from_c(theirs.permInfos).iter().collect();
                    let is_checked = |entry: &RangeTblEntry| field!(entry.perminfoindex) != 0;
                    for entry in rtable.iter().filter(is_checked).map(|it| it.as_ptr()) {
                        let position = std::mem::take(&mut (*entry).perminfoindex) as usize - 1;
                        let record = Records::from_c((*own).permInfos).at(position);
                        if field!(record.requiredPerms) != sys::AclMode::from(sys::ACL_SELECT) {
                            records = records.with(record);
                            (*entry).perminfoindex = records.len() as u32;
                        }
                    }
                    (*own).permInfos = records.as_ptr();
                }
            }
            let checked = List::<RangeTblEntry>::from_c(theirs.rtable).iter().filter(is_checked);
            (*own).rtable = rtable.iter().chain(checked).collect::<List<_>>().as_ptr();
            (*own).relationOids = call!(list_concat((*own).relationOids, theirs.relationOids));
            (*own).invalItems = call!(list_concat((*own).invalItems, theirs.invalItems));
            (*own).dependsOnRole |= theirs.dependsOnRole;
            (*own).transientPlan |= theirs.transientPlan;
            (*own).queryId = theirs.queryId;
        }
    }
}
