//! Puts a mounted table's foreign partition in its place, so that it is planned as an imported one.

use super::substitute::{can_be_target, have_same_layout, names_whole_row};
use crate::{
    catalog::TableUse,
    options::mounted_partition,
    pg::{Error, Oid, SqlState, catalog, node::*},
};

/// Tells whether there was any. One that cannot be replaced is planned as the partitioned table that it is.
pub fn substitute(statement: Query) -> bool {
    let (levels, mut has_substituted) = (statement.levels(), false);
    let only_reads = levels.iter().all(|(level, _)| {
        level.commandType() == CmdType::CMD_SELECT && level.row_marks().is_empty()
    });
    for (level, _) in levels {
        for (entry, index) in level.rtable().iter().zip(1..).collect::<Vec<_>>() {
            let partition = entry.is_partitioned().then(|| mounted_partition(entry.relid()));
            let Some(partition) = partition.flatten() else { continue };
            entry.lock_like_it(partition);
            let is_target = level.resultRelation() as u32 == index;
            let is_insert = is_target && level.commandType() == CmdType::CMD_INSERT;
            if !entry.inh() && !is_insert {
                refuse_only_if_remote_parent(level, entry, partition);
            }
            // To write or lock, the planner adds whole rows of its own, of the partition's type.
            if have_same_layout(entry.relid(), partition)
                && level.is_permitted()
                && (only_reads || !names_whole_row(level, index))
                && (!is_target || can_be_target(level, entry.relid(), partition))
            {
                level.substitute_partition(index, partition);
                has_substituted = true;
            } else if !is_insert {
                // Its rows are its own, even to ONLY.
                entry.include_children();
            }
        }
    }
    has_substituted
}

/// A remote statement never says ONLY, and would reach the children's rows.
fn refuse_only_if_remote_parent(level: Query, entry: RangeTblEntry, partition: Oid) {
    let remote = TableUse::new(partition, level.check_as(entry), false).look_up(Vec::new);
    if remote.is_some_and(|table| table.has_children()) {
        let name = catalog::relation_name(entry.relid());
        let message = format!(
            "cannot use ONLY with mounted table \"{name}\", which has children on the remote"
        );
        Error::new(SqlState::FEATURE_NOT_SUPPORTED, message)
            .hint("Create a view with ONLY on the remote, and mount again.")
            .raise();
    }
}
