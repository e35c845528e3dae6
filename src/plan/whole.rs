//! A query, or a subquery, that is sent just as it was written.

use std::rc::Rc;

use super::{
    candidate::{self, Candidate},
    planner_hook, sendable, split, volatile, writable_with,
};
use crate::{
    deparse::{
        Destination, Lowered, Lowerer, Remainder, RemoteSql, Table, Value, citus, require,
        require_columns,
    },
    options::{ASYNC_CAPABLE, settings::WHOLE_QUERIES},
    pg::{
        List,
        node::{CmdType, Const, Node, Query, TargetEntry},
        planner::{Estimate, ForeignScan, Plan, Rel, Root},
    },
    planned::{self, Fetched, RemoteCode, ScanPlan},
    query,
};

pub struct Whole<'mcx> {
    destination: Rc<Destination>,
    query: query::Query,
    columns: Vec<Value>,
    remainders: Vec<Remainder<'mcx>>,
    pub tables: Vec<Rc<Table>>,
    has_inputs: bool,
    writes_in_with: bool,
    is_thinned: bool,
    rows: f64,
}

private_state!(Whole<'_>);

pub fn add_whole_query_path(root: Root, output: Rel) {
    let Some((written, as_source)) = planner_hook::as_written(root)
        .filter(|(query, _)| query.commandType() == CmdType::CMD_SELECT)
    else {
        return;
    };
    if !WHOLE_QUERIES.get() || !root.query().row_marks().is_empty() || split::prefers_scan(root) {
        return;
    }
    let local = output.cheapest_so_far();
    let whole = match lower(root, written, as_source, local) {
        Ok(whole) => whole,
        Err(refusal) => {
            return root
                .base_rels()
                .filter_map(Candidate::of)
                .for_each(|scan| scan.note("query", refusal.clone()));
        }
    };
    output.assign_to_server(whole.destination.server.id, whole.destination.check_as);
    root.depend_on_role();
    // The remote does the same work as any local plan, with its indexes and less on the wire.
    let estimate = Estimate::undercutting(local, local);
    let fallback = whole.has_inputs.then(|| output.cheapest_path_so_far());
    let path = root.foreign_path(output, estimate, Rc::new(whole)).rechecked_by(fallback);
    let path = path.producing(output.final_target()).sorted_by(root.sort_pathkeys()).build();
    output.replace_paths(path);
}

fn lower<'mcx>(
    root: Root<'mcx>,
    written: Query<'mcx>,
    as_source: Option<Rel<'mcx>>,
    local: Estimate,
) -> Lowered<Whole<'mcx>> {
    let mut destination = sendable::destination_of(written)?;
    let writes_in_with = writable_with::takes_writes_along(root)?;
    destination.is_written_alongside = !writes_in_with && planner_hook::writes_alongside(root);
    let destination = Rc::new(destination);
    let mut lowerer = Lowerer::new(&destination, None);
    lowerer.writes_in_with = writes_in_with;
    lowerer.remainders = Some(Vec::new());
    lowerer.runs_once = volatile::suits_query(root);
    let (mut query, mut columns) = lowerer.query(written)?;
    let mut remainders = lowerer.remainders.take().unwrap_or_default();
    let shown: Vec<_> = root.targets().iter().filter(|entry| !entry.resjunk()).collect();
    require(shown.len() == columns.len(), "the planner has simplified it")?;
    require(
        sendable::is_switched_on(&query, lowerer.tables.len()),
        "a part of it is switched off",
    )?;
    // The planner makes NULL of a subquery's unused outputs, so their errors are never raised.
    for (entry, column) in shown.iter().zip(&mut columns) {
        let is_null = entry.expr().cast::<Const>().is_some_and(|output| output.value().is_none());
        if is_null && entry.ressortgroupref() == 0 {
            *column = lowerer.value(entry.expr())?;
            remainders.retain(|remainder| remainder.position + 1 != entry.resno() as usize);
            if written.hasAggs() {
                query.group_by.get_or_insert_default();
            }
        }
    }
    let parts: usize = remainders.iter().map(|remainder| remainder.parts.len()).sum();
    require_columns(written.targets().len() - remainders.len() + parts)?;
    let is_filtered = as_source
        .filter(|_| remainders.is_empty() && candidate::row_bound(&query).is_none())
        .is_some_and(|rel| {
            lowerer.filter(&mut query, &mut columns, rel.relid(), &outer_conditions(root, rel))
        });
    let (tables, has_inputs) = (lowerer.tables, lowerer.has_inputs);
    require(!(has_inputs && writes_in_with), "some of its rows are local")?;
    // The fallback's rows must do for the remote's.
    require(!has_inputs || remainders.is_empty(), "it has inputs, and an output stays local")?;
    let parts = remainders.iter().flat_map(|remainder| &remainder.parts).map(|(_, value)| value);
    query.outputs = columns.iter().chain(parts).map(|value| value.expr.clone()).collect();
    citus::require_runnable(&query, &tables)?;
    // A join can return many times the rows of its tables, and is then better done here.
    let sizes = tables.iter().map(|table| table.remote.as_ref()?.rows);
    let stored = sizes.sum::<Option<f64>>().unwrap_or(f64::INFINITY);
    require(
        is_filtered || writes_in_with || local.rows <= 4.0 * stored + 10_000.0,
        "it returns far more rows than its tables hold",
    )?;
    let is_thinned =
        written.levels().iter().any(|(it, _)| it.rtable().iter().any(|it| it.is_thinned()));
    Ok(Whole {
        destination,
        query,
        columns,
        remainders,
        tables,
        has_inputs,
        writes_in_with,
        is_thinned,
        rows: local.rows,
    })
}

/// What the outer query asks of a subquery's rows. It checks them again, whether they are sent or not.
fn outer_conditions<'mcx>(root: Root<'mcx>, rel: Rel<'mcx>) -> Vec<Node<'mcx>> {
    let is_open =
        root.parent().is_some_and(|outer| !outer.rt_fetch(rel.relid()).security_barrier());
    let restrictions = rel.restrictions().iter();
    restrictions
        .filter(|each| is_open && !each.pseudoconstant() && each.is_securely_promotable(rel))
        .map(|each| each.clause())
        .collect()
}

impl<'mcx> Whole<'mcx> {
    /// The query's own expressions may hold subplans and window functions, which mean nothing
    /// without their nodes. The plan shows plain columns in their place.
    pub fn create_plan(
        &self,
        root: Root<'mcx>,
        targets: List<TargetEntry<'mcx>>,
        fallback: Option<Plan<'mcx>>,
    ) -> ForeignScan<'mcx> {
        if fallback.is_none() {
            root.discard_subqueries();
        }
        let shown = root.targets().iter().filter(|entry| !entry.resjunk());
        let (mut row, mut outputs): (Vec<_>, Vec<_>) = (Vec::new(), Vec::new());
        for (position, (entry, value)) in shown.zip(&self.columns).enumerate() {
            let remainder = self.remainders.iter().find(|each| each.position == position);
            outputs.push((row.len(), remainder));
            match remainder {
                None => row.push((entry, value.clone())),
                Some(remainder) => row.extend(
                    remainder
                        .parts
                        .iter()
                        .map(|(part, value)| (entry.with_expr(*part), value.clone())),
                ),
            }
        }
        let (shown, values): (Vec<_>, Vec<_>) = row.into_iter().unzip();
        let placeholders = root.placeholder_columns(&shown);
        let mut next = outputs.into_iter().map(|(first, remainder)| match remainder {
            None => placeholders[first],
            Some(remainder) => remainder.computed_from(&placeholders[first..]),
        });
        let target =
            |(entry, planned): (TargetEntry<'mcx>, TargetEntry<'mcx>)| match planned.resjunk() {
                true => entry.with_expr(entry.expr().to_null()),
                false => entry.with_expr(next.next().expect("each shown entry has a column")),
            };
        let targets = targets.iter().zip(root.targets()).map(target).collect();
        let fetched = |(index, (column, entry)): (usize, (&Node, &TargetEntry))| {
            let name = entry.name().unwrap_or_default();
            Fetched::of_expr(index, *column, format!("column \"{name}\" of a remote query"))
        };
        let columns: Vec<_> = placeholders.iter().zip(&shown).enumerate().map(fetched).collect();
        let typed = values.into_iter().zip(columns.iter().map(|column| column.type_id.into()));
        let (memory, destination) = (root.memory(), &*self.destination);
        let (statement, inputs) = if self.writes_in_with {
            writable_with::note_sent(root);
            // In text, since it cannot be repeated if a column's binary form turns out to be unknown.
            let outputs = typed.map(|(value, _)| value.expr).collect();
            let query = query::Query { outputs, ..self.query.clone() };
            RemoteSql::new(memory, destination, |printer| printer.query(&query), false)
        } else {
            RemoteSql::fetching(memory, destination, self.query.clone(), typed.collect())
        };
        let (queries, exprs): (Vec<_>, Vec<_>) =
            inputs.into_iter().partition(|it| it.is::<Query>());
        let queries = queries.into_iter().filter_map(Node::cast::<Query>);
        let names: Vec<_> = self
            .tables
            .iter()
            .map(|table| crate::pg::catalog::quote(&table.foreign.name))
            .collect();
        let plan = ScanPlan {
            kept_local: self.remainders.iter().map(|it| format!("output: {}", it.why.0)).collect(),
            fetch_size: candidate::fetch_size(&self.tables),
            row_bound: candidate::row_bound(&self.query),
            remote_code: RemoteCode::of_all(&self.tables),
            runs_beside_writes: planner_hook::may_write(root),
            calls_readers: planner_hook::calls_readers(root),
            calls_stable: planner_hook::calls_stable(root),
            may_run_concurrently: self.is_async_capable(),
            relations: Some(format!("Query on ({})", names.join(", "))),
            inputs: queries.map(|query| planner_hook::plan_input(root, query)).collect(),
            expected_rows: candidate::expected_rows(
                &self.query,
                &self.tables,
                Some(self.rows),
                self.has_inputs,
                self.is_thinned,
            )
            .filter(|_| self.rows > 1.0),
            writes_in_with: self.writes_in_with,
            awaited_partitions: candidate::awaited_partitions(&statement, &self.tables),
            ..ScanPlan::new(&self.destination, statement, columns)
        };
        let plan = if self.writes_in_with { plan.writing(&self.tables, false) } else { plan };
        ForeignScan::new(root, targets, planned::encode(root.memory(), &plan), &exprs)
            .with_scan_row(&placeholders)
            .falling_back_on(fallback)
    }

    pub fn is_async_capable(&self) -> bool {
        self.tables.iter().any(|table| table.foreign.options.flag(ASYNC_CAPABLE))
    }
}
