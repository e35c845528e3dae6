//! Offers the planner lookup joins, with their costs.

use std::rc::Rc;

use super::{create::Lookup, inner::Inner, key::gives};
use crate::{
    deparse::{JoinKind, may_fail},
    options::settings::LOOKUP_JOINS,
    pg::{
        List,
        node::{JoinType, Node, PlaceHolderVar, Var},
        planner::{Costs, CustomPath, Estimate, Join, Path, PathKey, Rel, Root},
        routine::CustomMethods,
    },
    plan::{candidate::Candidate, guess, join, planner_hook, work::INDEXED_ROW},
    planned::{LOOKUP_BATCH_GROWTH, LOOKUP_BATCH_ROWS, LOOKUP_FIRST_BATCH_ROWS},
};

const FULL_BATCH: f64 = LOOKUP_BATCH_ROWS as f64;
/// A first batch is this much larger than a LIMIT should need, since a second costs a round trip.
const FIRST_BATCH_MARGIN: f64 = 1.25;
/// In units of `cpu_tuple_cost`. Such a row is copied into the join's own, which a Hash Join is spared.
const UNKEYED_ROW: f64 = 3.0;

/// What all the lookup paths of one join have in common.
struct Offer<'mcx> {
    root: Root<'mcx>,
    join: Join<'mcx>,
    kind: JoinKind,
    inner: Inner<'mcx>,
    on: Vec<Node<'mcx>>,
    after: Vec<Node<'mcx>>,
    methods: &'static CustomMethods,
}

pub fn add_paths<'mcx>(root: Root<'mcx>, join: Join<'mcx>, methods: &'static CustomMethods) {
    let kind = match join::kind_of(&join) {
        // A semi join can run as an inner one, with its right side made unique and put on the outside.
        None if join.kind == JoinType::JOIN_UNIQUE_OUTER => JoinKind::Inner,
        None | Some(JoinKind::Full) => return,
        Some(kind) => kind,
    };
    let may_be_ours = |rel: &Rel| rel.is_ours() || rel.subroot().is_some();
    if !LOOKUP_JOINS.get() || !may_be_ours(&join.inner) && !root.has_members(join.inner) {
        return;
    }
    let leaves = root.leaves_of(join.inner);
    if !leaves.iter().any(may_be_ours) || !is_possible(root, &join, kind) {
        return;
    }
    let (on, after) = join.clauses(matches!(kind, JoinKind::Left | JoinKind::Anti));
    let Some(inner) = Inner::new(root, &join, kind, &on, &leaves) else { return };
    let is_made_unique = join.kind == JoinType::JOIN_UNIQUE_OUTER;
    let outer =
        if is_made_unique { join.unique_outer_path(root) } else { join.outer.cheapest_path() };
    let Some(outer) = outer.filter(|path| !path.is_parameterized()) else { return };
    let offer = Offer { root, join, kind, inner, on, after, methods };
    offer.add_unordered(outer);
    // If all rows are wanted, sorting them afterwards costs no more.
    if !is_made_unique && join.rel.consider_startup() && !has_row_identity(&join) {
        sorted_paths(root, join.outer, outer).into_iter().for_each(|it| offer.add_ordered(it));
    }
}

fn is_possible(root: Root, join: &Join, kind: JoinKind) -> bool {
    let is_column = |node: Node| {
        node.is::<PlaceHolderVar>()
            || node.is_row_identity()
            || node.cast::<Var>().is_some_and(|var| var.varno() > 0)
    };
    let is_plain =
        |rel: Rel| rel.target().exprs().iter().all(is_column) && rel.lateral_relids().is_empty();
    let is_given = |column: Node| gives(join.outer, column) || gives(join.inner, column);
    Candidate::of(join.rel).is_none()
        && [join.rel, join.outer, join.inner].into_iter().all(is_plain)
        && join.clauses(false).0.iter().flat_map(|clause| clause.columns()).all(is_given)
        // A placeholder that an outer join computes has columns that are marked as nullable by it,
        // and those of our row may not be.
        && (kind == JoinKind::Inner || join.rel.target().exprs().iter().all(is_given))
        && !planner_hook::writes_alongside(root)
        // A condition with no column puts a node above ours, which would look for the row identity by name.
        && !(has_row_identity(join) && join.extra.restrictions().iter().any(|it| it.pseudoconstant()))
}

/// Whether it includes the target of an UPDATE or DELETE, and that has partitions or children.
fn has_row_identity(join: &Join) -> bool {
    join.rel.target().exprs().iter().any(Node::is_row_identity)
}

/// The ways to get the rows of `outer` in the order that the query wants, or in the start of it.
fn sorted_paths<'mcx>(root: Root<'mcx>, outer: Rel<'mcx>, cheapest: Path<'mcx>) -> Vec<Path<'mcx>> {
    let wanted = root.query_pathkeys();
    let Some(first) = wanted.get(0) else { return Vec::new() };
    // Rows in the order of a GROUP BY are all needed if the groups are then sorted another way.
    if root.sort_pathkeys().get(0).is_some_and(|key| key != first) {
        return Vec::new();
    }
    let is_useful = |path: &Path| !path.is_parameterized() && path.pathkeys().get(0) == Some(first);
    let mut paths: Vec<_> = outer.paths().iter().filter(is_useful).collect();
    // A key is then computed for rows that the join would have removed, so it must not fail.
    let is_at_hand = |key: &PathKey<'mcx>| {
        root.can_sort_early(outer, *key)
            && !key.class().members_within(outer).iter().any(|member| may_fail(member.expr()))
    };
    let keys: List<_> = wanted.iter().take_while(is_at_hand).collect();
    if !keys.is_empty() {
        paths.extend(Some(root.sorted(outer, cheapest, keys)).filter(|path| *path != cheapest));
    }
    paths
}

impl<'mcx> Offer<'mcx> {
    fn add_unordered(&self, outer: Path<'mcx>) {
        let (scans, batches, mut total) = self.in_full_batches(outer);
        // It would only add keys to a full fetch, whatever the planner makes of its own joins' work.
        if self.inner.fetches_all(outer.rows() / batches) && !self.is_favoured(outer) {
            total = total.max(guess::more_than_known_joins(self.join.rel));
        }
        let startup = outer.startup_cost() + (total - outer.startup_cost()) / batches;
        let estimate = Estimate { rows: self.join.rel.rows(), startup, total };
        self.add(outer, scans, estimate, List::NIL, None);
    }

    /// Its first row comes once a small first batch has been matched and put back in order.
    fn add_ordered(&self, outer: Path<'mcx>) {
        let (root, rows) = (self.root, self.join.rel.rows());
        let pathkeys = self.join.pathkeys_from(root, outer);
        let for_limit = root.row_limit().map(|limit| {
            (limit * outer.rows() / rows * FIRST_BATCH_MARGIN).ceil().clamp(1.0, FULL_BATCH)
        });
        let first = for_limit.unwrap_or(LOOKUP_FIRST_BATCH_ROWS as f64).min(outer.rows());
        let (scans, share) = (self.inner.scans(root, first), first / outer.rows());
        let first_batch = self.batch_cost(&scans, first);
        let sorting = sort_cost(rows, rows * (FULL_BATCH / outer.rows()).min(1.0));
        let startup = outer.startup_cost()
            + (outer.total_cost() - outer.startup_cost() + sorting) * share
            + first_batch
            + self.unkeyed_cost(share < 1.0);
        let small_batches = (outer.rows().min(FULL_BATCH) / first).log(LOOKUP_BATCH_GROWTH as f64);
        let total = self.in_full_batches(outer).2 + sorting + first_batch * small_batches.ceil();
        let estimate = Estimate { rows, startup, total: total.max(startup) };
        self.add(outer, scans, estimate, pathkeys, for_limit.map(|rows| rows as usize));
    }

    /// The scans for one batch, the number of batches, and the cost of the whole join.
    fn in_full_batches(&self, outer: Path<'mcx>) -> (Vec<Path<'mcx>>, f64, f64) {
        let batches = (outer.rows() / FULL_BATCH).ceil().max(1.0);
        let scans = self.inner.scans(self.root, outer.rows() / batches);
        let mut total = outer.total_cost()
            + self.batch_cost(&scans, outer.rows() / batches) * batches
            + self.join.rel.rows() * Costs::get().tuple;
        if self.is_favoured(outer) {
            let fetching = guess::less_than_full_fetch(&self.inner.candidates());
            total = total.min(outer.total_cost() + fetching);
        }
        (scans, batches, total + self.unkeyed_cost(batches > 1.0))
    }

    fn is_favoured(&self, outer: Path<'mcx>) -> bool {
        let leaves = self.root.leaves_of(self.join.outer);
        let outer_leaves: Vec<_> = leaves.into_iter().filter_map(Candidate::of).collect();
        guess::favours_lookup(outer.rows(), &outer_leaves, &self.inner.candidates())
    }

    /// Shards work at once, but all their rows pass through here.
    fn batch_cost(&self, scans: &[Path], rows: f64) -> f64 {
        let operator = Costs::get().operator;
        let sending = rows * (INDEXED_ROW + operator) * self.inner.keys.len() as f64;
        sending + scans.iter().map(|scan| scan.total_cost() + scan.rows() * operator).sum::<f64>()
    }

    /// Those leaves are read once. If several batches need their rows, these are sorted by hash.
    fn unkeyed_cost(&self, are_kept: bool) -> f64 {
        let paths = &self.inner.unkeyed;
        let rows = paths.iter().map(|path| path.rows()).sum::<f64>();
        paths.iter().map(|path| path.total_cost()).sum::<f64>()
            + rows * UNKEYED_ROW * Costs::get().tuple
            + if are_kept { sort_cost(rows, rows) } else { 0.0 }
    }

    fn add(
        &self,
        outer: Path<'mcx>,
        scans: Vec<Path<'mcx>>,
        estimate: Estimate,
        pathkeys: List<PathKey<'mcx>>,
        first_batch_rows: Option<usize>,
    ) {
        let (join, outer_columns) = (&self.join, outer.target().exprs());
        let lookup = Rc::new(Lookup {
            kind: self.kind,
            keys: self.inner.keys.clone(),
            routes: self.inner.routes.clone(),
            columns: outer_columns.iter().chain(join.inner.target().exprs()).collect(),
            outer_columns: outer_columns.len(),
            outputs: join.rel.target().exprs(),
            on: self.on.clone(),
            after: self.after.clone(),
            keeps_order: !pathkeys.is_empty(),
            first_batch_rows,
        });
        let children = [outer].into_iter().chain(scans).chain(self.inner.unkeyed.clone()).collect();
        let path = CustomPath::build(join, estimate, pathkeys, children, lookup, self.methods);
        // Our plan has stand-ins for the row identity. An Append takes its child's columns by position,
        // so the nodes above find the real ones in it. It is left out of the finished plan.
        join.rel.add_path(if has_row_identity(join) {
            path.under_append(self.root, join.rel)
        } else {
            path
        });
    }
}

/// Of sorting `rows` by an integer, `at_once` of them at a time.
fn sort_cost(rows: f64, at_once: f64) -> f64 {
    rows * at_once.max(2.0).log2() * Costs::get().operator
}
