//! Sets up a remote session, and begins transactions in it.

use std::{
    cell::RefCell,
    rc::{Rc, Weak},
};

use super::{
    activity::{Listing, RemoteBackend},
    connect::Opened,
};
use crate::{
    options::{Mapping, SEARCH_PATH},
    pg::{
        self,
        transaction::{self, Isolation},
        wait::ExternalFd,
    },
    query::literal,
    wire::{
        Inbox, Link, Meter, Request, Role, Transaction,
        settings::{self, Values},
    },
};

/// Whether the remote backend is ours alone, or lent by a pooler for each transaction.
enum Sharing {
    Unknown,
    /// Settings are made once for the session.
    Exclusive,
    /// Settings are made for each transaction, and nothing outlasts it.
    Pooled,
}

const WHO: &str = "SELECT pg_catalog.pg_backend_pid(), pg_catalog.pg_postmaster_start_time()";

/// An open link, and what is known of the session at its other end.
pub struct RemoteSession {
    pub link: Link,
    pub credentials_were_checked: bool,
    /// It has sat idle since an earlier transaction, so it may have died unnoticed.
    pub was_cached: bool,
    /// The followed settings that have been made for the session, which spares each transaction that.
    pub settings: Values,
    /// Those that the last transaction began with.
    last_wanted: Values,
    sharing: Sharing,
    /// The answer to [`WHO`], which is asked once, or behind a pooler in each transaction.
    who: Option<Rc<RefCell<Inbox>>>,
    /// What that answer says, once it has come.
    backend: Option<RemoteBackend>,
    pub listing: Listing,
    _descriptor: ExternalFd,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    /// It is one statement, which the remote begins and ends by itself.
    Implicit,
    /// Its BEGIN has not been answered.
    Beginning,
    Begun,
}

pub struct RemoteTransaction {
    pub phase: Phase,
    pub model: Transaction,
    /// Its commit can fail, even if it has only read.
    pub is_serializable: bool,
    /// A user's own statement may have left something in the session.
    pub has_passed_through: bool,
    pub has_snapshot: bool,
}

pub fn follows_read_committed(mapping: &Mapping) -> bool {
    transaction::isolation() == Isolation::ReadCommitted && mapping.server.may_read_committed()
}

impl RemoteSession {
    pub fn new(mapping: &Mapping, opened: Opened, meter: Meter) -> Self {
        Self {
            link: Link::new(opened.libpq, meter),
            credentials_were_checked: opened.credentials_were_checked,
            was_cached: false,
            settings: Values::default(),
            last_wanted: Values::default(),
            sharing: Sharing::Unknown,
            who: None,
            backend: None,
            listing: Listing::new(&mapping.server),
            _descriptor: opened.descriptor,
        }
    }

    pub fn is_exclusive(&self) -> bool {
        matches!(self.sharing, Sharing::Exclusive)
    }

    /// Makes values print unambiguously, and keeps users' schemas from shadowing built-in names.
    ///
    /// They are SET commands, since a remote may have revoked `set_config()`.
    pub fn configure(&mut self, mapping: &Mapping, role: Role) {
        let schemas = mapping.options.text(SEARCH_PATH).and_then(pg::settings::split_names);
        let keeps_own_path = mapping.server.is_transparent && schemas.is_none();
        let schemas = schemas.into_iter().flatten().map(|name| format!(", {}", literal(&name)));
        let search_path = format!("search_path TO pg_catalog{}", schemas.collect::<String>());
        let search_path = (!keeps_own_path).then_some(search_path.as_str());
        let fixed = [
            "timezone TO 'GMT'",
            "datestyle TO ISO",
            "intervalstyle TO postgres",
            "extra_float_digits TO 3",
            "bytea_output TO hex",
            "array_nulls TO on",
            "xmloption TO content",
            "transform_null_equals TO off",
        ];
        // A read that stands alone has no BEGIN to name its isolation level in.
        // READ COMMITTED takes its snapshot after its locks, and so sees a table that was being rewritten.
        let isolation = match mapping.server.may_read_committed() {
            true => "default_transaction_isolation TO 'read committed'",
            false => "default_transaction_isolation TO 'repeatable read'",
        };
        let (scope, for_lone_reads) = match self.is_exclusive() {
            true => ("SET", Some(isolation)),
            false => ("SET LOCAL", None),
        };
        for setting in search_path.into_iter().chain(fixed).chain(for_lone_reads) {
            self.link.command(format!("{scope} {setting}"), role);
        }
        for command in settings::commands(scope, &Values::default(), &self.settings) {
            self.link.command(command, role);
        }
    }

    /// Makes the request's settings the session's, if the last transaction wanted them too. No
    /// transaction is open, and `request` is about to begin one.
    pub fn keep_steady_settings(&mut self, request: &Request) {
        let Some(wanted) = &request.settings.followed else { return };
        if self.is_exclusive() && *wanted == self.last_wanted && *wanted != self.settings {
            for command in settings::commands("SET", &self.settings, wanted) {
                self.link.command(command, Role::Begin);
            }
            self.link.dispatch();
            self.settings = wanted.clone();
        }
        self.last_wanted = wanted.clone();
    }

    pub fn can_begin_at_once(&mut self, mapping: &Mapping) -> bool {
        self.learn_sharing(mapping);
        self.link.queue.is_empty() || self.is_exclusive()
    }

    /// The backend that runs the current transaction, or ran the last.
    pub fn backend(&mut self) -> Option<RemoteBackend> {
        if self.backend.is_none() {
            let answer = self.who.as_ref()?.borrow();
            let mut values = answer.values();
            let pid = u32::from_be_bytes(values.next()?.try_into().ok()?);
            let instance = i64::from_be_bytes(values.next()?.try_into().ok()?);
            self.backend = Some(RemoteBackend { instance, pid });
        }
        self.backend
    }

    /// A pooler announces a process ID of its own making.
    pub fn is_pooled(&mut self) -> Option<bool> {
        Some(self.backend()?.pid != self.link.libpq.backend_pid() as u32)
    }

    /// Acts on the first answer about the backend, if it has come. No transaction is open.
    fn learn_sharing(&mut self, mapping: &Mapping) {
        let has_ended = |answer: &Rc<RefCell<Inbox>>| answer.borrow().end.is_some();
        if !matches!(self.sharing, Sharing::Unknown) || !self.who.as_ref().is_some_and(has_ended) {
            return;
        }
        self.sharing = Sharing::Pooled;
        if self.is_pooled() == Some(false) {
            (self.sharing, self.link.prepared.is_possible) = (Sharing::Exclusive, true);
            // On their own, so that a rollback of the next transaction does not undo them.
            self.configure(mapping, Role::Begin);
            self.link.dispatch();
        }
    }

    /// With `is_for_one_read`, its statements share a snapshot at any isolation level. Its first request
    /// may be one that `precedes_snapshot`.
    pub fn begin(
        &mut self,
        mapping: &Mapping,
        is_for_one_read: bool,
        precedes_snapshot: bool,
    ) -> RemoteTransaction {
        let isolation = transaction::isolation();
        let level = match isolation {
            Isolation::Serializable => "SERIALIZABLE",
            _ if follows_read_committed(mapping) && !is_for_one_read => "READ COMMITTED",
            // One local statement can be several remote ones, which must share a snapshot.
            _ => "REPEATABLE READ",
        };
        let is_read_only = transaction::is_read_only_throughout();
        let mode = if is_read_only { " READ ONLY" } else { "" };
        let start = Request::command(format!("START TRANSACTION ISOLATION LEVEL {level}{mode}"));
        let start = Request { may_be_kept: true, ..start };
        self.link.push(start.clone(), Role::Begin, Weak::new());
        if !self.is_exclusive() {
            self.ask_who();
            if precedes_snapshot {
                // The question has taken one. With no Sync in between, a pooler keeps to the backend.
                self.link.command("COMMIT", Role::Setup);
                self.link.push(start, Role::Begin, Weak::new());
            }
            self.configure(mapping, Role::Setup);
        }
        RemoteTransaction {
            phase: Phase::Beginning,
            model: Transaction::new(is_read_only, self.settings.clone()),
            is_serializable: isolation == Isolation::Serializable,
            has_passed_through: false,
            has_snapshot: false,
        }
    }

    /// The answer must not be held back, since what follows may wait for a lock in a deadlock.
    fn ask_who(&mut self) {
        let (question, answer) =
            (Request { binary: true, is_urgent: true, ..Request::command(WHO) }, Rc::default());
        self.link.push(question, Role::Setup, Rc::downgrade(&answer));
        (self.who, self.backend) = (Some(answer), None);
    }

    /// `None` if the statement would need a mode or a setting, which only a real one can hold.
    pub fn begin_implicitly(&self, request: &Request) -> Option<RemoteTransaction> {
        let needs_nothing = self.is_exclusive()
            && transaction::isolation() == Isolation::ReadCommitted
            && !request.is_read_only
            && request.settings.lock_timeout.is_none()
            && request.settings.followed.as_ref().is_none_or(|wanted| *wanted == self.settings);
        needs_nothing.then(|| RemoteTransaction {
            phase: Phase::Implicit,
            model: Transaction::default(),
            is_serializable: false,
            has_snapshot: true,
            has_passed_through: false,
        })
    }
}

impl RemoteTransaction {
    /// Whether a statement pushed now is sure to run inside the transaction or not at all.
    pub fn has_begun(&mut self, link: &Link) -> bool {
        if self.phase == Phase::Beginning {
            match link.queue.begin_is_in_doubt() {
                Some(is_in_doubt) => return !is_in_doubt,
                None => self.phase = Phase::Begun,
            }
        }
        true
    }
}
