//! The members of a partitioned table, an inheritance tree or a UNION ALL, and those that are subqueries.

use pgrx::pg_sys as sys;

use super::{Path, PathTarget, Rel, Root};
use crate::pg::{
    List, Ref,
    handle::{FromC, Null},
};

fields! {
    PlannerInfo {
        member_links = append_rel_list: List<Ref<'mcx, sys::AppendRelInfo>>,
        qual_security_level: u32,
        join_rels = join_rel_list: List<Rel<'mcx>>,
    }
}

/// `enable_partition_pruning`.
pub fn may_prune() -> bool {
    // SAFETY: a plain variable.
    unsafe { sys::enable_partition_pruning }
}

/// `None` if no workers may be used.
pub fn parallel_setup_cost() -> Option<f64> {
    // SAFETY: plain variables.
    unsafe { (sys::max_parallel_workers_per_gather > 0).then_some(sys::parallel_setup_cost) }
}

impl<'mcx> Root<'mcx> {
    /// Whether its rows are those of other relations, one after another.
    pub fn has_members(self, rel: Rel) -> bool {
        rel.nparts() > 0 || rel.is_base() && self.rt_fetch(rel.relid()).inh()
    }

    /// The relation itself, or if it has members, those at the bottom that may have rows.
    pub fn leaves_of(self, rel: Rel<'mcx>) -> Vec<Rel<'mcx>> {
        if rel.nparts() > 0 || !self.has_members(rel) {
            return rel.leaves();
        }
        let links = self.member_links().iter().filter(|it| field!(it.parent_relid) == rel.relid());
        let members = links.filter_map(|link| self.base_rel(field!(link.child_relid)));
        // SAFETY: any relation can be tested.
        let live = members.filter(|member| unsafe { !call!(is_dummy_rel(*member)) });
        live.flat_map(|member| self.leaves_of(member)).collect()
    }

    /// The relation of the whole FROM clause, once this level has been planned.
    pub fn scan_join_rel(self) -> Option<Rel<'mcx>> {
        let is_whole = |rel: &Rel| !rel.is_member() && self.base_relids().is_subset(rel.relids());
        self.base_rels().chain(self.join_rels()).find(is_whole)
    }

    /// What the topmost path of this level must produce.
    pub fn select_list(self) -> PathTarget<'mcx> {
        // SAFETY: the entries are this level's own.
        unsafe {
            let target = call!(make_pathtarget_from_tlist(self.targets()));
            Ref::from_c(call!(set_pathtarget_cost_width(self, target)))
        }
    }

    /// A scan of the subquery `rel`, whose rows come from a path of the subquery's own level.
    pub fn subquery_scan(self, rel: Rel<'mcx>, path: Path<'mcx>) -> Path<'mcx> {
        assert!(rel.subroot().is_some() && rel.lateral_relids().is_empty());
        // SAFETY: it is a subquery that has been planned, and needs no other relation's values.
        unsafe {
            Ref::from_c(cfg_select! {
                feature = "pg15" => { call!(create_subqueryscan_path(self, rel, path, Null, Null)) }
                _ => { call!(create_subqueryscan_path(self, rel, path, false, Null, Null)) }
            })
        }
    }
}
