//! Gives a prepared statement that names its shard by a parameter a generic plan for each shard.
//!
//! An ordinary generic plan locks every partition and is priced as if it ran on all, so the plan cache
//! would plan each execution anew, and the remote would parse each anew. Ours is a placeholder instead,
//! with no partition in it. As it starts, the parameters are routed, and the plan for that one partition
//! takes its place. Where there is none, a custom plan does.

use std::{cell::RefCell, collections::BTreeMap};

use serde::{Deserialize, Serialize};

use super::{
    planner_hook::{Purpose, plan_once},
    shards::Shards,
    substitute,
};
use crate::{
    catalog::{TableUse, fingerprint},
    options::{ForeignTable, mounted_partition, settings::ROUTING},
    pg::{
        List, Oid,
        cache::Validity,
        catalog,
        executor::QueryDesc,
        memory::{self, Memory},
        node::{self, CmdType, Node, OpExpr, Param, Query, RangeTblEntry, RangeTblRef, Var},
        plan_cache::{self, Token},
        planner::{self, ForeignScan, PlannedStmt, Planner},
        relation,
    },
    planned::{self, ScanPlan},
};

/// Each takes some kilobytes, for each statement and session.
const MAX_PLANS: usize = 256;

/// The first of a placeholder's private data. Its query follows.
#[derive(Serialize, Deserialize)]
struct Placeholder {
    cursor_options: i32,
}

/// Plans the statement as if it had no rows, if it is of the kind.
pub(super) fn placeholder<'mcx>(
    query: Query<'mcx>,
    cursor_options: i32,
    plan: Planner<'_, 'mcx>,
) -> Option<PlannedStmt<'mcx>> {
    (ROUTING.get() && planner::may_prune() && plan_cache::may_be_generic(cursor_options))
        .then_some(())?;
    let table = Table::of(query)?;
    let (parent, conditions) = (table.entry.relid(), table.key_conditions());
    let is_equated = |attnum| conditions.iter().any(|it| equated_column(*it) == Some(attnum));
    (Shards::of(parent).all
        && mounted_partition(parent).is_none()
        && conditions.iter().any(|condition| condition.has_param())
        && relation::open(parent).relation().key_columns()?.into_iter().all(is_equated)
        && !substitute::names_whole_row(query, table.index))
    .then_some(())?;

    let original = query.copy();
    query.from().set_quals(Some(Node::boolean(false)));
    let statement = plan_once(query, Purpose::default(), plan);
    statement.add_token(table.token());
    let private = planned::encode(Memory::of_plan(statement), &Placeholder { cursor_options });
    statement.set_private(private.with(original.node()));
    Some(statement)
}

/// Called as any query starts, with the executor's flags.
pub fn before_start(query: QueryDesc, flags: i32) {
    let placeholder = query.statement();
    let Some(original) = placeholder.private().get(1).and_then(Node::cast::<Query>) else { return };
    let Placeholder { cursor_options } = planned::decode(placeholder.private());
    let table = Table::of(original).expect("the query has been looked over");
    let plan = match memory::temporarily(|| table.route(query)) {
        Route::Nowhere => return,
        Route::To(partition) if !plan_cache::moves_backward(flags) => {
            Plans::get(&table, partition, query, cursor_options)
        }
        _ => None,
    };
    // If the plan sends all of the statement, a custom one could do no better.
    match plan.filter(|plan| sole_scan(*plan).is_some() || !query.may_have_custom_plan()) {
        Some(plan) => query.set_statement(plan),
        None => query.plan_for_parameters(original, cursor_options, flags),
    }
}

/// The one table of a statement, which is partitioned.
struct Table<'mcx> {
    query: Query<'mcx>,
    index: u32,
    entry: RangeTblEntry<'mcx>,
}

enum Route {
    /// No partition takes the key, so the placeholder is the right plan.
    Nowhere,
    /// One of our tables, now locked.
    To(Oid),
    Unknown,
}

impl<'mcx> Table<'mcx> {
    fn of(query: Query<'mcx>) -> Option<Self> {
        let commands = [CmdType::CMD_SELECT, CmdType::CMD_UPDATE, CmdType::CMD_DELETE];
        (commands.contains(&query.commandType())
            && query.sources().len() == 1
            && query.common_tables().is_empty()
            && !query.hasSubLinks())
        .then_some(())?;
        let index = query.sources().at(0).cast::<RangeTblRef>()?.rtindex() as u32;
        let entry = query.rt_fetch(index);
        (entry.is_partitioned() && entry.inh()).then_some(Self { query, index, entry })
    }

    /// Of all placeholders for it.
    fn token(&self) -> Token {
        Token::new(fingerprint(u32::from(self.entry.relid())))
    }

    fn key_conditions(&self) -> Vec<Node<'mcx>> {
        let mut conditions = node::conjuncts(self.query.where_clause());
        conditions.retain(|condition| equated_column(*condition).is_some());
        conditions
    }

    fn route(&self, query: QueryDesc) -> Route {
        if !query.has_parameters() {
            return Route::Unknown;
        }
        let conditions = self.key_conditions().into_iter();
        let conditions: List<_> = conditions.map(|it| query.with_parameter_values(it)).collect();
        let (parent, mut table) = (self.entry.relid(), self.entry.relid());
        loop {
            let matching =
                relation::open(table).relation().matching_partitions(self.index, conditions);
            table = match matching.as_deref() {
                Some([]) => return Route::Nowhere,
                Some([partition]) => *partition,
                _ => return Route::Unknown,
            };
            self.entry.lock_like_it(table);
            if catalog::is_our_table(table) {
                return Route::To(table);
            } else if !catalog::is_partitioned(table)
                || !substitute::have_same_layout(parent, table)
            {
                return Route::Unknown;
            }
        }
    }

    /// The partition must have the table's layout.
    fn gives_unique_key(&self, partition: Oid) -> bool {
        let foreign = ForeignTable::get(partition);
        let columns = self.key_conditions().into_iter().filter_map(equated_column);
        let names = columns.filter_map(|attnum| Some(foreign.column(attnum)?.remote_name.as_str()));
        let usage = TableUse::new(partition, self.query.check_as(self.entry), false);
        usage.look_up(Vec::new).is_some_and(|remote| remote.has_key_among(&names.collect()))
    }

    /// The statement, with the partition in the table's place, unless that could make a difference.
    fn routed_to(&self, partition: Oid) -> Option<Query<'mcx>> {
        let (parent, opened) = (self.entry.relid(), relation::open(partition));
        let relation = opened.relation();
        // A row that leaves the partition's bounds is moved only if the parent is named.
        let may_move = || {
            let bounded = relation.partition_columns();
            relation.has_row_triggers()
                || self.query.targets().iter().any(|entry| bounded.contains(&entry.resno()))
        };
        (substitute::have_same_layout(parent, partition)
            && self.query.is_permitted()
            // A partition may compute a virtual column otherwise than its parent, whose formula counts.
            && !relation.attributes().iter().any(|column| column.is_virtual)
            && (self.query.target().is_none() || substitute::can_be_target(self.query, parent, partition))
            && (self.query.commandType() != CmdType::CMD_UPDATE || !may_move()))
        .then(|| self.query.copy())
        .inspect(|query| query.substitute_partition(self.index, partition))
    }
}

/// The column that `condition` compares with a value that its parameters settle, if it is an equality.
fn equated_column(condition: Node) -> Option<i16> {
    let call = condition.cast::<OpExpr>()?;
    let (left, right) = (call.args().get(0)?, call.args().get(1)?);
    let (column, value) =
        if left.without_relabel().is::<Var>() { (left, right) } else { (right, left) };
    let column = column.without_relabel().cast::<Var>()?;
    let is_settled = value.is::<Param>() || value.vars().is_empty() && !value.is_mutable();
    (is_settled && catalog::is_hashable(call.opno(), left.type_id())).then(|| column.varattno())
}

/// The scan that is all of the plan's work, if there is one.
fn sole_scan(statement: PlannedStmt) -> Option<ForeignScan> {
    let top = statement.top();
    let node = if statement.modifies_directly() { top.input()? } else { top.under_row_locks() };
    node.as_foreign_scan().filter(|scan| !scan.has_conditions())
}

/// A remote that kept the statement would come to use a generic plan, which may be far worse for some values
/// than the plan that stock gets. Only a lookup of one row has the same plan for all.
fn have_remote_plan_anew(statement: PlannedStmt) {
    if let Some(scan) = sole_scan(statement) {
        let (memory, mut plan) =
            (Memory::of_plan(statement), planned::decode::<ScanPlan>(scan.private()));
        plan.statement.must_be_parsed = true;
        scan.set_private(memory.run(|| planned::encode(memory, &plan)));
    }
}

/// Those that take the place of a placeholder: by its number, the partition and the role that they were made
/// for. A portal may be using any, so they are dropped only along with the placeholder.
#[derive(Default)]
struct Plans<'mcx>(RefCell<BTreeMap<(usize, u32, u32), Variant<'mcx>>>);

/// It has no plan if the partition cannot stand in for its parent.
type Variant<'mcx> = (Validity, Option<PlannedStmt<'mcx>>);

private_state!(Plans<'_>);

impl<'mcx> Plans<'mcx> {
    fn get(
        table: &Table<'mcx>,
        partition: Oid,
        query: QueryDesc<'mcx>,
        cursor_options: i32,
    ) -> Option<PlannedStmt<'mcx>> {
        let (plans, number) = query.statement().kept::<Self>();
        let key = (number, partition.into(), catalog::current_user().into());
        let known = plans.0.borrow().get(&key).cloned();
        let (validity, plan) = match known {
            Some(known) => known,
            None if plans.0.borrow().len() >= MAX_PLANS => return None,
            None => {
                let validity = Validity::of(Some(partition));
                let plan = query.plan_variant(cursor_options, || table.routed_to(partition));
                if let Some(plan) = plan.filter(|_| !table.gives_unique_key(partition)) {
                    have_remote_plan_anew(plan);
                }
                plans.0.borrow_mut().insert(key, (validity.clone(), plan));
                (validity, plan)
            }
        };
        // The plan cache looked for changes before the partition was locked.
        if !validity.holds() {
            table.token().invalidate();
            return None;
        }
        plan
    }
}
