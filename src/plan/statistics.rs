//! Estimates from the remote's own statistics, unless a local ANALYZE is fresher.

use std::rc::Rc;

use super::candidate::Candidate;
use crate::{
    catalog::RemoteTable,
    deparse::Table,
    options::settings::REMOTE_STATISTICS,
    pg::{
        self,
        planner::{Rel, Root},
        statistics::{Analysis, Distribution, StatisticsRequest},
    },
};

/// What stock assumes of a table that nobody has counted.
const UNKNOWN_PAGES: u32 = 10;

fn counted(table: &Table) -> Option<&RemoteTable> {
    table.remote.as_deref().filter(|remote| REMOTE_STATISTICS.get() && remote.rows.is_some())
}

/// Whether the remote's figures are newer than those of the last local ANALYZE.
fn is_outdated(table: &Table) -> bool {
    let both = counted(table).and_then(|remote| Some((remote, Analysis::of(table.foreign.id)?)));
    let Some((remote, local)) = both else { return false };
    let has_doubled = remote.rows.is_some_and(|rows| rows > 2.0 * local.rows);
    match remote.analyzed.zip(local.time) {
        // ANALYZE counts a view's rows, where the remote's planner only estimates them.
        Some((theirs, ours)) => theirs > ours && (has_doubled || !remote.is_view),
        // Taking a small table for a large one costs less than the reverse.
        None => has_doubled && !remote.is_view,
    }
}

pub fn set_size(root: Root, rel: Rel, table: &Table) {
    let was_analyzed = rel.tuples() >= 0.0 && !is_outdated(table);
    if let (false, Some(remote)) = (was_analyzed, counted(table)) {
        rel.set_pages(remote.pages as u32);
        rel.set_tuples(remote.rows.unwrap_or(0.0));
        for column in &table.foreign.columns {
            if let Some(statistics) =
                table.remote_column(column).and_then(|remote| remote.statistics.as_ref())
            {
                rel.set_column_width(column.local.number, statistics.distribution.width);
            }
        }
    } else if !was_analyzed {
        let row_width = table
            .foreign
            .columns
            .iter()
            .map(|c| pg::types::usual_width(c.local.type_id, c.local.typmod));
        // Only the workers of Citus know a table's size, but one that is spread is seldom small.
        let shards = table.citus().map_or(1, |citus| citus.shard_count.clamp(1, 1000));
        let pages = UNKNOWN_PAGES * shards;
        rel.set_pages(pages);
        rel.set_tuples(
            (f64::from(pages * pg::PAGE_SIZE) / f64::from(24 + row_width.sum::<i32>())).floor(),
        );
    }
    root.estimate_size(rel);
}

fn table_of(rel: Rel) -> Option<Rc<Table>> {
    rel.private::<Table>()
        .or_else(|| Candidate::of(rel).map(|candidate| candidate.tables[0].clone()))
}

/// Answers the planner's request for a column's statistics, if it is for one of our tables.
pub fn provide(root: Root, request: StatisticsRequest) -> bool {
    if request.answer_for_groups() {
        return true;
    }
    let Some(rel) = request.rel(root) else { return false };
    let leaves = rel.leaves();
    let largest = leaves
        .iter()
        .filter_map(|leaf| Some((*leaf, table_of(*leaf)?)))
        .max_by(|a, b| a.0.tuples().total_cmp(&b.0.tuples()));
    let Some((leaf, table)) = largest.filter(|(_, table)| counted(table).is_some()) else {
        return false;
    };
    // A local parent's own statistics cover all its partitions, and so serve until one has doubled.
    let has_doubled =
        || Analysis::rows_of(table.foreign.id).is_some_and(|it| leaf.tuples() > 2.0 * it);
    let prefers_remote = || (leaf == rel || has_doubled()) && is_outdated(&table);
    if request.attnum <= 0 || request.has_local_statistics() && !prefers_remote() {
        return false;
    }
    let column = table.foreign.column_named(&request.column_name());
    let Some((column, statistics)) =
        column.and_then(|c| Some((c, table.remote_column(c)?.statistics.as_ref()?)))
    else {
        return false;
    };
    // A partition's values say little of its siblings', but how often they repeat carries over.
    let of_parent = (leaf != rel).then(|| {
        let Distribution { null_fraction, width, distinct, .. } = statistics.distribution;
        Distribution { null_fraction, width, distinct, ..Distribution::default() }
            .to_row(&column.local)
    });
    let row = of_parent.as_ref().or_else(|| statistics.row(&column.local));
    row.inspect(|row| request.answer(root, rel, row)).is_some()
}
