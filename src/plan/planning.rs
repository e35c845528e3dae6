//! Chooses the forms in which a statement is planned: as it is, rewritten, or as a routed write.

use std::rc::Rc;

use super::{
    census::Census,
    late_routing, mounted, named_keys,
    piece::RoutedWrite,
    planner_hook::{Purpose, plan_once},
    revalidate,
    rewrite::{self, Survey, write},
    shards::Shards,
};
use crate::pg::{
    node::Query,
    planner::{PlannedStmt, Planner},
};

/// Plans a statement by calling `plan`. There are no `cursor_options` if the plan is for one set of
/// parameters, and so will not be cached.
pub fn around_planner<'mcx>(
    query: Query<'mcx>,
    cursor_options: Option<i32>,
    plan: Planner<'_, 'mcx>,
) -> PlannedStmt<'mcx> {
    let mut census = Census::of(query);
    if let Some(options) = cursor_options.filter(|_| census.has_shards)
        && let Some(placeholder) = late_routing::placeholder(query, options, plan)
    {
        return placeholder;
    }
    let original = (cursor_options.is_some() && census.may_read_ours).then(|| query.copy());
    let is_watched = cursor_options.is_none() || original.is_some();
    let planning = Planning { plan, is_watched, knows_parameters: cursor_options.is_none() };
    if census.has_shards {
        named_keys::spell_out(query);
    }
    if census.has_shards && mounted::substitute(query) {
        census = Census::of(query);
    }
    let statement = match original.zip(cursor_options) {
        Some((original, options)) => {
            revalidate::watch(original, options, || planning.best(query, &census))
        }
        None => planning.best(query, &census),
    };
    statement.permit_substitutes();
    if census.has_shards {
        statement.avoid_misplaced_private_data();
    }
    statement
}

/// The ways in which one statement is planned.
struct Planning<'a, 'mcx> {
    plan: Planner<'a, 'mcx>,
    is_watched: bool,
    knows_parameters: bool,
}

impl<'mcx> Planning<'_, 'mcx> {
    fn best(&self, query: Query<'mcx>, census: &Census) -> PlannedStmt<'mcx> {
        let again = |query| plan_once(query, self.purpose(), self.plan);
        if census.has_shards && write::is_merge(query) {
            return self.merge(query);
        }
        let is_write = census.is_scattered && write::is_joined_write(query);
        let has_reads =
            (census.is_scattered || census.reads_mixed_table) && rewrite::is_possible(query);
        if !is_write && !has_reads {
            return again(query);
        }
        let survey = Rc::new(Survey::of(query, self.knows_parameters));
        let (unplanned, purpose) =
            (query.copy(), Purpose { survey: Some(survey.clone()), ..self.purpose() });
        let first = plan_once(query, purpose, self.plan);
        if is_write
            && !first.modifies_directly()
            && let Ok(write) = write::joined_write(unplanned, &survey, &again)
        {
            return self.routed(unplanned, write);
        }
        if has_reads {
            rewrite::best_plan(unplanned, &survey, first, &again, census.is_scattered)
        } else {
            first
        }
    }

    fn merge(&self, query: Query<'mcx>) -> PlannedStmt<'mcx> {
        let (restated, again) = (query.copy(), |query| plan_once(query, self.purpose(), self.plan));
        match write::merge(restated, &again) {
            Ok(write) => {
                mounted::substitute(restated);
                self.routed(restated, write)
            }
            // PostgreSQL can run it if it prunes all the foreign partitions, which planning will show.
            Err(refusal) => {
                let purpose = Purpose { merge_refusal: Some(refusal), ..self.purpose() };
                plan_once(query, purpose, self.plan)
            }
        }
    }

    fn routed(&self, query: Query<'mcx>, write: RoutedWrite<'mcx>) -> PlannedStmt<'mcx> {
        let (write, target) = (Rc::new(write), query.target().expect("it is a write").relid());
        let purpose = Purpose { routed_write: Some(write.clone()), ..self.purpose() };
        let statement = plan_once(query, purpose, self.plan);
        // The local plan need not name each partition that the pieces do. Without its lock, a piece
        // could write to a table that the partition is about to leave.
        for piece in &write.pieces {
            statement.lock_and_depend_on(piece.target, true);
            let others =
                piece.tables.iter().map(|it| it.foreign.id).filter(|id| *id != piece.target);
            others.for_each(|id| statement.lock_and_depend_on(id, false));
        }
        Shards::parents_under(target).into_iter().for_each(|id| statement.depend_on(id));
        statement
    }

    fn purpose(&self) -> Purpose<'mcx> {
        Purpose { is_watched: self.is_watched, ..Default::default() }
    }
}
