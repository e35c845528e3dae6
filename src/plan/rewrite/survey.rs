//! What the planner has found out about a statement's tables while making its first plan.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    rc::Rc,
};

use super::levels;
use crate::{
    pg::{
        Oid, catalog,
        node::{Query, RangeTblEntry, RteKind},
        partition::Partitioning,
        planner::Root,
        settings::Partitionwise,
    },
    plan::shards::Shards,
};

#[derive(Default)]
pub struct Survey {
    /// The rows that pass the conditions on a table or a partition, by its entry's tag and its OID.
    /// One that was pruned is missing.
    rows: RefCell<BTreeMap<(u32, u32), f64>>,
    /// A partition can be attached at any moment, and would shift the positions of the others.
    partitionings: RefCell<BTreeMap<u32, Rc<Partitioning>>>,
    next_tag: Cell<u32>,
    /// Nobody has turned off joins or aggregates by partition.
    pub is_partitionwise: Cell<bool>,
    /// The planner has had the parameters' values to prune with.
    pub knows_parameters: bool,
}

impl Survey {
    /// Gives each table a tag of its own, which its partitions inherit.
    pub fn of(statement: Query, knows_parameters: bool) -> Self {
        let next_tag = Cell::new(RangeTblEntry::FIRST_FREE_TAG);
        let survey = Self { knows_parameters, next_tag, ..Self::default() };
        tables(statement).for_each(|entry| entry.set_tag(survey.new_tag()));
        survey
    }

    fn new_tag(&self) -> u32 {
        self.next_tag.replace(self.next_tag.get() + 1)
    }

    /// A copy whose tables have tags of their own, and the same findings.
    pub fn copy_of<'mcx>(&self, query: Query<'mcx>) -> Query<'mcx> {
        let copy = query.copy();
        for entry in tables(copy) {
            let (old, new, mut rows) = (entry.tag(), self.new_tag(), self.rows.borrow_mut());
            let found = rows.range((old, 0)..(old + 1, 0)).map(|(key, rows)| ((new, key.1), *rows));
            let found: Vec<_> = found.collect();
            rows.extend(found);
            entry.set_tag(new);
        }
        copy
    }

    /// Whether the planner has found that it needs any of the table.
    pub fn has_seen(&self, entry: RangeTblEntry) -> bool {
        self.rows.borrow().range((entry.tag(), 0)..(entry.tag() + 1, 0)).next().is_some()
    }

    /// The entry's table and its partitions at any depth, but for those that were pruned.
    pub fn tables_of(&self, entry: RangeTblEntry) -> Vec<Oid> {
        let rows = self.rows.borrow();
        rows.range((entry.tag(), 0)..(entry.tag() + 1, 0))
            .map(|((_, id), _)| (*id).into())
            .collect()
    }

    /// Called as each level's planning ends. The planner may have several copies of one table.
    pub fn record(&self, root: Root) {
        self.is_partitionwise.set(Partitionwise::is_on());
        for rel in root.base_rels().filter(|rel| !rel.is_proven_empty()) {
            let entry = root.rt_fetch(rel.relid());
            if entry.kind() == RteKind::Relation {
                let key = (entry.tag(), entry.relid().into());
                *self.rows.borrow_mut().entry(key).or_default() += rel.rows();
            }
        }
    }

    /// `None` if the planner found that it could do without the entry's table, or this partition.
    pub fn rows_in(&self, entry: RangeTblEntry, table: Oid) -> Option<f64> {
        self.rows.borrow().get(&(entry.tag(), table.into())).copied()
    }

    pub fn partitioning(&self, entry: RangeTblEntry) -> Rc<Partitioning> {
        let mut known = self.partitionings.borrow_mut();
        known
            .entry(entry.relid().into())
            .or_insert_with(|| Partitioning::of(entry.relid()).into())
            .clone()
    }

    /// The table with the most rows, among those that are ours or have partitions that are.
    pub fn heaviest<'mcx>(&self, query: Query<'mcx>) -> Option<RangeTblEntry<'mcx>> {
        let is_remote = |entry: &RangeTblEntry| match entry.is_partitioned() {
            true => Shards::of(entry.relid()).some,
            false => entry.is_foreign() && catalog::is_our_table(entry.relid()),
        };
        let rows = |entry: &RangeTblEntry| self.rows_in(*entry, entry.relid()).unwrap_or(0.0);
        let remote = levels::entries(query).filter(is_remote);
        remote.reduce(|best, entry| if rows(&entry) > rows(&best) { entry } else { best })
    }

    /// Whether the planner has pruned a partition of one of the statement's tables.
    pub fn has_pruned(&self, statement: Query) -> bool {
        let is_pruned = |entry: RangeTblEntry| {
            self.partitioning(entry)
                .partitions
                .iter()
                .copied()
                .any(|it| self.rows_in(entry, it).is_none())
        };
        levels::entries(statement).filter(|entry| entry.is_partitioned()).any(is_pruned)
    }
}

fn tables(query: Query) -> impl Iterator<Item = RangeTblEntry> {
    levels::entries(query).filter(|entry| entry.kind() == RteKind::Relation)
}
