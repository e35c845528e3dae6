//! Where a statement's tables are, as far as can be told before it is planned.

use super::shards::Shards;
use crate::{
    options::ForeignTable,
    pg::{catalog, node::*},
};

pub struct Census {
    /// Its plan may rest on what is known of a remote.
    pub may_read_ours: bool,
    /// It does more than fetch rows, and not all of them are on one server.
    pub is_scattered: bool,
    pub has_shards: bool,
    /// It is a SELECT, of a table that has both local partitions and ours.
    pub reads_mixed_table: bool,
}

impl Census {
    pub fn of(statement: Query) -> Self {
        let levels = statement.levels();
        let (mut servers, mut tables, mut ours) = (Vec::new(), 0, 0);
        let [mut has_shards, mut is_mixed, mut has_policy, mut hides_tables] = [false; 4];
        for entry in levels.iter().flat_map(|(query, _)| query.rtable()) {
            let is_source = matches!(entry.kind(), RteKind::Relation | RteKind::Function);
            tables += usize::from(is_source && !entry.holds_no_rows());
            hides_tables |= may_hide_tables(entry);
            has_policy |= !entry.security_quals().is_empty();
            if entry.is_partitioned() {
                let shards = Shards::of(entry.relid());
                (has_shards, is_mixed) = (has_shards || shards.some, is_mixed || shards.is_mixed());
            }
            if entry.is_foreign() && catalog::is_our_table(entry.relid()) {
                ours += 1;
                servers.push(ForeignTable::get(entry.relid()).server.id);
            }
        }
        servers.dedup();
        // An INSERT of plain values, which can be large, is planned without a look at the remote.
        let only_inserts = statement.commandType() == CmdType::CMD_INSERT && levels.len() == 1;
        let only_fetches = levels.len() == 1
            && tables == 1
            && !(statement.is_grouped() || statement.hasWindowFuncs())
            && statement.distinct_clause().is_empty()
            && statement.offset().is_none();
        let is_apart = has_shards || ours > 0 && (ours < tables || servers.len() > 1 || has_policy);
        Self {
            may_read_ours: !only_inserts && (ours > 0 || has_shards || hides_tables),
            has_shards,
            reads_mixed_table: is_mixed && statement.commandType() == CmdType::CMD_SELECT,
            is_scattered: is_apart && !only_fetches && !only_inserts,
        }
    }
}

/// Whether the planner may find tables in it that the query does not name: children by inheritance,
/// or those of a function that it inlines.
fn may_hide_tables(entry: RangeTblEntry) -> bool {
    let is_users = |function: RangeTblFunction| {
        function
            .expr()
            .cast::<FuncExpr>()
            .is_some_and(|call| !catalog::is_from_initdb(call.funcid()))
    };
    match entry.kind() {
        RteKind::Relation => {
            entry.inh() && !entry.is_partitioned() && catalog::may_have_children(entry.relid())
        }
        RteKind::Function => entry.functions().iter().any(is_users),
        _ => false,
    }
}
