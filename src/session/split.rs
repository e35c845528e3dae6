//! Gives a large scan more connections, which share its snapshot.
//!
//! The scan's own connection locks the table, and waits for that as any scan would. Then one transaction exports
//! the snapshot and the others import it. Each locks the table before any reads, so all read the same heap. They
//! do not wait for that lock: they could be queued behind an ALTER that waits for the scan's own connection.

use std::{
    rc::Rc,
    slice,
    time::{Duration, Instant},
};

use super::{Connection, Ticket, begin, connection::Reservation, flush, only_read, pool, wait};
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

/// Whether the table is as the plan took it to be, whether a snapshot may be exported, and the table's size.
const PROBE: &str = "SELECT relkind IN ('r', 'm') AND relam = 2 AND NOT relhassubclass AND NOT relrowsecurity \
    AND has_table_privilege(oid, 'SELECT'), has_function_privilege('pg_export_snapshot()', 'EXECUTE'), \
    oid, pg_relation_size(oid) / current_setting('block_size')::int FROM pg_class WHERE oid = $1::regclass";

/// Why a scan has only one connection, as EXPLAIN shows it.
pub type Unsplit = &'static str;

pub const NOT_PLAIN: Unsplit = "the remote table is not a plain table that the user may read whole";
pub const TOO_SMALL: Unsplit = "the table is small";
pub const INDEXED: Unsplit = "an index finds its rows";
const NOT_JOINED: Unsplit =
    "no other connection could lock the table and share the snapshot at once";

pub struct Split {
    /// Whether the scan's own connection has the snapshot too. With it, there are at least two that have.
    pub includes_own: bool,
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

/// How many connections a table of this size could keep busy.
pub fn connections_worth(pages: u64) -> usize {
    if FORCE_REWRITE.get() { usize::MAX } else { (pages / MIN_PAGES_EACH) as usize }
}

/// What the scan's own connection does for the snapshot.
#[derive(Clone, Copy, PartialEq)]
enum Part {
    Exports,
    /// A transaction that has exported a snapshot cannot be prepared, but one that has imported it can.
    Imports,
    /// At READ COMMITTED each of its statements takes a new one, so it only holds the lock.
    None,
}

/// A scan that is to be split.
pub struct Splitter<'a> {
    pub own: &'a Rc<Connection>,
    pub mapping: &'a Rc<Mapping>,
    pub query: &'a Request,
    /// The remote table, quoted.
    pub table: &'a str,
}

impl Splitter<'_> {
    pub fn split(&self) -> Result<Result<Split, Unsplit>> {
        // 1. All that can be told without another connection.
        let part = match self.obstacle()?.map_or_else(|| self.own_part(), Err) {
            Ok(part) => part,
            Err(why) => return Ok(Err(why)),
        };
        let (oid, pages) = match self.measure()? {
            Ok(found) => found,
            Err(why) => return Ok(Err(why)),
        };

        // 2. As many connections as are worth it, and can be had.
        let own_count = usize::from(part != Part::None);
        let most = self.mapping.server.scan_connections - own_count;
        let (wanted, deadline) =
            (connections_worth(pages) - own_count, Instant::now() + CONNECT_PATIENCE);
        let helpers: Vec<_> = pool::spares_to_help(self.mapping, wanted, most, deadline)
            .into_iter()
            .map(Helper::new)
            .collect();
        if helpers.len() + own_count < 2 {
            return Ok(Err("no other connection could be had"));
        }

        // 3. Those of them that get the snapshot.
        let helpers = self.share_snapshot(part, helpers)?;
        pool::stop_abandoned();
        let split = Split { includes_own: part != Part::None, helpers, oid, pages };
        Ok(if split.helpers.len() + own_count < 2 { Err(NOT_JOINED) } else { Ok(split) })
    }

    fn obstacle(&self) -> Result<Option<Unsplit>> {
        let own = self.own;
        // A reserved one sees no write of the transaction's in any case.
        let has_acted = || -> Result<bool> {
            flush::writes_of_others(own.mapping.login, self.query.statement)?;
            Ok(own.has_passed_through() || !only_read::ask(own)?)
        };
        Ok(if transaction::current_subtransaction() != Subtransaction::TOP {
            Some("a snapshot cannot be exported within a savepoint")
        } else if transaction::isolation() == Isolation::Serializable {
            // The remote would not know that the parts were read by the transaction that goes on to write.
            Some("the transaction is serializable")
        } else if own.server_version() < OLDEST_REMOTE {
            Some("the remote is older than PostgreSQL 14")
        } else if own.is_streaming() {
            Some("its connection is busy with another scan")
        } else if !own.is_reserved() && has_acted()? {
            Some("the transaction has written or locked on this server")
        } else {
            None
        })
    }

    fn own_part(&self) -> Result<Part, Unsplit> {
        let Self { own, mapping, .. } = *self;
        if own.is_reserved() {
            Ok(Part::Exports)
        } else if begin::follows_read_committed(mapping) {
            Ok(Part::None)
        } else if !mapping.options.flag(TWO_PHASE_COMMIT) || transaction::is_read_only_throughout()
        {
            Ok(Part::Exports)
        } else if own.in_transaction() || mapping.server.has_global_snapshot {
            Err("the transaction has its snapshot already, and may yet have to be prepared")
        } else {
            Ok(Part::Imports)
        }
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

    /// Locks the table, and gives its OID and its number of pages.
    fn measure(&self) -> Result<Result<(u32, u64), Unsplit>> {
        let explain = self.request(format!("EXPLAIN (COSTS OFF) {}", self.query.sql));
        let explain = Request { params: self.query.params.clone(), ..explain };
        let locked = self.own.submit(self.lock())?;
        let tickets = self
            .own
            .submit_and_undo(vec![self.request(PROBE).with_texts(&[self.table])?, explain])?;
        locked.finish()?;
        // A query that cannot even be planned will say so itself.
        let [probe, plan] = [0, 1].map(|at| tickets[at].text_rows().unwrap_or_default());
        let found = probe
            .first()
            .filter(|row| row.is_true(1))
            .and_then(|row| Some((row.is_true(0), row.parse(2)?, row.parse(3)?)));
        Ok(match found {
            _ if self.own.is_pooled() => Err("the remote is behind a pooler"),
            None => Err("the remote user may not measure the table or export a snapshot"),
            Some((false, ..)) => Err(NOT_PLAIN),
            Some((_, _, pages)) if connections_worth(pages) < 2 => Err(TOO_SMALL),
            // Each part would go through the same index entries.
            _ if !plan.iter().any(|line| line.text(0).contains("Seq Scan on ")) => Err(INDEXED),
            Some((_, oid, pages)) => Ok((oid, pages)),
        })
    }

    /// Gives the helpers that have the snapshot and the lock.
    fn share_snapshot(&self, part: Part, mut helpers: Vec<Helper>) -> Result<Vec<Helper>> {
        let exporter = if part == Part::Exports { None } else { helpers.pop() };
        let export = self.request("SELECT pg_catalog.pg_export_snapshot()");
        let exported = |ticket: Ticket| Ok(ticket.text_rows()?[0].text(0).to_owned());
        let snapshot = match &exporter {
            None => exported(self.own.submit(export)?)?,
            Some(Helper(connection)) => {
                let locked = connection.submit(self.lock_at_once());
                match locked.and_then(|_| exported(connection.submit(export)?)) {
                    Ok(snapshot) if self.reaches_own_server(connection) => snapshot,
                    _ => return Ok(Vec::new()),
                }
            }
        };
        if part == Part::Imports {
            // It has only measured the table, whose lock the exporter now holds.
            _ = self.own.end_transaction("ROLLBACK");
            if self.import(&snapshot, slice::from_ref(self.own))? == [false] {
                _ = self.own.end_transaction("ROLLBACK");
                return Ok(Vec::new());
            }
        }
        let connections: Vec<_> = helpers.iter().map(|helper| helper.0.clone()).collect();
        let outcomes = helpers.into_iter().zip(self.import(&snapshot, &connections)?);
        Ok(outcomes
            .filter_map(|(helper, has_joined)| has_joined.then_some(helper))
            .chain(exporter)
            .collect())
    }

    /// Tells of each whether it has imported the snapshot and locked the table. None has a transaction yet.
    fn import(&self, snapshot: &str, importers: &[Rc<Connection>]) -> Result<Vec<bool>> {
        let import = self.request(format!("SET TRANSACTION SNAPSHOT {}", literal(snapshot)));
        let import = Request { precedes_snapshot: true, effect: Effect::None, ..import };
        let join = |importer: &Rc<Connection>| {
            importer.submit(import.clone()).and_then(|_| importer.submit(self.lock_at_once())).ok()
        };
        let tickets: Vec<_> = importers.iter().map(join).collect();
        wait::for_tickets(tickets.iter().flatten())?;
        let has_joined =
            |it: Ticket| it.count().is_some() && self.reaches_own_server(&it.connection);
        Ok(tickets.into_iter().map(|ticket| ticket.is_some_and(has_joined)).collect())
    }

    /// A list of hosts may have led to another, which can even have a snapshot of the same name.
    fn reaches_own_server(&self, connection: &Connection) -> bool {
        let instance = |it: &Connection| it.remote_backend().map(|backend| backend.instance);
        instance(connection) == instance(self.own)
    }
}
