//! Paths whose rows come sorted, and for a shard, cut short.

use std::rc::Rc;

use super::{
    candidate::{Candidate, Choice, Shape},
    cost::{self, INDEXED_ROW, Work},
};
use crate::{
    options::{
        USE_REMOTE_ESTIMATE,
        settings::{LIMITS, SORTS},
    },
    pg::{
        List,
        node::{Const, LimitOption, Node},
        planner::{Path, PathKey, Root},
    },
    query::{Expr, SortKey},
    ship::{Lowered, refuse},
};

/// `recheck` is the local join that stands in for a remote one when a locked row has changed.
pub fn add_sorted_paths(root: Root, candidate: &Rc<Candidate>, recheck: Option<Path>) {
    let rel = candidate.rel;
    let add = |pathkeys: List<PathKey>, choice: Choice, work: Work, fetched: f64, rows: f64| {
        let estimate = cost::estimate(root, candidate, work, fetched, rows);
        let recheck = recheck.map(|path| root.sorted(rel, path, pathkeys));
        rel.add_path(
            root.foreign_path(rel, estimate, Rc::new(choice))
                .sorted_by(pathkeys)
                .rechecked_by(recheck)
                .build(),
        );
    };
    let limit = shard_limit(root, candidate).filter(|_| recheck.is_none());
    let limited =
        |choice: Choice, limit: i64| Choice { limit: Some(Expr::Integer(limit)), ..choice };
    if let (Some(limit), true) = (limit, root.query().sort_clause().is_empty()) {
        let rows = candidate.rows.min(limit as f64);
        add(
            List::NIL,
            limited(Choice::plain(candidate), limit),
            candidate.work.part(rows / candidate.rows),
            rows,
            rows,
        );
    }
    if !SORTS.get() || recheck.is_some() && !candidate.local.is_empty() {
        return;
    }
    let wanted = root.query_pathkeys();
    // As in stock, orders for merge joins are offered only where the remote has been asked for costs.
    let for_merging = candidate
        .flag(USE_REMOTE_ESTIMATE)
        .then(|| root.merge_pathkeys(rel))
        .into_iter()
        .flatten()
        .filter(|key| wanted.len() != 1 || wanted.at(0) != *key);
    for pathkeys in [wanted]
        .into_iter()
        .chain(for_merging.map(|key| List::NIL.with(key)))
        .filter(|keys| !keys.is_empty())
    {
        let is_wanted = pathkeys.is_same(wanted);
        let (order_by, first) = match lower(candidate, pathkeys) {
            Ok(lowered) => lowered,
            Err(refusal) => {
                refusal
                    .filter(|_| is_wanted)
                    .into_iter()
                    .for_each(|refusal| candidate.note("sort", refusal));
                continue;
            }
        };
        let choice = Choice { order_by, ..Choice::plain(candidate) };
        match limit.filter(|_| is_wanted && root.sort_pathkeys().is_same(wanted)) {
            Some(limit) => {
                let rows = candidate.rows.min(limit as f64);
                add(
                    pathkeys,
                    limited(choice, limit),
                    sorted_work(candidate, first, rows),
                    rows,
                    rows,
                );
            }
            None => add(
                pathkeys,
                choice,
                sorted_work(candidate, first, candidate.rows),
                candidate.rows,
                rel.rows,
            ),
        }
    }
}

/// The work to produce the first `wanted` rows, in an order that begins with `first`.
pub fn sorted_work(candidate: &Candidate, first: Node, wanted: f64) -> Work {
    let sorted = candidate.work.then_sort(candidate.rows, wanted);
    if !matches!(candidate.shape, Shape::Scan { .. })
        || !cost::is_indexed(&candidate.relation.scope, first)
    {
        return sorted;
    }
    let whole_index = Work {
        startup: candidate.work.startup,
        total: candidate.work.total + INDEXED_ROW / 5.0 * candidate.rel.tuples,
    };
    Some(whole_index.part(wanted / candidate.rows))
        .filter(|work| work.total < sorted.total)
        .unwrap_or(sorted)
}

/// The keys and the first of their expressions. There is no refusal if a key is of another relation.
fn lower(
    candidate: &Candidate,
    pathkeys: List<PathKey>,
) -> Result<(Vec<SortKey>, Node), Option<crate::ship::Refusal>> {
    let mut lowerer = candidate.relation.lowerer();
    let mut keys = Vec::new();
    for pathkey in pathkeys {
        let class = pathkey.class();
        let mut key: Option<Lowered<_>> =
            class.ec_has_volatile.then(|| refuse("a key is volatile"));
        for member in
            class.members_within(candidate.rel).into_iter().filter(|_| !class.ec_has_volatile)
        {
            let operator = pathkey.operator(member.em_datatype);
            let lowered = lowerer.sort_key(
                member.expr(),
                class.ec_collation,
                operator,
                pathkey.pk_nulls_first,
            );
            if key.insert(lowered.map(|key| (key, member.expr()))).is_ok() {
                break;
            }
        }
        keys.push(key.ok_or(None)?.map_err(Some)?);
    }
    let first = keys[0].1;
    Ok((keys.into_iter().map(|(key, _)| key).collect(), first))
}

/// How many rows the query can take from a partition, if nothing between them drops any.
fn shard_limit(root: Root, candidate: &Candidate) -> Option<i64> {
    let query = root.query();
    let applies = LIMITS.get()
        && root.limit_tuples > 0.0
        && candidate.local.is_empty()
        && !candidate.locks_sparingly()
        && query.limitOption != LimitOption::LIMIT_OPTION_WITH_TIES
        && root.is_member_of_whole_query(candidate.rel);
    // `limit_tuples` itself may be an estimate.
    let count = |node: Node| {
        node.cast::<Const>()?.value().map(|count| count.value() as i64).filter(|count| *count >= 0)
    };
    let offset = query.offset().map_or(Some(0), count);
    applies.then(|| count(query.limit()?)?.checked_add(offset?)).flatten()
}
