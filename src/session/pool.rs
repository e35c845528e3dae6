//! Finds, opens and retires the connections of each login.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
    slice,
    time::Instant,
};

use super::{Connection, cancel, connect, connection::Reservation, credentials, quiet, state};
use crate::{
    options::{KEEP_CONNECTIONS, Login, Mapping},
    pg::{Error, Result, SqlState, cache::Change, transaction},
};

/// The login whose connection the mapping uses. Within a remote transaction, that stays what it was.
pub fn login(mapping: &Mapping) -> Login {
    state::with(|session| {
        let is_in_use = |login: &&Login| {
            **login != mapping.login
                && session.connections.get(login).is_some_and(|it| it.in_transaction())
        };
        *session
            .transaction
            .logins
            .get(&mapping.id.into())
            .filter(is_in_use)
            .unwrap_or(&mapping.login)
    })
}

/// The mapping's connection, opened if need be.
pub fn get(mapping: &Rc<Mapping>) -> Result<Rc<Connection>> {
    let connection = match cached(mapping) {
        Some(usual) if usual.is_reserved() => swap_with_spare(mapping)?,
        Some(usual) => usual,
        None => {
            let failed = state::with(|it| it.transaction.unreachable.remove(&mapping.id.into()));
            if let Some((_, error)) = failed.filter(|(at, _)| *at == transaction::statement_start())
            {
                return Err(error);
            }
            add(mapping, connect::open_all(&[mapping], None).remove(0)?)
        }
    };
    permit(&connection, mapping)?;
    state::with(|it| it.transaction.logins.insert(mapping.id.into(), connection.mapping.login));
    Ok(connection)
}

/// Roles share a connection, so each use is checked.
pub(super) fn permit(connection: &Connection, mapping: &Rc<Mapping>) -> Result<()> {
    let checked = connection.state.borrow_mut().remote()?.credentials_were_checked;
    credentials::permit_use(mapping, checked)?;
    connection.user.replace(mapping.clone());
    Ok(())
}

/// Their snapshots must serve no other statement, and their table locks could block its connection.
fn end_finished_reads() {
    stop_abandoned();
    let finished = state::connections(|it| it.reservation.get() == Reservation::Released);
    finished.iter().for_each(Connection::end_read);
}

/// Rolls back the helpers that their scans have left. Never raises.
pub fn stop_abandoned() {
    let abandoned = state::connections(|it| it.reservation.get() == Reservation::Abandoned);
    if abandoned.is_empty() {
        return;
    }
    cancel::interrupt(&abandoned, Instant::now() + quiet::PATIENCE, |_| true);
    cancel::close_if_working(&abandoned);
    for connection in abandoned {
        connection.reservation.set(Reservation::None);
        if connection.in_transaction() {
            _ = connection.end_transaction("ROLLBACK");
        }
    }
}

fn idle_spares(mapping: &Mapping) -> Vec<Rc<Connection>> {
    let is_idle = |it: &&Rc<Connection>| {
        it.mapping.login == mapping.login && !it.is_reserved() && !is_spent(it)
    };
    state::with(|session| session.spares.iter().filter(is_idle).cloned().collect())
}

/// Up to `count` spares, so long as the login then has at `most` so many helping. Those that cannot be
/// opened by `deadline` are done without.
pub(super) fn spares_to_help(
    mapping: &Rc<Mapping>,
    count: usize,
    most: usize,
    deadline: Instant,
) -> Vec<Rc<Connection>> {
    end_finished_reads();
    let is_helping = |it: &Connection| {
        it.mapping.login == mapping.login && it.reservation.get() == Reservation::Helping
    };
    let count = count.min(most.saturating_sub(state::connections(is_helping).len()));
    let mut spares = idle_spares(mapping);
    spares.truncate(count);
    let missing = vec![mapping.clone(); count - spares.len()];
    for opened in Connection::open_apart(&missing, Some(deadline)).into_iter().flatten() {
        state::with(|session| session.spares.push(opened.clone()));
        spares.push(opened);
    }
    spares.retain(|spare| permit(spare, mapping).is_ok());
    spares
}

/// A connection beside the mapping's usual one, in no transaction.
pub(super) fn spare(mapping: &Rc<Mapping>) -> Result<Rc<Connection>> {
    let spare = match idle_spares(mapping).into_iter().next() {
        Some(spare) => spare,
        None => {
            let spare = Connection::open_apart(slice::from_ref(mapping), None).remove(0)?;
            state::with(|session| session.spares.push(spare.clone()));
            spare
        }
    };
    permit(&spare, mapping).map(|()| spare)
}

/// Leaves the usual connection to the read that has reserved it.
fn swap_with_spare(mapping: &Rc<Mapping>) -> Result<Rc<Connection>> {
    let spare = spare(mapping)?;
    state::with(|session| {
        session.spares.retain(|each| !Rc::ptr_eq(each, &spare));
        session.spares.extend(session.connections.insert(mapping.login, spare.clone()));
    });
    Ok(spare)
}

/// Whether an open query has a transaction of its own on the mapping's server.
pub fn has_reserved(mapping: &Mapping) -> bool {
    !state::connections(|it| it.is_reserved() && it.mapping.server.id == mapping.server.id)
        .is_empty()
}

/// Opens whichever connections are missing, all at once. A failure waits for its [`get`], and one
/// that is not open by `deadline` is left to it.
pub fn open_together<'a>(
    mappings: impl IntoIterator<Item = &'a Rc<Mapping>>,
    deadline: Option<Instant>,
) {
    let mut missing: BTreeMap<_, _> = mappings.into_iter().map(|it| (it.login, it)).collect();
    missing.retain(|_, mapping| cached(mapping).is_none() && !has_failed(mapping));
    let wanted: Vec<_> = missing.values().map(|mapping| &***mapping).collect();
    for (mapping, attempt) in missing.values().zip(connect::open_all(&wanted, deadline)) {
        match attempt {
            Ok(opened) => _ = add(mapping, opened),
            Err(error) => remember_failure(mapping, error),
        }
    }
}

/// Whether this statement has failed to connect, and [`get`] has yet to say so.
pub fn has_failed(mapping: &Mapping) -> bool {
    let (id, now) = (mapping.id.into(), transaction::statement_start());
    state::with(|it| it.transaction.unreachable.get(&id).is_some_and(|(at, _)| *at == now))
}

/// Only a failure that any role would meet is kept.
pub fn remember_failure(mapping: &Mapping, error: Error) {
    if [SqlState::UNABLE_TO_CONNECT, SqlState::FEATURE_NOT_SUPPORTED].contains(&error.state()) {
        let failure = (transaction::statement_start(), error);
        state::with(|session| session.transaction.unreachable.insert(mapping.id.into(), failure));
    }
}

fn add(mapping: &Rc<Mapping>, opened: connect::Opened) -> Rc<Connection> {
    let connection = Rc::new(Connection::new(mapping.clone(), opened));
    let _spent = state::with(|it| it.connections.insert(mapping.login, connection.clone()));
    connection
}

/// The mapping's usual connection, if it has one that can be used.
pub fn cached(mapping: &Mapping) -> Option<Rc<Connection>> {
    end_finished_reads();
    let login = login(mapping);
    let connection = state::with(|session| session.connections.get(&login).cloned())?;
    connection.forget_if_pristine();
    (!is_spent(&connection)).then_some(connection)
}

fn is_spent(connection: &Connection) -> bool {
    !connection.in_transaction()
        && !connection.is_reserved()
        && (connection.outdated.get() || !connection.is_open())
}

/// Those that are open, or that a transaction still depends on.
pub fn all() -> Vec<Rc<Connection>> {
    retire(is_spent);
    state::connections(|_| true)
}

pub fn in_transaction() -> Vec<Rc<Connection>> {
    state::connections(Connection::in_transaction)
}

/// Adds what the connections have counted to their servers' totals.
pub fn publish_counters() {
    state::connections(|_| true).iter().for_each(|connection| connection.publish_counters());
}

/// Closes connections that are in no transaction. Never raises.
pub fn disconnect(connections: &[Rc<Connection>]) {
    quiet::drain(connections);
    connections.iter().for_each(|connection| connection.close("It was closed on request."));
}

pub(super) fn retire(is_unwanted: impl Fn(&Connection) -> bool) {
    let unwanted = state::connections(&is_unwanted);
    if !unwanted.is_empty() {
        let is_kept = |each: &Rc<_>| !unwanted.iter().any(|it| Rc::ptr_eq(it, each));
        state::with(|session| {
            session.connections.retain(|_, each| is_kept(each));
            session.spares.retain(is_kept);
        });
        disconnect(&unwanted);
    }
}

/// Reports what is left to report, and closes those that are not to be kept, once the local
/// transaction has ended. Never raises.
pub(super) fn tidy() {
    for connection in state::connections(|_| true) {
        connection.reservation.set(Reservation::None);
        connection.is_committing.set(false);
        connection.advertise();
        connection.report_notices();
        connection.publish_counters();
    }
    // One spare for a login saves the next transaction from connecting. More would seldom be used, and would
    // take the remote's connections from others.
    let (mut seen, mut surplus) = (BTreeSet::new(), state::with(|session| session.spares.clone()));
    surplus.retain(|spare| !seen.insert(spare.mapping.login));
    retire(|each| {
        is_spent(each)
            || !each.mapping.options.flag(KEEP_CONNECTIONS)
            || surplus.iter().any(|spare| std::ptr::eq(&**spare, each))
    });
}

pub fn on_catalog_change(change: Change) {
    state::with(|session| {
        session.transaction.unreachable.clear();
        for connection in session.connections.values().chain(&session.spares) {
            if connection.mapping.defined_by.iter().any(|row| change.concerns(*row)) {
                connection.outdated.set(true);
            }
        }
    });
}
