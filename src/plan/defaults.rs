//! Finds where an INSERT or UPDATE said DEFAULT, for columns that the remote is to fill.
//!
//! The rewriter has replaced the word with the local default, or with NULL. What it put there has
//! no location in the query's text, which tells it from the same expression written by the user.

use super::private::DEFAULTS_COLUMN;
use crate::{
    options::ForeignTable,
    pg::{node::*, relation},
};

/// Adds a junk column that lists, for each row, the numbers of the columns given as DEFAULT.
pub fn mark(query: Query) {
    let Some(target) = query.target() else { return };
    // A partitioned table's own columns have no options, so any of them may turn out to matter.
    let foreign = target.is_foreign().then(|| ForeignTable::get(target.relid));
    let matters = |attnum| {
        foreign
            .as_ref()
            .is_none_or(|table| table.column(attnum).is_some_and(|c| c.has_remote_default))
    };
    let entries: Vec<_> =
        query.targets().iter().filter(|entry| !entry.resjunk && matters(entry.resno)).collect();
    let is_default = |attnum: i16, node: Node| {
        let local_default = || relation::open(target.relid).default_of(attnum);
        node.location() < 0
            && local_default()
                .map_or_else(|| node.is_null_constant(), |default| default.equals(node))
    };
    let values = query.entries().iter().position(|entry| entry.kind() == RteKind::Values);
    let values = values
        .filter(|_| query.commandType == CmdType::CMD_INSERT)
        .map(|position| position as u32 + 1);
    let list = |row: Option<crate::pg::List<Node>>| {
        let given = |entry: &TargetEntry| match (entry.expr().cast::<Var>(), row) {
            (Some(var), Some(row)) if Some(var.varno as u32) == values => {
                row.at(var.varattno as usize - 1)
            }
            _ => entry.expr(),
        };
        let defaulted = entries.iter().filter(|entry| is_default(entry.resno, given(entry)));
        defaulted.map(|entry| entry.resno.to_string()).collect::<Vec<_>>().join(" ")
    };
    let lists: Vec<_> = match values {
        Some(index) => query.entry(index).values().iter().map(|row| list(Some(row))).collect(),
        None => vec![list(None)],
    };
    if lists.iter().any(|list| !list.is_empty()) {
        let mut cells: Vec<_> = lists.iter().map(|list| text_constant(list)).collect();
        let marker = values
            .map_or(cells[0], |index| query.add_values_column(index, std::mem::take(&mut cells)));
        query.add_junk_column(DEFAULTS_COLUMN, marker);
    }
}
