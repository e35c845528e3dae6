//! Lets a partition be planned in its parent's place, under the parent's permissions.
//!
//! From PostgreSQL 16 on, an entry's record of permissions must name its own table and demand some
//! right. So the partition's demands one that no table grants, until the plan is finished.

use pgrx::pg_sys as sys;

use super::*;
use crate::pg::{List, Oid, Ref, catalog, handle::FromC, memory::allocate, planner::PlannedStmt};

#[cfg(not(feature = "pg15"))]
type Permissions<'mcx> = List<Ref<'mcx, sys::RTEPermissionInfo>>;

#[cfg(not(feature = "pg15"))]
const OF_SUBSTITUTE: sys::AclMode = sys::ACL_CONNECT as _;

impl Query<'_> {
    /// The partition must have its parent's columns, in the same places. Unless this level
    /// [is permitted](Self::is_permitted), the planner's own error may call the parent a view.
    pub fn substitute_partition(self, index: u32, partition: Oid) {
        let entry = self.rt_fetch(index);
        // SAFETY: the parent stays as an entry that nothing names, as a view does once it is expanded.
        unsafe {
            let parent = sys::RangeTblEntry {
                relkind: sys::RELKIND_VIEW as _,
                inh: false,
                inFromCl: false,
                tablesample: Default::default(),
                securityQuals: Default::default(),
                ..entry.read()
            };
            self.add_entry(Ref::from_c(allocate(parent)));
        }
        self.redirect(index, partition);
    }

    /// Makes the entry at `index` name one of its partitions. It is used as the same role, and some other
    /// entry of the plan must check the permissions.
    pub fn redirect(self, index: u32, partition: Oid) {
        let entry = self.rt_fetch(index);
        // SAFETY: the new record of permissions is like the old, and is listed before it is named.
        unsafe {
            let names = call!(makeAlias(entry.alias().as_str(), List::<Node>::NIL));
            let raw = entry.as_ptr();
            ((*raw).relid, (*raw).relkind) = (partition, call!(get_rel_relkind(partition)));
            ((*raw).alias, (*raw).inh) = (names, catalog::is_partitioned(partition));
            cfg_select! {
                feature = "pg15" => { (*raw).requiredPerms = 0 }
                _ => {
                    let all = Permissions::from_c(field!(self.rteperminfos));
                    let old = all.at((*raw).perminfoindex as usize - 1).read();
                    let new = sys::RTEPermissionInfo { relid: partition, requiredPerms: OF_SUBSTITUTE, ..old };
                    let all = all.with(FromC::from_c(allocate(new)));
                    ((*self.as_ptr()).rteperminfos, (*raw).perminfoindex) = (all.as_ptr(), all.len() as u32);
                }
            }
        }
    }

    /// Whether the user has the privileges that this level needs on its own tables and views, or it
    /// has been [marked](Self::mark_as_permitted).
    pub fn is_permitted(self) -> bool {
        self.check_permissions(false)
    }

    /// Raises the executor's error unless it [is permitted](Self::is_permitted).
    pub fn require_permitted(self) {
        self.check_permissions(true);
    }

    fn check_permissions(self, raises: bool) -> bool {
        let is_granted = |entry: RangeTblEntry| {
            // SAFETY: each entry is checked as a range table of its own, with its own record.
            unsafe {
                cfg_select! {
                    feature = "pg15" => { call!(ExecCheckRTPerms(List::NIL.with(entry), raises)) }
                    _ => {{
                        let Some(position) = field!(entry.perminfoindex).checked_sub(1) else { return true };
                        let record = Permissions::from_c(field!(self.rteperminfos)).at(position as usize);
                        let alone = sys::RangeTblEntry { perminfoindex: 1, ..entry.read() };
                        let alone = List::NIL.with(RangeTblEntry::from_c(allocate(alone)));
                        field!(record.requiredPerms) == OF_SUBSTITUTE
                            || call!(ExecCheckPermissions(alone, List::NIL.with(record), raises))
                    }}
                }
            }
        };
        field!(self.querySource) == sys::QuerySource::QSRC_PARSER
            || self.rtable().iter().all(is_granted)
    }
}

impl RangeTblEntry<'_> {
    /// Locks another table as this entry's is locked.
    pub fn lock_like_it(self, table: Oid) {
        // SAFETY: any OID may be locked.
        unsafe { call!(LockRelationOid(table, field!(self.rellockmode))) }
    }

    pub fn include_children(self) {
        // SAFETY: a plain field, which the planner has yet to read.
        unsafe { (*self.as_ptr()).inh = true }
    }
}

impl PlannedStmt<'_> {
    /// Has the checks of substituted partitions pass. The plan holds the role that each is used as.
    pub fn permit_substitutes(self) {
        #[cfg(not(feature = "pg15"))]
        // SAFETY: the list holds the plan's own records.
        unsafe {
            const BOOTSTRAP_SUPERUSER: Oid = Oid::from_u32(10);
            let records = Permissions::from_c(field!(self.permInfos)).iter().map(Ref::as_ptr);
            for record in records.filter(|record| (**record).requiredPerms == OF_SUBSTITUTE) {
                (*record).requiredPerms = sys::ACL_SELECT as _;
                (*record).checkAsUser = BOOTSTRAP_SUPERUSER;
            }
        }
    }
}
