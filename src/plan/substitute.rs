//! When a partition can be planned in its parent's place.

use crate::pg::{
    Oid,
    node::{CmdType, Query},
    relation,
};

pub fn have_same_layout(parent: Oid, partition: Oid) -> bool {
    let [parent, partition] = [parent, partition].map(relation::open);
    parent.relation().descriptor().has_columns_of(partition.relation().descriptor())
}

pub fn names_whole_row(level: Query, index: u32) -> bool {
    level.references().into_iter().any(|(var, levels_up)| {
        (levels_up, var.varno() as u32, var.varattno()) == (0, index, relation::system::WHOLE_ROW)
    })
}

/// Row triggers are cloned to a partition, but statement triggers fire for the table that is named.
pub fn can_be_target(level: Query, parent: Oid, partition: Oid) -> bool {
    let has_triggers = |table| relation::open(table).relation().has_statement_triggers();
    level.commandType() != CmdType::CMD_MERGE && !has_triggers(parent) && !has_triggers(partition)
}
