//! Turns the path that the planner has chosen into a Foreign Scan node.

use std::{collections::HashSet, rc::Rc};

use super::{
    candidate::{self, Candidate, Choice, Output, Shape},
    planner_hook, runtime_prune, sample, scan, split,
    whole::Whole,
};
use crate::{
    deparse::RemoteSql,
    pg::{
        List,
        node::{Node, TargetEntry},
        planner::{ForeignPath, ForeignScan, Plan, RestrictInfo, Root},
        relation::system,
    },
    planned::{self, Fetched, RemoteCode, ScanPlan},
    query::{Expr, Query},
};

pub fn is_async_capable(path: ForeignPath) -> bool {
    match path.private::<Choice>() {
        Some(choice) => choice.candidate.may_run_concurrently(),
        None => path.private::<Whole>().is_some_and(|whole| whole.is_async_capable()),
    }
}

/// `clauses` are a table's conditions, with those that a nested loop supplies. `recheck` is the local
/// plan that stands in for a remote join, or for a whole query that has inputs.
pub fn create_plan<'mcx>(
    root: Root<'mcx>,
    path: ForeignPath<'mcx>,
    targets: List<TargetEntry<'mcx>>,
    clauses: List<RestrictInfo<'mcx>>,
    recheck: Option<Plan<'mcx>>,
) -> ForeignScan<'mcx> {
    let Some(choice) = path.private::<Choice>() else {
        return path
            .private::<Whole>()
            .expect("the path is one of ours")
            .create_plan(root, targets, recheck);
    };
    let (candidate, mut query) = (&choice.candidate, choice.query());
    let mut local = candidate.local.clone();
    let outputs = match &candidate.shape {
        Shape::Scan { attnums, sent } => {
            if let Some(item) = sample::lateral_item(root, path, candidate) {
                query.from = vec![item];
            }
            let mut sent = sent.clone();
            let own: HashSet<_> =
                candidate.rel.restrictions().iter().map(|each| each.node()).collect();
            let is_driven = |clause: &RestrictInfo<'mcx>| {
                !clause.pseudoconstant() && !own.contains(&clause.node())
            };
            for clause in clauses.iter().filter(is_driven) {
                match scan::lower_restriction(
                    &mut candidate.relation.lowerer(),
                    candidate.rel,
                    clause,
                ) {
                    Ok(condition) => {
                        query.conditions.push(condition);
                        sent.push(clause);
                    }
                    Err(_) => local.push(clause.clause()),
                }
            }
            let node = table_scan(root, &choice, query, attnums, &local, clauses, targets);
            return node.with_conditions(&local).rechecking(&sent);
        }
        Shape::Join => {
            let values =
                candidate.relation.needed_values().expect("they were lowered with the join");
            let output =
                |(node, value): (&Node<'mcx>, _)| Output { node: *node, value, state: None };
            candidate.relation.needed.iter().zip(values).map(output).collect()
        }
        Shape::Grouped { outputs, .. } => outputs.clone(),
    };
    let row: Vec<_> = outputs.iter().map(|output| output.node).collect();
    let fetched = |(index, output): (usize, &Output)| Fetched {
        state: output.state,
        ..Fetched::of_output(root, index, output.node)
    };
    let columns = outputs.iter().enumerate().map(fetched).collect();
    let values = outputs.into_iter().map(|output| output.value).collect();
    let (mut plan, mut inputs) = scan_plan(root, &choice, query, values, columns);
    plan.relations = Some(candidate.description.clone());
    let conditions = runtime_prune::conditions_for(root, candidate);
    plan.runtime_prunes = conditions.len();
    inputs.extend(conditions);
    let node = ForeignScan::new(root, targets, planned::encode(root.memory(), &plan), &inputs);
    node.with_scan_row(&row).with_conditions(&local).rechecking_with(recheck)
}

fn table_scan<'mcx>(
    root: Root<'mcx>,
    choice: &Choice<'mcx>,
    query: Query,
    attnums: &[i16],
    local: &[Node<'mcx>],
    clauses: List<RestrictInfo<'mcx>>,
    targets: List<TargetEntry<'mcx>>,
) -> ForeignScan<'mcx> {
    let (candidate, index) = (&choice.candidate, choice.candidate.rel.relid());
    let table = &candidate.tables[0];
    let attnums = table.fetched(
        attnums.iter().copied().chain(local.iter().flat_map(|clause| clause.attnums(index))),
    );
    let values = attnums.iter().filter_map(|attnum| table.stored(*attnum).ok()).collect();
    let columns = attnums.iter().map(|attnum| Fetched::of_column(table, *attnum)).collect();
    let (mut plan, inputs) = scan_plan(root, choice, query, values, columns);
    let mut used =
        candidate.relation.needed.iter().chain(local).flat_map(|node| node.attnums(index));
    plan.needs_heap_tuple = used.any(system::is_in_header);
    let mut tested = clauses.iter().flat_map(|each| each.clause().attnums(index));
    plan.uses_remote_header = table.foreign.has_remote_header()
        && (plan.needs_heap_tuple || tested.any(system::is_in_header));
    ForeignScan::new(root, targets, planned::encode(root.memory(), &plan), &inputs).of_table(index)
}

fn scan_plan<'mcx>(
    root: Root<'mcx>,
    choice: &Choice<'mcx>,
    mut query: Query,
    values: Vec<crate::deparse::Value>,
    columns: Vec<Fetched>,
) -> (ScanPlan, Vec<Node<'mcx>>) {
    let candidate: &Rc<Candidate> = &choice.candidate;
    let one_group = matches!(&candidate.shape, Shape::Grouped { keys, .. } if keys.is_empty());
    let row_bound = if one_group { Some(1) } else { candidate::row_bound(&query) };
    let is_narrowed = choice.limit.is_some()
        || choice.key_filter.is_some()
        || query.conditions.len() > candidate.relation.conditions.len();
    let rows = Some(candidate.rows).filter(|_| !is_narrowed);
    let expected_rows =
        candidate::expected_rows(&query, &candidate.tables, rows, is_narrowed, false)
            .filter(|_| !one_group);
    let typed: Vec<_> =
        values.into_iter().zip(columns.iter().map(|column| column.type_id.into())).collect();
    let destination = &candidate.relation.destination;
    let for_all_keys = choice.key_filter.clone().map(|keys| {
        query.distinct = keys.distinct(&Vec::from_iter(typed.iter().map(|(value, _)| &value.expr)));
        let (count, filter) = (keys.arrays, keys.condition);
        // This keeps any parameters in the keys' own expressions, and their numbers.
        let mut unfiltered = query.clone();
        unfiltered.conditions.push(filter.clone().infix("OR", Expr::Keyword("true")));
        query.conditions.push(filter);
        (count, RemoteSql::fetching(root.memory(), destination, unfiltered, typed.clone()).0.sql)
    });
    let split = match &candidate.shape {
        Shape::Scan { sent, .. } if destination.server.scan_connections > 1 => {
            Some(split::of(root, choice, sent, &query, &typed).map_err(|refusal| refusal.0))
        }
        _ => None,
    };
    let (statement, inputs) = RemoteSql::fetching(root.memory(), destination, query, typed);
    let plan = ScanPlan {
        fetch_size: candidate::fetch_size(&candidate.tables),
        may_run_concurrently: candidate.may_run_concurrently(),
        kept_local: candidate.kept_local.borrow().clone(),
        remote_code: RemoteCode::of_all(&candidate.tables),
        runs_beside_writes: planner_hook::may_write(root),
        calls_readers: planner_hook::calls_readers(root),
        calls_stable: planner_hook::calls_stable(root),
        expected_rows,
        for_all_keys,
        row_bound,
        split,
        awaited_partitions: candidate::awaited_partitions(&statement, &candidate.tables),
        ..ScanPlan::new(destination, statement, columns)
    };
    (plan, inputs)
}
