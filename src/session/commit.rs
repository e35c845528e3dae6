//! Commits remote transactions, just before the local one commits.

use std::rc::Rc;

use super::{
    Connection, Ticket,
    cancel::{self, Waited},
    deferred,
    global_snapshot::{history::Commits, lease::Turn},
    moves, only_read, pool, send, state, two_phase,
};
use crate::{
    options::{PARALLEL_COMMIT, TWO_PHASE_COMMIT},
    pg::{Error, Result, SqlState, transaction},
    wire::{Effect, Request},
};

pub fn commit_remotes() -> Result<()> {
    pool::stop_abandoned();
    cancel::undo_attempts(&pool::in_transaction());
    let (awaited, plain_readers): (Vec<_>, Vec<_>) =
        pool::in_transaction().into_iter().partition(|each| must_be_awaited(each));

    // 1. Nothing is committed anywhere if it is already certain that some part cannot be.
    awaited.iter().try_for_each(|connection| commit_blocker(connection).map_or(Ok(()), Err))?;

    awaited.iter().filter(|each| effect(each) == Effect::Write).for_each(follow_settings);

    // 2. These have nothing to keep, so their answers are read when they are next used.
    plain_readers.iter().for_each(|connection| _ = connection.end_transaction("COMMIT"));
    if !awaited.iter().any(|each| can_prepare(each)) {
        moves::announce();
        return commit_in_one_phase(awaited);
    }

    // 3. Whatever can still fail goes before the first commit that cannot be taken back.
    let (mut writers, readers) = tell_writers_from_readers(awaited)?;
    commit_in_one_phase(readers)?;
    // Recording the decisions is a local write, but none that a reader could miss.
    let turn = turn_for(&writers);
    if needs_two_phases(&writers) {
        two_phase::prepare(&writers.extract_if(.., |each| can_prepare(each)).collect::<Vec<_>>())?;
    }
    if let Some(turn) = turn {
        fire_deferred(&writers)?;
        turn.take();
        state::with(|session| session.transaction.turn = Some(turn));
    }
    moves::announce();
    commit_in_one_phase(writers)
}

/// Readers wait for a commit that has its turn, so it must not wait for their locks in a deferred check.
fn fire_deferred(unprepared: &[Rc<Connection>]) -> Result<()> {
    deferred::inquire(unprepared)?;
    unprepared.iter().filter(|each| each.may_defer()).try_for_each(|connection| {
        let fire = Request::following(
            &connection.mapping.server,
            Effect::None,
            "SET CONSTRAINTS ALL IMMEDIATE",
        );
        send::send(connection, fire)?.finish().map(drop)
    })
}

/// `None` unless it has written to a server with `global_snapshot`.
fn turn_for(writers: &[Rc<Connection>]) -> Option<Turn> {
    let global =
        writers.iter().map(|each| &each.mapping.server).filter(|it| it.has_global_snapshot);
    let servers =
        Some(global.map(|server| server.id).collect::<Vec<_>>()).filter(|it| !it.is_empty())?;
    let local_writer = if transaction::has_written() { transaction::full_id() } else { 0 };
    let kind =
        if servers.len() > 1 || local_writer != 0 { Commits::Spanning } else { Commits::Any };
    Some(Turn { servers, kind, local_writer })
}

/// Ends the remote transactions ahead of a local PREPARE TRANSACTION, whose outcome they could not follow.
pub fn commit_readers() -> Result<()> {
    for connection in pool::in_transaction() {
        let server = &connection.mapping.server;
        let (done, hint) = match server.is_transparent {
            false => {
                ("used", "Set the option transparent to prepare a transaction that only reads.")
            }
            true if only_read::ask(&connection)? => continue,
            true => ("written or locked", "Use the option two_phase_commit and a plain COMMIT."),
        };
        let message =
            format!("cannot PREPARE a transaction that has {done} postgres_fdw_rs foreign tables");
        let error = Error::new(SqlState::FEATURE_NOT_SUPPORTED, message);
        return Err(error.detail(format!("They are on server \"{}\".", server.name)).hint(hint));
    }
    commit_remotes()
}

/// Deferred triggers see the settings as they are at the commit.
fn follow_settings(connection: &Rc<Connection>) {
    let wanted = Request::following(&connection.mapping.server, Effect::None, "").settings;
    if wanted.followed.is_some() {
        let commands = connection.model(|model| model.settings.follow(&wanted));
        connection.link(|link| link.keep_house(commands.into_iter().flatten()));
    }
}

fn effect(connection: &Connection) -> Effect {
    connection.model(|model| model.effect).unwrap_or_default()
}

/// Only the commit of a read of plain tables cannot fail. A view can write, and with no transaction
/// ID to show for it if it does so through the remote's own foreign table.
fn must_be_awaited(connection: &Connection) -> bool {
    effect(connection) > Effect::PlainRead || is_serializable(connection)
}

fn is_serializable(connection: &Connection) -> bool {
    connection.state.borrow().transaction.as_ref().is_some_and(|it| it.is_serializable)
}

/// Why the transaction cannot commit, if that is already known.
fn commit_blocker(connection: &Rc<Connection>) -> Option<Error> {
    if connection.peer_has_closed() {
        connection.close("The remote server closed the connection.");
    }
    let cause = connection.failure()?;
    if !connection.is_open() {
        return Some(cause);
    }
    let name = &connection.mapping.server.name;
    let message = format!("the transaction on server \"{name}\" has failed and cannot commit");
    let detail = format!("It failed with: {}", cause.0.message);
    Some(Error::new(SqlState::IN_FAILED_TRANSACTION, message).detail(detail))
}

fn can_prepare(connection: &Connection) -> bool {
    connection.mapping.options.flag(TWO_PHASE_COMMIT)
}

fn needs_two_phases(writers: &[Rc<Connection>]) -> bool {
    writers.iter().any(|each| can_prepare(each))
        && writers.len() + usize::from(transaction::has_written()) > 1
}

type Connections = Vec<Rc<Connection>>;

/// Where it decides between one phase and two, a remote that has only been read is asked whether it
/// has a transaction ID.
fn tell_writers_from_readers(connections: Connections) -> Result<(Connections, Connections)> {
    let (candidates, mut readers): (Vec<_>, Vec<_>) =
        connections.into_iter().partition(|each| effect(each) > Effect::PlainRead);
    if !needs_two_phases(&candidates) {
        return Ok((candidates, readers));
    }
    let (mut writers, doubtful): (Vec<_>, Vec<_>) =
        candidates.into_iter().partition(|each| effect(each) == Effect::Write);
    let ask = |connection: &Rc<Connection>| {
        let probe = Request::new(Effect::None, "SELECT pg_catalog.txid_current_if_assigned()");
        send::send(connection, probe).inspect(|_| connection.dispatch())
    };
    for probe in doubtful.iter().map(ask).collect::<Result<Vec<_>>>()? {
        let has_id = probe.text_rows()?.first().is_some_and(|row| row.get(0).is_some());
        if has_id { &mut writers } else { &mut readers }.push(probe.connection);
    }
    Ok((writers, readers))
}

/// A COMMIT that may be refused goes before the others and by itself, so that they can still be rolled
/// back. Two transactions that conflict on several servers would otherwise each lose on some and commit
/// on the rest, so all take such servers in one order, those that they wrote to last.
fn commit_in_one_phase(mut connections: Connections) -> Result<()> {
    let is_parallel = |each: &Rc<Connection>| each.mapping.options.flag(PARALLEL_COMMIT);
    let is_writing = connections.iter().any(|each| effect(each) == Effect::Write);
    if is_writing && connections.len() > 1 && connections.iter().any(is_parallel) {
        deferred::inquire(&connections)?;
    }
    connections.sort_by_key(|it| (effect(it) == Effect::Write, u32::from(it.mapping.server.id)));
    let may_be_refused = |each: &Rc<Connection>| is_serializable(each) || each.may_defer();
    let (together, in_turn): (Vec<_>, _) = connections
        .into_iter()
        .partition(|it| is_parallel(it) && !(is_writing && may_be_refused(it)));
    for group in in_turn.chunks(1).chain([&together[..]]) {
        let tickets =
            group.iter().map(|each| each.end_transaction("COMMIT")).collect::<Result<Vec<_>>>()?;
        match (cancel::await_or_pass_on(group, &tickets), tickets.iter().try_for_each(verdict)) {
            (Waited::GaveWay(deadlock), Err(error))
                if error.state() == SqlState::QUERY_CANCELED =>
            {
                return Err(deadlock);
            }
            (_, outcome) => outcome?,
        }
    }
    Ok(())
}

pub(super) fn verdict(ticket: &Ticket) -> Result<()> {
    ticket.end_or_close().map(drop).map_err(|error| {
        if error.state() != SqlState::CONNECTION_FAILURE || ticket.connection.is_open() {
            return error;
        }
        let name = &ticket.connection.mapping.server.name;
        let message =
            format!("it is unknown whether the transaction on server \"{name}\" committed");
        Error::new(SqlState::RESOLUTION_UNKNOWN, message)
            .detail(error.0.detail.unwrap_or(error.0.message))
            .hint(
                "The local transaction is rolled back. Check the remote data before trying again.",
            )
    })
}
