//! The way in for requests, which keeps them in the order that local statements would take effect.

use std::rc::{Rc, Weak};

use super::{
    Attempt, Connection, OpenQuery, Ticket,
    connection::Reservation,
    flush, global_snapshot,
    send::{self, Turn},
    wait,
};
use crate::{
    pg::{Result, transaction::Subtransaction},
    wire::{Effect, Request, Role, StatementId},
};

impl Connection {
    /// Queues a statement inside the remote transaction. It leaves with the next
    /// [`dispatch`](Self::dispatch), or when somebody waits.
    pub fn submit(self: &Rc<Self>, request: Request) -> Result<Ticket> {
        self.flush_pending(&request)?;
        send::send(self, request)
    }

    /// Queues a query that may be read in parts.
    pub fn declare(self: &Rc<Self>, query: Request) -> Result<OpenQuery> {
        self.flush_pending(&query.clone().at_owners_level())?;
        send::declare(self, query, Turn::Own)
    }

    /// Begins an attempt, for `first` and other requests like it to be submitted in.
    pub fn attempt(self: &Rc<Self>, first: &Request) -> Result<Attempt> {
        self.flush_pending(first)?;
        Attempt::begin(self, first)
    }

    /// Sends queries of the catalogs, whose failure leaves the transaction unharmed, and whose effects
    /// are undone.
    pub fn submit_and_undo(self: &Rc<Self>, requests: Vec<Request>) -> Result<Vec<Ticket>> {
        global_snapshot::join(self, &requests[0])?;
        // They need not see held rows, but those of outer subtransactions go ahead of a savepoint.
        flush::writes(self.mapping.login, |owner, _| owner < requests[0].level)?;
        self.open_scans_ahead_of(&requests[0])?;
        send::enter(self, &mut requests[0].clone())?;
        self.link(|link| link.command("SAVEPOINT aside", Role::Housekeeping));
        // These name built-ins with no schema, so an overload on the path could stand in for one.
        // What they read is cached, so it must not depend on the session's zone either.
        if self.mapping.server.has_open_search_path() {
            let plain = ["SET LOCAL search_path TO pg_catalog", "SET LOCAL timezone TO 'GMT'"];
            self.link(|link| link.keep_house(plain.map(String::from)));
        }
        let tickets = requests.into_iter().map(|it| Ticket::push(self, it, Role::Work)).collect();
        self.link(|link| link.roll_back_to("aside", Weak::new()));
        tickets
    }

    /// Declares the cursors that a statement has offered, and waits until they have their snapshots.
    pub fn open_scans_of(connections: &[Rc<Self>], statement: StatementId) -> Result<()> {
        let connections = wait::distinct(connections.iter().cloned());
        for connection in &connections {
            flush::open_scans(connection, |scan| scan.statement == Some(statement))?;
        }
        wait::until(&connections, || !connections.iter().any(|it| it.is_working())).map(drop)
    }

    /// Sends the pending work that `request` must not overtake.
    fn flush_pending(self: &Rc<Self>, request: &Request) -> Result<()> {
        // Its snapshot is that of another connection, which has seen to all this.
        if self.reservation.get() == Reservation::Helping {
            return Ok(());
        }
        global_snapshot::join(self, request)?;
        // A read with a transaction of its own would not see them anyway.
        if !self.is_reserved() {
            flush::writes_of_others(self.mapping.login, request.statement)?;
        }
        self.open_scans_ahead_of(request)
    }

    fn open_scans_ahead_of(self: &Rc<Self>, request: &Request) -> Result<()> {
        if self.is_reserved() {
            // Its transaction ends with its read, and would take the cursors of others along.
            Ok(())
        } else if request.effect == Effect::Write {
            flush::open_scans(self, |_| true)
        } else if request.level > self.model(|model| model.level()).unwrap_or(Subtransaction::TOP) {
            // A rollback to the new savepoint would destroy a cursor that was declared after it.
            flush::open_scans(self, |scan| scan.owner < request.level)
        } else {
            Ok(())
        }
    }
}
