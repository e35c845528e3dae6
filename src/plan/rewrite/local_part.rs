//! Keeps the local partitions of a table that has foreign ones too in a parallel plan.
//!
//! A worker has no share in the leader's remote transaction, so a foreign scan is never parallel safe. The
//! planner then takes the whole table to be unsafe, and all that is done with its rows. So the query is made
//! a UNION ALL of two pieces, each of which is shown only one kind of partition.

use super::{levels, scatter, simplify, survey::Survey};
use crate::{
    pg::{
        self, catalog,
        node::{Query, RangeTblEntry},
        planner::{self, PlannedStmt, Rel, Root},
    },
    plan::shards::Shards,
};

/// Whether the statement, whose plan is `first`, is costly enough for workers to be thought of.
pub fn is_worth_trying(statement: Query, survey: &Survey, first: PlannedStmt) -> bool {
    planner::parallel_setup_cost().is_some_and(|setup| first.top().total_cost() > setup)
        && levels::only_reads(statement)
        && largest_mixed(statement, survey).is_some()
}

/// Divides the outermost levels that can be, in place. Tells whether there were any.
pub fn divide(statement: Query, survey: &Survey) -> bool {
    divide_level(statement, true, survey)
}

fn divide_level(query: Query, is_top: bool, survey: &Survey) -> bool {
    pg::check_stack_depth();
    let Some((table, _)) = largest_mixed(query, survey) else { return false };
    let whole = || in_two(simplify::level(query, survey).copy(), table, is_top, survey);
    match levels::stands_alone(query).then(whole).flatten() {
        Some(divided) => {
            query.overwrite(divided);
            true
        }
        None => {
            query
                .subqueries()
                .into_iter()
                .filter(|inner| divide_level(*inner, false, survey))
                .count()
                > 0
        }
    }
}

fn in_two<'mcx>(
    query: Query<'mcx>,
    table: RangeTblEntry,
    is_top: bool,
    survey: &Survey,
) -> Option<Query<'mcx>> {
    let is_mixed = |partition| Shards::of(partition).is_mixed();
    let by_partitions = !Shards::parents_under(table.relid()).into_iter().any(is_mixed);
    let (outer, index) = scatter::combination(query, table.tag(), by_partitions, survey)?;
    let union = outer.rt_fetch(index);
    // A union's columns have no statistics. That would mislead a query that goes on to join its many rows.
    if !is_top && union.tag() != RangeTblEntry::GROUPS && union.subquery().limit().is_none() {
        return None;
    }
    let piece = |tag| {
        let piece = union.subquery().copy();
        scatter::divided_table(piece, table.tag())?.set_tag(tag);
        // Merged with the other piece, it would be one table with a foreign member again.
        if tag == RangeTblEntry::ONLY_LOCAL && !piece.takes_no_conditions() {
            piece.put_up_fence();
        }
        Some(piece)
    };
    let pieces = [piece(RangeTblEntry::ONLY_LOCAL)?, piece(RangeTblEntry::ONLY_FOREIGN)?];
    union.set_subquery(Query::union_all(&pieces));
    Some(outer)
}

/// Those that the statement reads from the local partitions of its largest table that has foreign ones too.
pub fn local_rows(statement: Query, survey: &Survey) -> f64 {
    largest_mixed(statement, survey).map_or(0.0, |(_, rows)| rows)
}

/// Of the tables that have both kinds of partition left after pruning, the one with the most local rows.
fn largest_mixed<'mcx>(query: Query<'mcx>, survey: &Survey) -> Option<(RangeTblEntry<'mcx>, f64)> {
    let with_local_rows = |entry: RangeTblEntry<'mcx>| {
        (entry.is_partitioned() && Shards::of(entry.relid()).is_mixed()).then_some(())?;
        let leaves = survey.tables_of(entry).into_iter().filter(|id| !catalog::is_partitioned(*id));
        let (ours, local): (Vec<_>, Vec<_>) = leaves.partition(|id| catalog::is_our_table(*id));
        let rows = local.iter().filter_map(|id| survey.rows_in(entry, *id)).sum::<f64>();
        (!ours.is_empty() && !local.is_empty()).then_some((entry, rows))
    };
    levels::entries(query)
        .filter_map(with_local_rows)
        .max_by(|one, other| one.1.total_cmp(&other.1))
}

/// Called as the planner takes up any table. A partition has the tag of its parent.
pub fn hide_if_of_other_piece(root: Root, rel: Rel) {
    if !rel.is_member() {
        return;
    }
    let entry = root.rt_fetch(rel.relid());
    let other =
        if entry.is_foreign() { RangeTblEntry::ONLY_LOCAL } else { RangeTblEntry::ONLY_FOREIGN };
    if entry.tag() == other && !entry.is_partitioned() {
        rel.mark_as_empty();
    }
}
