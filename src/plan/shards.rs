//! Which of a table's partitions are foreign tables of ours.

use std::rc::Rc;

use crate::pg::{Oid, cache::Cache, catalog, node::RangeTblEntry};

/// Whether some, and whether all, of the tables that hold a table's rows are ours.
#[derive(Clone, Copy, Default)]
pub struct Shards {
    pub some: bool,
    pub all: bool,
}

impl Shards {
    pub fn is_mixed(self) -> bool {
        self.some && !self.all
    }

    /// The leaves right under `parent`, and the partitioned tables there. Each level is cached
    /// apart, since only its own changes invalidate it.
    fn level(parent: Oid) -> Rc<(Self, Vec<Oid>)> {
        static CACHE: Cache<u32, (Shards, Vec<Oid>)> = Cache::new();
        CACHE.get_or_build(parent.into(), Some(parent), || {
            let (parents, leaves): (Vec<_>, Vec<_>) =
                catalog::children(parent).into_iter().partition(|id| catalog::is_partitioned(*id));
            let ours = leaves.iter().filter(|leaf| catalog::is_our_table(**leaf)).count();
            (Self { some: ours > 0, all: ours == leaves.len() }, parents)
        })
    }

    pub fn of(parent: Oid) -> Self {
        let (leaves, parents) = &*Self::level(parent);
        let each = parents.iter().map(|id| Self::of(*id));
        each.fold(*leaves, |a, b| Self { some: a.some || b.some, all: a.all && b.all })
    }

    pub fn parents_under(parent: Oid) -> Vec<Oid> {
        let (_, parents) = &*Self::level(parent);
        parents
            .iter()
            .flat_map(|id| Self::parents_under(*id))
            .chain(parents.iter().copied())
            .collect()
    }

    pub fn of_target(target: RangeTblEntry) -> Self {
        let is_ours = target.is_foreign() && catalog::is_our_table(target.relid());
        if target.is_partitioned() {
            Self::of(target.relid())
        } else {
            Self { some: is_ours, all: is_ours }
        }
    }
}
