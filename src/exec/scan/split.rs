//! Divides a scan's query by page ranges, under `scan_connections`.

use crate::{
    exec::{
        demand::{Demand, Usage},
        remote_node::RemoteNode,
    },
    pg::Result,
    planned::Splittable,
    query::literal,
    session::{
        Request,
        split::{Helper, Split, Splitter},
    },
};

pub const PARTIAL: &str = "not all of its rows may be wanted";

/// A query for each range, with its helper unless it is for the scan's own connection.
pub type Division = Vec<(Request, Option<Helper>)>;

/// `None` if the server gives a scan only one connection. An inner error says why this one has no more.
pub fn divide(
    node: &RemoteNode,
    usage: Usage,
    query: &Request,
) -> Result<Option<Result<Division, String>>> {
    let unsplit = |why: &str| Ok(Some(Err(why.into())));
    let plan = match &node.plan.split {
        _ if node.mapping.server.scan_connections == 1 => return Ok(None),
        None => return unsplit("it is more than a scan of one table"),
        Some(Err(why)) => return unsplit(why),
        _ if usage.demand == Demand::Partial => return unsplit(PARTIAL),
        _ if usage.is_repeated && node.has_executor_param() => {
            return unsplit("it may be run many times");
        }
        Some(Ok(plan)) => plan,
    };
    let splitter =
        Splitter { own: &node.connection()?, mapping: &node.mapping, query, table: &plan.table };
    let Split { includes_own, helpers, oid, pages } = match splitter.split()? {
        Ok(split) => split,
        Err(why) => return unsplit(why),
    };
    let readers: Vec<_> =
        includes_own.then_some(None).into_iter().chain(helpers.into_iter().map(Some)).collect();
    let count = readers.len() as u64;
    let part = |number: u64| {
        // The table may have grown between its measuring and the snapshot.
        let end = (number + 1 < count).then_some(pages * (number + 1) / count);
        let sql = range_sql(plan, oid, pages * number / count, end).into();
        Request { sql, stands_alone: false, ..query.clone() }
    };
    Ok(Some(Ok((0..).map(part).zip(readers).collect())))
}

fn range_sql(
    Splittable { table, sql }: &Splittable,
    oid: u32,
    start: u64,
    end: Option<u64>,
) -> String {
    let bound = |operator, page| {
        format!(" AND ctid OPERATOR(pg_catalog.{operator}) '({page},0)'::pg_catalog.tid")
    };
    // No lock keeps a schema from being renamed, and a part that found another table must fail.
    format!(
        "{sql} AND CASE WHEN {name}::pg_catalog.regclass OPERATOR(pg_catalog.=) '{oid}'::pg_catalog.regclass \
         THEN 'true' ELSE 'the table was replaced as its scan began' END::boolean{}{}",
        bound(">=", start),
        end.map_or(String::new(), |page| bound("<", page)),
        name = literal(table),
    )
}
