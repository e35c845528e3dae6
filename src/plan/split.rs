//! Whether a table's scan may be split by page ranges, under `scan_connections`.

use super::{
    candidate::{Candidate, Choice, Shape},
    scan,
};
use crate::{
    deparse::{Lowered, RemoteSql, Value, require},
    pg::{
        Oid,
        planner::{RestrictInfo, Root},
    },
    planned::Splittable,
    query::{Expr, FromItem, Query, TableRef},
    session::split::{INDEXED, NOT_PLAIN, TOO_SMALL, connections_worth},
};

/// With fewer of the table's rows, the remote is likely to use the index, and is not even asked.
const MIN_SHARE_IF_INDEXED: f64 = 0.1;

/// Whether the query only scans a table whose server splits scans, as it would not if it were sent whole.
pub fn prefers_scan(root: Root) -> bool {
    let (query, scan) = (root.query(), root.scan_join_rel().and_then(Candidate::of));
    let is_sent = |it: &Candidate| matches!(it.shape, Shape::Scan { .. }) && it.local.is_empty();
    scan.is_some_and(|it| it.relation.destination.server.scan_connections > 1 && is_sent(&it))
        && !(query.is_grouped()
            || query.hasWindowFuncs()
            || query.hasSubLinks()
            || query.takes_no_conditions())
        && query.distinct_clause().is_empty()
        && query.sort_clause().is_empty()
        && query.common_tables().iter().all(|table| table.query().target().is_none())
}

/// `query` is that of `choice`, and fetches `outputs`. Its conditions are `sent`.
pub fn of<'mcx>(
    root: Root<'mcx>,
    choice: &Choice<'mcx>,
    sent: &[RestrictInfo<'mcx>],
    query: &Query,
    outputs: &[(Value, Oid)],
) -> Lowered<Splittable> {
    let Candidate { relation, rel, tables, rows, .. } = &*choice.candidate;
    let table = &tables[0];
    let remote =
        table.remote.as_ref().filter(|it| it.is_plain && !it.has_children() && it.citus.is_none());
    require(remote.is_some(), NOT_PLAIN)?;
    let is_small =
        remote.is_some_and(|it| it.rows.is_some() && connections_worth(it.pages as u64) < 2);
    require(!is_small, TOO_SMALL)?;
    require(
        query.order_by.is_empty() && query.limit.is_none() && query.offset.is_none(),
        "the remote sorts or limits its rows",
    )?;
    require(relation.locks.is_empty() && !table.is_target, "its rows are locked or changed")?;
    require(
        choice.key_filter.is_none() && query.conditions.len() == relation.conditions.len(),
        "it looks up the keys of a join",
    )?;
    require(root.rt_fetch(rel.relid()).sample().is_none(), "it takes a sample")?;
    let is_indexed = sent.iter().any(|each| scan::uses_index(relation, *each));
    require(!is_indexed || *rows >= MIN_SHARE_IF_INDEXED * rel.tuples(), INDEXED)?;
    // Such a function can tell one remote transaction from another, as by `now()`.
    require(
        relation.destination.server.functions.is_empty()
            || !sent.iter().any(|it| it.clause().is_mutable()),
        "a condition may call a function that is not immutable",
    )?;

    // A child that is attached meanwhile would show in some parts only.
    let only = TableRef { name: format!("ONLY {}", table.foreign.sql()), ..table.sql() };
    let mut part = Query { from: vec![FromItem::Table(only)], ..query.clone() };
    part.conditions.push(Expr::Keyword("true"));
    let (part, _) =
        RemoteSql::fetching(root.memory(), &relation.destination, part, outputs.to_vec());
    Ok(Splittable { table: table.foreign.sql(), sql: part.sql })
}
