//! One foreign table: its size, which of its conditions are sent, and its paths.

use std::{cell::RefCell, rc::Rc};

use super::{
    candidate::{Candidate, Choice, Shape, query_for},
    cost, merge_target, order, parameterized, planner_hook, revalidate, rivals, sample, statistics,
    system_columns, volatile,
    work::{INDEX_PROBE, INDEXED_ROW, Work},
};
use crate::{
    catalog::TableUse,
    deparse::{self, Destination, Lowered, Lowerer, RemoteRel, Table, require},
    options::ForeignTable,
    pg::{
        self, List, Result,
        node::*,
        planner::{Costs, Rel, RestrictInfo, Root, clamp_rows},
    },
    query::{Expr, Lock},
};

pub fn size_scan(root: Root, rel: Rel) -> Result<()> {
    if merge_target::is_sent(root, rel)? {
        rel.mark_as_empty();
        return Ok(());
    }
    let foreign = ForeignTable::get(root.rt_fetch(rel.relid()).relid());
    let remote = usage(root, rel).look_up(|| foreign_tables(root));
    if planner_hook::is_unwatched(root) {
        revalidate::run_once(root);
    }
    let mut destination =
        Destination::new(foreign.server.clone(), rel.check_as()).with_table(remote.as_deref());
    destination.is_written_alongside =
        planner_hook::writes_alongside(root) || rivals::is_read_back(root, &foreign);
    let is_target = root.is_result_relation(rel.relid());
    let table = Rc::new(Table { foreign, remote, alias: format!("r{}", rel.relid()), is_target });
    let needed: Vec<_> = rel.target().exprs().iter().collect();
    let mut relation = RemoteRel::scan(
        destination.into(),
        root,
        rel.own_and_parent_relids(),
        rel.relid(),
        table.clone(),
        needed,
    );
    relation.locks.extend(row_lock(root, rel, &table));
    let sample = root.rt_fetch(rel.relid()).sample();
    sample.map_or(Ok(()), |clause| sample::send(&mut relation, &table, clause))?;

    let (mut sent, mut local, mut kept_local) = (Vec::new(), Vec::new(), Vec::new());
    let may_be_volatile = may_send_volatile(root, rel, &relation);
    // Those with no column count too: the planner gates a scan with them, but not a join or a
    // grouping that takes its place.
    for restriction in rel.restrictions() {
        let lowered = require_unguarded(restriction.clause(), &local, rel.relid()).and_then(|()| {
            relation.restrict(|lowerer| {
                lowerer.runs_once = may_be_volatile;
                lower_restriction(lowerer, rel, restriction)
            })
        });
        match lowered {
            Ok(()) => sent.push(restriction),
            Err(refusal) => {
                local.push(restriction.clause());
                kept_local.push(format!("filter: {}", refusal.0));
            }
        }
    }
    let used = relation.needed.iter().chain(&local).flat_map(|node| node.attnums(rel.relid()));
    let attnums = table.fetched(used);
    system_columns::check_scan(root, rel, &table, &attnums)?;

    // The estimates consult the statistics hook, which looks for the table here.
    rel.set_private(table.clone());
    statistics::set_size(root, rel, &table);
    sample.inspect(|clause| sample::scale(rel, *clause));
    let sent_list: List<RestrictInfo> = sent.iter().copied().collect();
    let (work, rows) = if table.uses_remote_estimate() {
        let (work, rows) =
            cost::ask_remote(&relation.destination, &query_for(&relation, &table, &attnums))?;
        rel.set_rows(clamp_rows(rows * root.selectivity(local.iter().copied().collect())));
        rel.set_tuples(rel.tuples().max(rows));
        (work, rows)
    } else {
        let rows = if local.is_empty() {
            rel.rows()
        } else {
            clamp_rows(rel.tuples() * root.selectivity(sent_list.nodes()))
        };
        (scan_work(root, rel, &relation, sent_list), rows)
    };
    rel.set_private(Rc::new(Candidate {
        description: describe(root, rel, &table),
        kept_local: RefCell::new(kept_local),
        shape: Shape::Scan { attnums, sent },
        tables: vec![table],
        required: vec![rel],
        rel,
        relation,
        local,
        rows,
        work,
    }));
    Ok(())
}

/// A condition that stays local might have kept rows from a volatile one, so all must be sent.
fn may_send_volatile<'mcx>(root: Root<'mcx>, rel: Rel<'mcx>, relation: &RemoteRel<'mcx>) -> bool {
    let conditions = rel.restrictions();
    if relation.destination.server.functions.is_empty()
        || !conditions.iter().any(|it| it.clause().is_volatile())
    {
        return false;
    }
    let mut lowerer = relation.lowerer();
    lowerer.runs_once = volatile::suits_scan(root, rel);
    conditions.iter().all(|each| lower_restriction(&mut lowerer, rel, each).is_ok())
}

fn usage(root: Root, rel: Rel) -> TableUse {
    let may_be_pruned = rel.is_member() && has_late_condition(rel);
    TableUse::new(root.rt_fetch(rel.relid()).relid(), rel.check_as(), may_be_pruned)
}

/// Whether a condition on it has a value that is known only as the statement runs.
pub(super) fn has_late_condition(rel: Rel) -> bool {
    rel.restrictions().iter().any(|each| each.clause().has_param() || each.clause().is_mutable())
}

/// Every table of ours in the query that has survived pruning so far.
fn foreign_tables(root: Root) -> Vec<TableUse> {
    let ours =
        root.base_rels().filter(|rel| rel.is_ours() && root.rt_fetch(rel.relid()).is_foreign());
    ours.map(|rel| usage(root, rel)).collect()
}

pub(super) fn lower_restriction<'mcx>(
    lowerer: &mut Lowerer<'mcx>,
    rel: Rel<'mcx>,
    restriction: RestrictInfo<'mcx>,
) -> Lowered<Expr> {
    // The remote might try it first, and its error could show a row that a policy hides.
    require(restriction.is_securely_promotable(rel), "it must wait for a security condition")?;
    lowerer.expr(restriction.clause())
}

/// A local condition on the same column may be there to keep bad values from it.
fn require_unguarded(clause: Node, local: &[Node], index: u32) -> Lowered<()> {
    let shares_column =
        |guard: &Node| guard.attnums(index).iter().any(|n| clause.attnums(index).contains(n));
    require(
        local.is_empty() || !deparse::may_fail(clause) || !local.iter().any(shares_column),
        "it may fail, and must wait for a local condition",
    )
}

fn row_lock(root: Root, rel: Rel, table: &Table) -> Option<Lock> {
    // Under REPEATABLE READ the UPDATE itself fails if the row has changed since it was read, so
    // only rows that are really changed get locked. Under READ COMMITTED it would miss the row.
    if table.is_target || root.rt_fetch(rel.relid()).is_claimed() {
        let must_lock = table.foreign.server.may_read_committed();
        let strength = LockClauseStrength::LCS_FORUPDATE;
        return deparse::lock(table, strength, LockWaitPolicy::LockWaitBlock).filter(|_| must_lock);
    }
    root.row_mark(rel).and_then(|mark| deparse::lock(table, mark.strength(), mark.waitPolicy()))
}

/// A scan of the whole table, or of an index if a condition can use one.
fn scan_work(root: Root, rel: Rel, relation: &RemoteRel, sent: List<RestrictInfo>) -> Work {
    let (costs, filter) = (Costs::get(), root.cost_of(sent.nodes()));
    let sequential = costs.sequential_page * f64::from(rel.pages())
        + (costs.tuple + filter.per_tuple) * rel.tuples();
    let indexed = sent.iter().filter(|each| uses_index(relation, *each)).map(|restriction| {
        INDEX_PROBE
            + INDEXED_ROW * rel.tuples() * root.selectivity(List::NIL.with(restriction.node()))
    });
    Work { startup: filter.startup, total: filter.startup + indexed.fold(sequential, f64::min) }
}

pub(super) fn uses_index(relation: &RemoteRel, restriction: RestrictInfo) -> bool {
    let operands = match restriction.clause().kind() {
        Kind::OpExpr(call) => call.args(),
        Kind::ScalarArrayOpExpr(call) => call.args(),
        _ => List::NIL,
    };
    operands.iter().any(|operand| relation.scope.is_indexed(operand))
}

fn describe(root: Root, rel: Rel, table: &Table) -> String {
    let name = pg::catalog::quote_qualified(
        &pg::catalog::relation_schema(table.foreign.id),
        &table.foreign.name,
    );
    match root.rt_fetch(rel.relid()).alias() {
        alias if alias == table.foreign.name => name,
        alias => format!("{name} {}", pg::catalog::quote(&alias)),
    }
}

pub fn add_scan_paths(root: Root, rel: Rel) -> Result<()> {
    let candidate = Candidate::of(rel).expect("the table has been sized");
    let estimate = cost::estimate(root, &candidate, candidate.work, candidate.rows, rel.rows());
    rel.add_path(root.foreign_path(rel, estimate, Rc::new(Choice::plain(&candidate))).build());
    order::add_sorted_paths(root, &candidate, None);
    parameterized::add_paths(root, &candidate)
}
