//! Gives a large scan more connections, which share its snapshot.
//!
//! One transaction exports the snapshot and the others import it. Each locks the table before any reads,
//! so all read the same heap. A lock is not waited for while another of them holds one: it could be queued
//! behind an ALTER that waits for that other.

use std::{
    rc::Rc,
    slice,
    time::{Duration, Instant},
};

use super::{Connection, TextRow, Ticket, connection::Reservation, flush, only_read, pool, wait};
use crate::{
    options::{Mapping, TWO_PHASE_COMMIT, settings::FORCE_REWRITE},
    pg::{
        Result,
        transaction::{self, Isolation, Subtransaction},
    },
    query::literal,
    wire::{Effect, Request},
};

/// A connection is not worth its round trips for less: a megabyte, with the usual pages.
const MIN_PAGES_EACH: u64 = 128;
/// Before it, a range of `ctid`s is found only by reading the whole table.
const OLDEST_REMOTE: i32 = 140_000;
const CONNECT_PATIENCE: Duration = Duration::from_secs(3);

/// Whether the table is as the plan took it to be, its size, and a snapshot.
const PROBE: &str = "SELECT relkind OPERATOR(pg_catalog.=) 'r' AND relam OPERATOR(pg_catalog.=) 2 \
    AND NOT relhassubclass AND NOT relrowsecurity AND pg_catalog.has_table_privilege(oid, 'SELECT'), oid, \
    pg_catalog.pg_relation_size(oid), pg_catalog.current_setting('block_size'), pg_catalog.pg_export_snapshot() \
    FROM pg_catalog.pg_class WHERE oid OPERATOR(pg_catalog.=) $1::pg_catalog.regclass";

/// Why a scan has only one connection, as EXPLAIN shows it.
pub type Unsplit = &'static str;

pub const NOT_PLAIN: Unsplit = "the remote table is not a plain table that the user may read whole";
pub const TOO_SMALL: Unsplit = "the table is small";
const BUSY: Unsplit = "its connection is busy with another scan";
const POOLED: Unsplit = "the remote is behind a pooler";
const NO_CONNECTION: Unsplit = "no other connection could be had";
const NOT_JOINED: Unsplit =
    "no other connection could lock the table and share the snapshot at once";

pub struct Split {
    /// There is at least one.
    pub helpers: Vec<Helper>,
    /// The remote table's.
    pub oid: u32,
    pub pages: u64,
}

/// A spare connection that serves one scan. Dropping it leaves its work to be stopped by whoever next
/// needs a connection, or by the end of the transaction.
pub struct Helper(pub Rc<Connection>);

impl Helper {
    fn new(connection: Rc<Connection>) -> Self {
        connection.reservation.set(Reservation::Helping);
        Self(connection)
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        if self.0.reservation.get() == Reservation::Helping {
            self.0.reservation.set(Reservation::Abandoned);
        }
    }
}

/// How many helpers a table of this size could keep busy.
pub fn helpers_worth(pages: u64) -> usize {
    if FORCE_REWRITE.get() {
        usize::MAX
    } else {
        (pages / MIN_PAGES_EACH).saturating_sub(1) as usize
    }
}

/// Why no scan by this query can be split just now, if that is known before it has its connection.
pub fn obstacle(
    mapping: &Rc<Mapping>,
    query: &Request,
    has_own_snapshot: bool,
) -> Result<Option<Unsplit>> {
    if transaction::current_subtransaction() != Subtransaction::TOP {
        return Ok(Some("a snapshot cannot be exported within a savepoint"));
    }
    // The remote would not know that the parts were read by the transaction that goes on to write.
    if transaction::isolation() == Isolation::Serializable {
        return Ok(Some("the transaction is serializable"));
    }
    if has_own_snapshot {
        return Ok(None);
    }
    flush::writes_of_others(pool::login(mapping), query.statement)?;
    let Some(usual) = pool::cached(mapping) else { return Ok(None) };
    Ok(if usual.is_streaming() {
        Some(BUSY)
    } else if usual.has_passed_through() || !only_read::ask(&usual)? {
        Some("the transaction has written or locked on this server")
    } else {
        None
    })
}

/// A scan that is to be split.
pub struct Splitter<'a> {
    /// The scan's own connection, whose transaction has one snapshot and has only read.
    pub own: &'a Rc<Connection>,
    pub mapping: &'a Rc<Mapping>,
    pub query: &'a Request,
    /// The remote table, quoted.
    pub table: &'a str,
}

impl Splitter<'_> {
    pub fn split(&self) -> Result<Result<Split, Unsplit>> {
        let Self { own, mapping, .. } = *self;
        // A transaction that has exported a snapshot cannot be prepared, but one that has imported it can.
        let may_be_prepared = mapping.options.flag(TWO_PHASE_COMMIT)
            && !own.is_reserved()
            && !transaction::is_read_only_throughout();
        Ok(if own.server_version() < OLDEST_REMOTE {
            Err("the remote is older than PostgreSQL 14")
        } else if own.is_pooled() {
            Err(POOLED)
        } else if own.is_streaming() {
            Err(BUSY)
        } else if !may_be_prepared {
            self.export_from_own()?
        } else if own.in_transaction() || mapping.server.has_global_snapshot {
            Err("the transaction has its snapshot already, and may yet have to be prepared")
        } else {
            self.import_into_own()?
        })
    }

    fn export_from_own(&self) -> Result<Result<Split, Unsplit>> {
        let export = match self.export(self.own, self.lock())? {
            Ok(export) => export,
            Err(why) => return Ok(Err(why)),
        };
        let helpers = self.helpers(export.helpers_wanted());
        if helpers.is_empty() {
            return Ok(Err(NO_CONNECTION));
        }
        Ok(export.split(self.joined(&export, helpers)?))
    }

    fn import_into_own(&self) -> Result<Result<Split, Unsplit>> {
        let Some(exporter) = self.helpers(1).pop() else { return Ok(Err(NO_CONNECTION)) };
        let export = match self.export(&exporter.0, self.lock_at_once()).unwrap_or(Err(NOT_JOINED))
        {
            Ok(export) => export,
            Err(why) => return Ok(Err(why)),
        };
        if self.import(&export, slice::from_ref(self.own))? == [false] {
            _ = self.own.end_transaction("ROLLBACK");
            return Ok(Err(NOT_JOINED));
        }
        let mut helpers = self.joined(&export, self.helpers(export.helpers_wanted() - 1))?;
        helpers.push(exporter);
        Ok(export.split(helpers))
    }

    /// As many as can be had, up to `count`.
    fn helpers(&self, count: usize) -> Vec<Helper> {
        let spares = pool::spares_to_help(self.mapping, count, Instant::now() + CONNECT_PATIENCE);
        spares.into_iter().map(Helper::new).collect()
    }

    /// It belongs to the scan's statement, and so does not flush the writes that the scan must not see.
    fn request(&self, sql: impl Into<Rc<str>>) -> Request {
        let (sql, params) = (sql.into(), Rc::default());
        Request { sql, params, binary: false, stands_alone: false, ..self.query.clone() }
    }

    /// Planning it locks the table and its indexes, as the scan's own query would.
    fn lock(&self) -> Request {
        self.request(format!("SELECT FROM {} LIMIT 0", self.table))
    }

    fn lock_at_once(&self) -> Request {
        let mut request = self.lock();
        request.settings.lock_timeout = Some(1);
        request
    }

    fn export(&self, exporter: &Rc<Connection>, lock: Request) -> Result<Result<Export, Unsplit>> {
        let probe = Request { sql: PROBE.into(), ..lock.clone() }.with_texts(&[self.table])?;
        exporter.submit(lock)?;
        let rows = exporter.submit(probe)?.text_rows()?;
        let parse = |row: &TextRow| {
            let pages = row.parse::<u64>(2)?.checked_div(row.parse(3)?)?;
            let (instance, snapshot) = (instance(exporter), row.get(4)?.into());
            row.is_true(0).then_some(Export { instance, snapshot, oid: row.parse(1)?, pages })
        };
        Ok(match rows.first().and_then(parse) {
            None => Err(NOT_PLAIN),
            Some(_) if exporter.is_pooled() => Err(POOLED),
            Some(export) if export.helpers_wanted() == 0 => Err(TOO_SMALL),
            Some(export) => Ok(export),
        })
    }

    /// Tells of each whether it has imported the snapshot and locked the table. None has a transaction yet.
    fn import(&self, export: &Export, importers: &[Rc<Connection>]) -> Result<Vec<bool>> {
        let import =
            self.request(format!("SET TRANSACTION SNAPSHOT {}", literal(&export.snapshot)));
        let import = Request { precedes_snapshot: true, effect: Effect::None, ..import };
        let join = |importer: &Rc<Connection>| {
            importer.submit(import.clone()).and_then(|_| importer.submit(self.lock_at_once())).ok()
        };
        let tickets: Vec<_> = importers.iter().map(join).collect();
        wait::for_tickets(tickets.iter().flatten())?;
        // A list of hosts may have led to another server, which can have a snapshot of the same name.
        let has_joined =
            |it: Ticket| it.count().is_some() && instance(&it.connection) == export.instance;
        Ok(tickets.into_iter().map(|ticket| ticket.is_some_and(has_joined)).collect())
    }

    fn joined(&self, export: &Export, helpers: Vec<Helper>) -> Result<Vec<Helper>> {
        let connections: Vec<_> = helpers.iter().map(|helper| helper.0.clone()).collect();
        let outcomes = helpers.into_iter().zip(self.import(export, &connections)?);
        let joined =
            outcomes.filter_map(|(helper, has_joined)| has_joined.then_some(helper)).collect();
        pool::stop_abandoned();
        Ok(joined)
    }
}

fn instance(connection: &Connection) -> Option<i64> {
    connection.remote_backend().map(|backend| backend.instance)
}

struct Export {
    /// See [`RemoteBackend`](super::activity::RemoteBackend).
    instance: Option<i64>,
    snapshot: String,
    oid: u32,
    pages: u64,
}

impl Export {
    fn helpers_wanted(&self) -> usize {
        helpers_worth(self.pages)
    }

    fn split(&self, helpers: Vec<Helper>) -> Result<Split, Unsplit> {
        let Self { oid, pages, .. } = *self;
        if helpers.is_empty() { Err(NOT_JOINED) } else { Ok(Split { helpers, oid, pages }) }
    }
}
