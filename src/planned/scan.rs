//! What a Foreign Scan node carries.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::routed_write::Route;
use crate::{
    catalog::RemoteTable,
    codec::State,
    deparse::{Destination, REMOTE_TABLE_OID, RemoteSql, Table},
    pg::{
        node::{Node, Var},
        planner::Root,
        relation::{self, system},
        types,
    },
};

/// A remote statement that a Foreign Scan node runs.
#[derive(Default, Serialize, Deserialize)]
pub struct ScanPlan {
    pub server: u32,
    /// The role whose mapping is used, if not the current user's.
    pub check_as: Option<u32>,
    pub statement: RemoteSql,
    pub columns: Vec<Fetched>,
    /// Other system columns than `ctid` are wanted, and only a heap tuple has those.
    pub needs_heap_tuple: bool,
    /// Its outputs or conditions use those, and they are the remote row's.
    pub uses_remote_header: bool,
    pub fetch_size: Option<usize>,
    /// For a scan of one table under `scan_connections`: how to split it, or why not.
    pub split: Option<Result<Splittable, String>>,
    /// If it is known to return few rows at most: how many.
    pub row_bound: Option<usize>,
    /// As FOR UPDATE does, and any write.
    pub locks_rows: bool,
    /// If it writes: the foreign tables that it names.
    pub written_among: Vec<u32>,
    /// If it writes: its conditions give a unique key of its target.
    pub has_unique_match: bool,
    /// It is a SELECT whose WITH clause writes.
    pub writes_in_with: bool,
    /// The partitions whose rows it may wait for, and so miss if they move. See [`partitions_among`].
    pub awaited_partitions: Vec<u32>,
    pub remote_code: RemoteCode,
    /// See [`Destination::is_citus`].
    pub is_citus: bool,
    /// Its local statement writes, or calls a function that may.
    pub runs_beside_writes: bool,
    /// Its local statement only reads, and calls a function that may read too.
    pub calls_readers: bool,
    /// The same, whether or not it only reads.
    pub calls_stable: bool,
    /// If a lookup join supplies its last parameters: how many, and a statement that ignores them.
    pub for_all_keys: Option<(usize, String)>,
    /// The IDs of the plans whose rows go along with it. Its child runs instead if they are too many.
    pub inputs: Vec<i32>,
    /// If it is a piece of a write, and is sent only its own rows of an input.
    pub route: Option<Route>,
    /// How many rows should arrive, where the planner's figure for the node would mislead.
    pub expected_rows: Option<f64>,
    /// So many of its last expressions are no parameters, but are false if it would find no rows.
    pub runtime_prunes: usize,
    pub may_run_concurrently: bool,
    /// For an INSERT, UPDATE or DELETE: whether its rows count toward the command tag.
    pub sets_tag: bool,
    pub relations: Option<String>,
    pub kept_local: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Splittable {
    /// The remote table, quoted.
    pub table: String,
    /// The scan's statement, which ends in a condition that more can be added to.
    pub sql: String,
}

/// What of its users' own code the remote may run for a statement's tables, from the least to the most.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum RemoteCode {
    None,
    /// They are plain tables to read, but a write fires triggers or rules.
    Triggers,
    /// A view, a policy or another wrapper, any of which can write as it is read.
    #[default]
    Unknown,
}

impl RemoteCode {
    pub fn of(table: Option<&RemoteTable>) -> Self {
        match table.filter(|table| table.is_plain) {
            // A write cannot be tried briefly on the workers of Citus, which lack our lock_timeout.
            Some(table) if table.has_triggers || table.citus.is_some() => Self::Triggers,
            Some(_) => Self::None,
            None => Self::Unknown,
        }
    }

    pub fn of_all(tables: &[Rc<Table>]) -> Self {
        tables.iter().map(|table| Self::of(table.remote.as_deref())).max().unwrap_or_default()
    }
}

/// For [`ScanPlan::awaited_partitions`].
pub fn partitions_among(tables: &[Rc<Table>]) -> Vec<u32> {
    let ids = tables.iter().map(|table| table.foreign.id);
    ids.filter(|id| relation::open(*id).relation().class().relispartition())
        .map(u32::from)
        .collect()
}

impl ScanPlan {
    /// Makes it the plan of a statement that writes to some of these tables. Unless it `only_inserts`, it
    /// may wait for their rows.
    pub fn writing(self, tables: &[Rc<Table>], only_inserts: bool) -> Self {
        Self {
            written_among: tables.iter().map(|table| table.foreign.id.into()).collect(),
            awaited_partitions: if only_inserts { Vec::new() } else { partitions_among(tables) },
            remote_code: RemoteCode::of_all(tables),
            may_run_concurrently: true,
            locks_rows: true,
            ..self
        }
    }

    pub fn new(destination: &Destination, statement: RemoteSql, columns: Vec<Fetched>) -> Self {
        Self {
            server: destination.server.id.into(),
            check_as: destination.check_as.map(u32::from),
            is_citus: destination.is_citus,
            locks_rows: statement.locks_rows,
            statement,
            columns,
            ..Self::default()
        }
    }

    /// That of its tables, unless it calls a volatile function, which may write as a view may.
    pub fn code_run(&self) -> RemoteCode {
        if self.statement.is_volatile { RemoteCode::Unknown } else { self.remote_code }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Fetched {
    /// Where the value goes: an attribute of the scan's row, or of the row for RETURNING.
    pub attnum: i16,
    pub is_returned: bool,
    pub type_id: u32,
    pub typmod: i32,
    /// An outer join may make it NULL, even if its domain forbids that.
    pub is_derived: bool,
    pub state: Option<State>,
    /// Names the value in the context of an error.
    pub description: String,
}

impl Fetched {
    pub fn of_column(table: &Table, attnum: i16) -> Self {
        let (name, type_id, typmod) = match table.foreign.column(attnum) {
            Some(column) => (column.local.name.as_str(), column.local.type_id, column.local.typmod),
            None if attnum == system::CTID => ("ctid", types::TID, -1),
            None => match system::header_column(attnum) {
                Some((name, id)) if !(table.is_target && attnum == REMOTE_TABLE_OID) => {
                    (name, id, -1)
                }
                _ => ("tableoid", types::OID, -1),
            },
        };
        let description = format!("column \"{name}\" of foreign table \"{}\"", table.foreign.name);
        Self {
            attnum,
            is_returned: false,
            type_id: type_id.into(),
            typmod,
            is_derived: false,
            state: None,
            description,
        }
    }

    pub fn of_expr(index: usize, node: Node, description: String) -> Self {
        let (type_id, typmod) = (node.type_id().into(), node.typmod());
        Self {
            attnum: index as i16 + 1,
            is_returned: false,
            type_id,
            typmod,
            is_derived: true,
            state: None,
            description,
        }
    }

    /// One of the values that make up the rows of a join or a grouping.
    pub fn of_output(root: Root, index: usize, node: Node) -> Self {
        let Some(var) = node.cast::<Var>() else {
            return Self::of_expr(
                index,
                node,
                format!("expression at position {} in select list", index + 1),
            );
        };
        let entry = root.rt_fetch(var.varno() as u32);
        let table = format!("foreign table \"{}\"", entry.alias());
        if var.varattno() == system::WHOLE_ROW {
            // Its declared type may be an anonymous record, which has no input function.
            let type_id = types::of_relation(entry.relid()).into();
            return Self {
                type_id,
                ..Self::of_expr(index, node, format!("whole-row reference to {table}"))
            };
        }
        Self::of_expr(
            index,
            node,
            format!("column \"{}\" of {table}", entry.column_name(var.varattno())),
        )
    }
}
