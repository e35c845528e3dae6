//! Prunes a table's partitions as the planner would for a custom plan, but with nothing else planned.

use pgrx::pg_sys as sys;

use super::{
    Bitmapset, List, Oid, Ref,
    executor::QueryDesc,
    guard::guard,
    handle::FromC,
    memory::Memory,
    node::{self, Node},
    relation::Relation,
};

/// That of `utils/partcache.h`, which the bindings leave opaque.
#[repr(C)]
#[derive(Clone, Copy)]
struct PartitionKeyData {
    #[cfg(feature = "pg15")]
    strategy: std::ffi::c_char,
    #[cfg(not(feature = "pg15"))]
    strategy: sys::PartitionStrategy::Type,
    partnatts: i16,
    partattrs: *mut i16,
    partexprs: *mut sys::List,
    partopfamily: *mut Oid,
    partopcintype: *mut Oid,
    partsupfunc: *mut sys::FmgrInfo,
    partcollation: *mut Oid,
    parttypid: *mut Oid,
    parttypmod: *mut i32,
    parttyplen: *mut i16,
    parttypbyval: *mut bool,
    parttypalign: *mut std::ffi::c_char,
    parttypcoll: *mut Oid,
}

impl Relation<'_> {
    fn partition_key(self) -> PartitionKeyData {
        unsafe extern "C-unwind" {
            fn RelationGetPartitionKey(table: sys::Relation) -> *const PartitionKeyData;
        }
        // SAFETY: a key is null or lasts for as long as its table is open.
        unsafe { *guard(|| RelationGetPartitionKey(self.as_ptr())).as_ref().expect("it has a key") }
    }

    /// The columns of a partitioned table's own key. `None` if that has an expression.
    pub fn key_columns(self) -> Option<Vec<i16>> {
        let key = self.partition_key();
        // SAFETY: the array has an element for each part of the key.
        let attnums = unsafe { std::slice::from_raw_parts(key.partattrs, key.partnatts as usize) };
        (!attnums.contains(&0)).then(|| attnums.to_vec())
    }

    /// Those right under a partitioned table that may have rows for all of `conditions`, which know it
    /// by the range-table index `index`. `None` if its key has an expression.
    pub fn matching_partitions(self, index: u32, conditions: List<Node>) -> Option<Vec<Oid>> {
        let (key, attnums) = (self.partition_key(), self.key_columns()?);
        // SAFETY: the key's arrays have an element for each of its columns. Pruning reads only the fields
        // that are filled in here, and takes in no invalidation that would free the bounds of an open table.
        Memory::with_current(|memory| unsafe {
            let column = |(at, attnum)| {
                let (type_id, typmod) = (*key.parttypid.add(at), *key.parttypmod.add(at));
                let var =
                    node::var(memory, index, attnum, type_id, typmod, *key.parttypcoll.add(at));
                List::NIL.with(var).as_ptr()
            };
            let mut columns: Vec<_> = attnums.into_iter().enumerate().map(column).collect();
            let mut scheme = sys::PartitionSchemeData {
                strategy: key.strategy as _,
                partnatts: key.partnatts,
                partopfamily: key.partopfamily,
                partopcintype: key.partopcintype,
                partcollation: key.partcollation,
                parttyplen: key.parttyplen,
                parttypbyval: key.parttypbyval,
                partsupfunc: key.partsupfunc,
            };
            let partitions = *call!(RelationGetPartitionDesc(self, true));
            let mut rel = sys::RelOptInfo {
                type_: sys::NodeTag::T_RelOptInfo,
                relid: index,
                part_scheme: &raw mut scheme,
                nparts: partitions.nparts,
                boundinfo: partitions.boundinfo,
                partexprs: columns.as_mut_ptr(),
                baserestrictinfo: conditions.as_ptr(),
                ..Default::default()
            };
            let matching = Bitmapset::from_c(call!(prune_append_rel_partitions(&raw mut rel)));
            Some(matching.iter().map(|at| *partitions.oids.add(at as usize)).collect())
        })
    }
}

impl QueryDesc<'_> {
    pub fn has_parameters(self) -> bool {
        !field!(self.params).is_null()
    }

    /// Whether the planner would take the values of its parameters for constants, if the plan cache
    /// were free to choose a custom plan.
    pub fn may_have_custom_plan(self) -> bool {
        // SAFETY: the list is null or live, and with no hook it has as many values as it says.
        unsafe {
            let list = field!(self.params);
            sys::plan_cache_mode != sys::PlanCacheMode::PLAN_CACHE_MODE_FORCE_GENERIC_PLAN as i32
                && !list.is_null()
                && ((*list).paramFetch.is_some()
                    || (*list)
                        .params
                        .as_slice((*list).numParams as usize)
                        .iter()
                        .all(|param| u32::from(param.pflags) & sys::PARAM_FLAG_CONST != 0))
        }
    }

    /// A simplified copy of `expr`, with the values of the query's parameters in their places. It must
    /// have only immutable functions.
    pub fn with_parameter_values<'mcx>(self, expr: Node<'mcx>) -> Node<'mcx> {
        let mut global = sys::PlannerGlobal {
            type_: sys::NodeTag::T_PlannerGlobal,
            boundParams: field!(self.params),
            ..Default::default()
        };
        let mut root = sys::PlannerInfo {
            type_: sys::NodeTag::T_PlannerInfo,
            glob: &raw mut global,
            ..Default::default()
        };
        // SAFETY: PostgreSQL simplifies a lone expression under such a root too, in `expression_planner_with_deps`.
        unsafe { Ref::from_c(call!(estimate_expression_value(&raw mut root, expr))) }
    }
}
