//! Divides a scan's query by page ranges, under `scan_connections`.

use crate::{
    exec::{demand::Demand, remote_node::RemoteNode},
    pg::Result,
    planned::Splittable,
    query::literal,
    session::{
        self, Request,
        split::{self, Helper, Split, Splitter},
    },
};

/// A scan's query for its own connection, and those for its helpers.
pub struct Division {
    pub own: Request,
    pub others: Vec<(Helper, Request)>,
}

/// `None` if the server gives a scan only one connection. An inner error says why this one has no more.
pub fn divide(
    node: &RemoteNode,
    demand: Demand,
    query: &Request,
) -> Result<Option<Result<Division, String>>> {
    let (mapping, has_own_snapshot) = (&node.mapping, node.snapshot.get().is_some());
    let unsplit = |why: &str| Ok(Some(Err(why.into())));
    let plan = match &node.plan.split {
        _ if mapping.server.scan_connections == 1 => return Ok(None),
        None => return unsplit("it is more than a scan of one table"),
        Some(Err(why)) => return unsplit(why),
        _ if demand == Demand::Partial => return unsplit("not all of its rows may be wanted"),
        _ if node.has_executor_param() => return unsplit("it may be run many times"),
        Some(Ok(plan)) => plan,
    };
    if let Some(why) = split::obstacle(mapping, query, has_own_snapshot)? {
        return unsplit(why);
    }
    // There the query would take a new snapshot, and not the one that is shared.
    if session::follows_read_committed(mapping) {
        node.snapshot.get_or_init(Default::default);
    }
    let splitter = Splitter { own: &node.connection()?, mapping, query, table: &plan.table };
    let Split { helpers, oid, pages } = match splitter.split()? {
        Ok(split) => split,
        Err(why) => return unsplit(why),
    };
    let count = helpers.len() as u64 + 1;
    let part = |number: u64| {
        // The table may have grown since it was measured, if only by rows that the snapshot hides.
        let end = (number + 1 < count).then_some(pages * (number + 1) / count);
        let sql = range_sql(plan, oid, pages * number / count, end).into();
        Request { sql, stands_alone: false, ..query.clone() }
    };
    let others = helpers.into_iter().zip((1..).map(part)).collect();
    Ok(Some(Ok(Division { own: part(0), others })))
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
