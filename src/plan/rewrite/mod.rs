//! Restates a query so that less of its data crosses the wire.
//!
//! The planner sends only what is all on one server. So a statement whose first plan moves many rows
//! is rewritten as ordinary queries of which each is on one server, and planned again:
//!
//! - [`simplify`] merges views and WITH queries with the levels that read them.
//! - [`route`] replaces a partitioned table with one of its partitions.
//! - [`scatter`] makes a query the UNION ALL of a piece for each partition, or each branch of a union.
//! - [`inputs`] marks what is not on a query's server as rows to be sent to it.
//! - [`decorrelate`] has a subquery run once, for all of its outer rows.
//! - [`subquery_keys`] has a subquery compute only the groups that will be joined.
//! - [`first_rows`] has each partition send only its first rows of each key.
//! - [`repeats`] has a subquery send each row once, where more would make no difference.
//! - [`extract`] aggregates a server's rows before they are joined to others.
//! - [`local_part`] sets a table's local partitions apart, to be read in parallel.
//!
//! [`write`] restates a write with the same tools.
//!
//! Each step keeps the query's meaning whether or not the result can be sent. The plan with the
//! least [`traffic`] wins.

mod aggregates;
mod decorrelate;
mod extract;
mod first_rows;
mod from_clause;
mod gate;
mod inputs;
mod levels;
pub mod local_part;
mod repeats;
mod route;
mod scatter;
mod simplify;
mod subquery_keys;
mod survey;
mod ties;
mod traffic;
mod volatile_outputs;
pub mod write;

use std::cell::Cell;

use decorrelate::Decorrelation;
use inputs::Inputs;
pub use survey::Survey;
use traffic::Traffic;

use crate::{
    options::settings::{FORCE_REWRITE, INPUTS, ROUTING, WHOLE_QUERIES},
    pg::{
        self,
        node::{Query, RangeTblEntry, RteKind},
        planner::{PlannedStmt, Planner},
    },
    plan::candidate::GROUPS_PER_ESTIMATE,
};

/// Pieces of pieces multiply, and each is planned by itself.
const MAX_PIECES_IN_ALL: usize = 256;

/// What to do with a join of remote rows to others.
#[derive(Clone, Copy, PartialEq)]
enum Strategy {
    SendInputs,
    AggregateFirst,
}

struct Rewriter<'a, 'mcx> {
    survey: &'a Survey,
    inputs: &'a Inputs<'a, 'mcx>,
    strategy: Strategy,
    pieces: Cell<usize>,
}

/// Whether a statement is of a kind that can be rewritten.
pub fn is_possible(statement: Query) -> bool {
    WHOLE_QUERIES.get() && (INPUTS.get() || ROUTING.get()) && levels::can_be_rewritten(statement)
}

/// The best of `first` and the plans for other forms of `statement`, which `survey` has watched being
/// planned as `first`. Nothing may have changed `statement` since it was tagged. Unless it `is_scattered`,
/// no form would move fewer rows.
pub fn best_plan<'mcx>(
    statement: Query<'mcx>,
    survey: &Survey,
    first: PlannedStmt<'mcx>,
    plan: Planner<'_, 'mcx>,
    is_scattered: bool,
) -> PlannedStmt<'mcx> {
    let usual = if FORCE_REWRITE.get() { Traffic::ENDLESS } else { traffic::of(first) };
    // One statement to one shard costs a single round trip, however few rows the several would move.
    let may_be_joined = !usual.is_one_statement() && ROUTING.get() && survey.has_pruned(statement);
    let may_move_less = is_scattered
        && (usual.is_worth_reducing() || may_be_joined)
        && !usual.is_dwarfed_by(local_part::local_rows(statement, survey));
    let may_be_parallel = ROUTING.get() && local_part::is_worth_trying(statement, survey, first);
    if !(may_move_less || may_be_parallel) || !levels::take_permissions_for_granted(statement) {
        return first;
    }
    simplify::inline_common_tables(statement, survey);
    let mut best = (first, usual);
    if may_move_less {
        best = with_least_traffic(statement, survey, best, plan);
    }
    if may_be_parallel
        && (best.0 == first || !best.0.is_parallel())
        && local_part::divide(statement, survey)
    {
        let planned = plan(statement);
        let is_cheaper =
            planned.top().total_cost() < first.top().total_cost() || FORCE_REWRITE.get();
        if planned.is_parallel() && is_cheaper && !traffic::of(planned).is_far_above(best.1) {
            best.0 = planned;
        }
    }
    if best.0 != first {
        best.0.stand_in_for(first);
    }
    best.0
}

/// `statement` keeps its meaning, but may have been routed afterwards.
fn with_least_traffic<'mcx>(
    statement: Query<'mcx>,
    survey: &Survey,
    (first, usual): (PlannedStmt<'mcx>, Traffic),
    plan: Planner<'_, 'mcx>,
) -> (PlannedStmt<'mcx>, Traffic) {
    let mut is_routed = false;
    for reader in levels::readers(statement) {
        is_routed |= ROUTING.get() && route::to_sole_partitions(reader, survey);
    }
    let inputs = Inputs::new(survey, plan);
    let (mut best, mut tried) = ((first, usual), None::<Query>);
    for strategy in [Strategy::SendInputs, Strategy::AggregateFirst] {
        let query = statement.copy();
        let rewriter = Rewriter { survey, inputs: &inputs, strategy, pieces: Cell::new(0) };
        let mut is_changed = false;
        for reader in levels::readers(query) {
            is_changed |= if reader == query {
                rewriter.improve(query)
            } else {
                rewriter.improve_inner(reader)
            };
        }
        if (is_changed || is_routed)
            && !tried.replace(query).is_some_and(|it| it.node().equals(query.node()))
        {
            let planned = plan(query.copy());
            let traffic = traffic::of(planned);
            // Of two that seem alike, the one that does more on the remote has the cheaper worst case.
            if traffic.total() < best.1.total()
                || best.0 == first && is_routed && traffic.total() <= best.1.total()
            {
                best = (planned, traffic);
            }
        }
        let has_gained = best.0 != first && !best.1.is_worth_reducing_further();
        let to_beat = (best.0 != first).then_some(best.1);
        if has_gained
            || strategy == Strategy::AggregateFirst
            || !rewriter.could_aggregate_first(statement, to_beat)
        {
            break;
        }
    }
    best
}

impl<'mcx> Rewriter<'_, 'mcx> {
    /// Rewrites the outermost levels that can be, in place. Tells whether there were any.
    fn improve(&self, query: Query<'mcx>) -> bool {
        pg::check_stack_depth();
        pg::wait::check_for_interrupts();
        let Some(heaviest) = self.survey.heaviest(query) else { return false };
        if levels::stands_alone(query) {
            let simple = simplify::level(query, self.survey);
            let copy = || simple.copy();
            let as_is = || self.distribute(copy(), heaviest.tag());
            let aggregated = || self.aggregate_first(copy(), heaviest.tag());
            let by_keys = || self.pass_keys(copy());
            let rewritten = match self.strategy {
                Strategy::SendInputs => as_is().or_else(by_keys).or_else(aggregated),
                Strategy::AggregateFirst => aggregated().or_else(as_is).or_else(by_keys),
            };
            if let Some(rewritten) = rewritten {
                query.overwrite(rewritten);
                return true;
            }
        } else if let Some(outer) = volatile_outputs::apart(query) {
            let is_changed = self.improve_inner(outer.rt_fetch(1).subquery());
            if is_changed {
                query.overwrite(outer);
            }
            return is_changed;
        }
        self.improve_subqueries(query)
    }

    fn improve_inner(&self, subquery: Query<'mcx>) -> bool {
        let is_changed = self.improve(subquery);
        if is_changed {
            levels::keep_apart(subquery);
        }
        is_changed
    }

    fn improve_subqueries(&self, query: Query<'mcx>) -> bool {
        let is_remote = |subquery| self.survey.heaviest(subquery).is_some();
        let mut is_changed = ROUTING.get() && repeats::remove(query, &is_remote);
        for source in from_clause::sources(query).iter().filter(|_| ROUTING.get()) {
            let entry = query.rt_fetch(source.index);
            if entry.kind() == RteKind::Subquery
                && !entry.is_thinned()
                && self.is_divided(entry.subquery())
            {
                first_rows::thin(query, source);
            }
        }
        for subquery in query.subqueries() {
            is_changed |= self.improve_inner(subquery);
        }
        is_changed
    }

    /// Whether its heaviest table has partitions, or may be in a union, and has not been thinned yet.
    fn is_divided(&self, query: Query<'mcx>) -> bool {
        let has_union = || query.levels().iter().any(|(level, _)| level.set_operations().is_some());
        self.survey.heaviest(query).is_some_and(|table| table.is_partitioned() || has_union())
            && !levels::entries(query).any(RangeTblEntry::is_thinned)
    }

    /// Has the query run wherever the rows of the table with this tag are.
    fn distribute(&self, query: Query<'mcx>, table: u32) -> Option<Query<'mcx>> {
        let rows = |query| self.inputs.size(query).rows;
        let finish = |piece| self.finish_piece(piece, table);
        let scattered =
            ROUTING.get().then(|| scatter::scatter(query, table, self.survey, &rows, &finish));
        scattered.flatten().or_else(|| self.inputs.send_along(query, table))
    }

    /// A piece may have partitions of its own. That of a union's other branch has other tables.
    fn finish_piece(&self, piece: Query<'mcx>, table: u32) -> Option<Query<'mcx>> {
        (self.pieces.replace(self.pieces.get() + 1) < MAX_PIECES_IN_ALL).then_some(())?;
        route::to_sole_partitions(piece, self.survey);
        let own = levels::entry_tagged(piece, table).or_else(|| self.survey.heaviest(piece));
        own.and_then(|own| self.distribute(from_clause::flattened(piece.copy()), own.tag()))
            .or_else(|| self.inputs.is_settled(piece, table).then_some(piece))
    }

    fn pass_keys(&self, query: Query<'mcx>) -> Option<Query<'mcx>> {
        INPUTS.get().then_some(())?;
        let is_remote = |subquery: Query<'mcx>| self.survey.heaviest(subquery).is_some();
        let are_few = |keys| self.inputs.fits(keys);
        let Decorrelation { mut has_changed, keyed, .. } =
            decorrelate::decorrelate(query, &is_remote, &are_few);
        for source in from_clause::sources(query) {
            let entry = query.rt_fetch(source.index);
            // A simple one is merged with the query, and a lookup join can reach its tables.
            if entry.kind() == RteKind::Subquery
                && !entry.security_barrier()
                && !keyed.contains(&source.index)
                && levels::combines_rows(entry.subquery())
                && is_remote(entry.subquery())
            {
                has_changed |= subquery_keys::restrict(query, &source, &are_few);
            }
        }
        has_changed.then(|| self.improve_subqueries(query)).map(|_| query)
    }

    /// The groups of a part are much quicker to estimate than the statement is to plan again.
    fn could_aggregate_first(&self, statement: Query<'mcx>, to_beat: Option<Traffic>) -> bool {
        let could = |level: Query<'mcx>| {
            let (table, trial) =
                (self.survey.heaviest(level)?.tag(), simplify::level(level, self.survey));
            let index = extract::groups(trial, &self.inputs.sources_beside(trial, table)?)?;
            let groups = || self.inputs.size(trial.rt_fetch(index).subquery()).rows;
            to_beat.is_none_or(|it| groups() * GROUPS_PER_ESTIMATE < it.total()).then_some(())
        };
        let mut levels = statement.levels().into_iter().map(|(level, _)| level);
        levels.any(|it| it.is_grouped() && levels::stands_alone(it) && could(it).is_some())
    }

    fn aggregate_first(&self, query: Query<'mcx>, anchor: u32) -> Option<Query<'mcx>> {
        (INPUTS.get() && query.is_grouped()).then_some(())?;
        let remote = self.inputs.sources_beside(query, anchor)?;
        let group = |query: Query<'mcx>| {
            Some(self.improve(query.rt_fetch(extract::groups(query, &remote)?).subquery()))
        };
        // With about as many keys as there are groups in all, joining to them first is only more work.
        let are_few = |keys| {
            let trial = query.copy();
            let groups = extract::groups(trial, &remote)
                .map(|at| self.inputs.size(trial.rt_fetch(at).subquery()));
            self.inputs.fits(keys)
                && groups
                    .is_none_or(|it| self.inputs.size(keys).rows < it.rows * GROUPS_PER_ESTIMATE)
        };
        let keyed = || {
            let (keyed, sole) = (query.copy(), remote.first().filter(|_| remote.len() == 1)?);
            subquery_keys::join_to_keys(keyed, *sole, &are_few)?;
            group(keyed)?.then_some(keyed)
        };
        keyed().or_else(|| group(query).map(|_| query))
    }
}
