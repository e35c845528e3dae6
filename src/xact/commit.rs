//! Commits remote transactions, just before the local one commits.

use std::{rc::Rc, time::Instant};

use super::abort::PATIENCE;
use crate::{
    options::PARALLEL_COMMIT,
    pg::{self, Error, Result, SqlState},
    remote::{
        Connection, Ticket, Writes, pool,
        wait::{self, Patience},
    },
};

pub fn commit_remotes() -> Result<()> {
    let connections = pool::in_transaction();
    if connections.is_empty() {
        return Ok(());
    }
    let is_known = || connections.iter().all(|connection| connection.writes() != Writes::Asked);
    wait::until(&connections, Patience::Interruptible, is_known)?;
    let (writers, readers): (Vec<_>, Vec<_>) = connections
        .into_iter()
        .partition(|each| each.writes() != Writes::None || each.is_serializable());

    // Nothing is committed anywhere if it is already certain that some part cannot be.
    for connection in &writers {
        if connection.peer_has_closed() {
            connection.close("The remote server closed the connection.");
        }
        connection.doom().map_or(Ok(()), Err)?;
    }
    for connection in readers {
        // It has nothing to keep, so its answer is read when the connection is next used.
        _ = connection.end_transaction("COMMIT");
    }
    commit_in_one_phase(writers)
}

fn commit_in_one_phase(writers: Vec<Rc<Connection>>) -> Result<()> {
    let (together, in_turn): (Vec<_>, _) =
        writers.into_iter().partition(|each| each.mapping.options.flag(PARALLEL_COMMIT));
    for group in in_turn.chunks(1).chain([&together[..]]) {
        let tickets =
            group.iter().map(|each| each.end_transaction("COMMIT")).collect::<Result<Vec<_>>>()?;
        await_answers(group, &tickets)?;
        tickets.iter().try_for_each(|ticket| verdict(ticket, "COMMIT"))?;
    }
    Ok(())
}

/// A cancel is passed on to the remotes, whose answers then say what became of the commit.
fn await_answers(connections: &[Rc<Connection>], tickets: &[Ticket]) -> Result<()> {
    let answered = || tickets.iter().all(Ticket::has_ended);
    if wait::until(connections, Patience::UntilCancelled, answered)? {
        return Ok(());
    }
    pg::wait::dismiss_cancel();
    let deadline = Instant::now() + PATIENCE;
    let unanswered = tickets.iter().filter(|ticket| !ticket.has_ended());
    let unheard: Vec<_> = unanswered.filter(|ticket| !ticket.connection.cancel(deadline)).collect();
    wait::until(connections, Patience::Until(deadline), answered)?;
    for ticket in tickets.iter().filter(|ticket| !ticket.has_ended()).chain(unheard) {
        ticket.connection.close("The commit was cancelled, and the remote server did not answer.");
    }
    Ok(())
}

/// Whether the statement that ended a transaction did what its tag `expected` says.
fn verdict(ticket: &Ticket, expected: &str) -> Result<()> {
    let name = &ticket.connection.mapping.server.name;
    match ticket.end().expect("an answer came, or the link was closed") {
        Ok(completion) if completion.tag == expected => Ok(()),
        // Ending a failed transaction succeeds, with the tag ROLLBACK.
        Ok(_) => {
            let message =
                format!("the transaction on server \"{name}\" had failed, and was rolled back");
            Err(Error::new(SqlState::IN_FAILED_TRANSACTION, message))
        }
        Err(error)
            if error.state() == SqlState::CONNECTION_FAILURE && !ticket.connection.is_open() =>
        {
            let message =
                format!("it is unknown whether the transaction on server \"{name}\" committed");
            Err(Error::new(SqlState::RESOLUTION_UNKNOWN, message)
                .detail(error.0.detail.unwrap_or(error.0.message))
                .hint("The local transaction is rolled back. Check the remote data before trying again."))
        }
        Err(error) => Err(error),
    }
}
