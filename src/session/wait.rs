//! Waits on connections within a statement, and keeps them all moving meanwhile.
//!
//! A cancel or a timeout raises its error here. Where nothing may, use [`quiet`](super::quiet).

use std::{
    rc::Rc,
    time::{Duration, Instant},
};

use super::{Connection, TextRow, Ticket, deadlock::DeadlockWatch, state};
use crate::{
    codec::Cells,
    pg::{
        Error, Result, SqlState, settings,
        spool::SpoolFile,
        text,
        wait::{self, Event},
    },
    wire::{Completion, Progress, Spool, diagnostics},
};

/// How long a remote transaction is left idle while a statement is at work.
const KEEP_ALIVE: Duration = Duration::from_millis(50);

/// Keeps the remotes from seeing an idle transaction while the statement makes progress.
///
/// Stock goes to the remote for each row that it writes and each hundred that it reads, and to each
/// shard only in its turn. We may have read ahead or be holding rows back, and would otherwise trip
/// an `idle_in_transaction_session_timeout` that stock gets past.
pub fn keep_alive() {
    let now = Instant::now();
    let is_overdue = |last: Instant| now.duration_since(last) >= KEEP_ALIVE;
    let is_due = state::with(|session| {
        let is_due = session.kept_alive.is_none_or(is_overdue);
        session.kept_alive = if is_due { Some(now) } else { session.kept_alive };
        is_due
    });
    if !is_due {
        return;
    }
    for connection in state::connections(Connection::in_transaction) {
        if connection.link(|link| is_overdue(link.last_active)) == Some(true) {
            // The answers to earlier ones are read, unless rows would have to be read first.
            if !connection.is_working() {
                connection.advance_quietly();
            }
            connection.link(|link| link.sync());
        }
    }
}

fn advance(connection: &Connection, deadline: Option<Instant>) -> Result<Progress> {
    let progress = connection.advance(deadline);
    connection.report_notices();
    if let Progress::Filled(inbox) = &progress
        && inbox.borrow().bytes_in_memory() > settings::work_mem_bytes()
    {
        inbox.borrow_mut().spill(|| Box::new(SpoolFile::new()))?;
    }
    Ok(progress)
}

/// Sends what has been submitted, and reads what has already arrived.
pub fn poll(connection: &Connection) -> Result<()> {
    advance(connection, None).map(drop)
}

/// Waits until `done`. Gives false if nothing is left to wait for.
pub fn until(connections: &[Rc<Connection>], done: impl FnMut() -> bool) -> Result<bool> {
    until_deadline(connections, None, done)
}

/// Gives false at the deadline, too.
pub fn until_deadline(
    connections: &[Rc<Connection>],
    deadline: Option<Instant>,
    done: impl FnMut() -> bool,
) -> Result<bool> {
    // A wait that ends by itself is no deadlock.
    run(
        connections,
        deadline,
        deadline,
        deadline.is_none().then_some(&mut DeadlockWatch::default()),
        done,
    )
}

/// The same, but the time only wakes the caller. A dead link may take longer to be replaced. The wait
/// goes on with the next call, and so does its `watch`.
pub(super) fn until_alarm(
    connections: &[Rc<Connection>],
    alarm: Option<Instant>,
    watch: &mut DeadlockWatch,
    done: impl FnMut() -> bool,
) -> Result<bool> {
    run(connections, alarm, None, Some(watch), done)
}

fn run(
    connections: &[Rc<Connection>],
    deadline: Option<Instant>,
    connect_by: Option<Instant>,
    mut watch: Option<&mut DeadlockWatch>,
    mut done: impl FnMut() -> bool,
) -> Result<bool> {
    let mut interests = Vec::new();
    while !done() {
        wait::check_for_interrupts();
        let mut has_moved = false;
        interests.clear();
        for connection in connections {
            match advance(connection, connect_by)? {
                Progress::Made | Progress::Filled(_) => has_moved = true,
                Progress::Blocked(interest) => interests.push(interest),
                Progress::Idle => {}
            }
        }
        if has_moved {
            continue;
        }
        let started = Instant::now();
        if interests.is_empty() || deadline.is_some_and(|deadline| deadline <= started) {
            return Ok(done());
        }
        let next_check = watch.as_mut().map(|it| it.check(connections, started)).transpose()?;
        let has_others = state::with(|it| it.connections.len() + it.spares.len() > interests.len());
        let alarm = has_others
            .then(|| started + KEEP_ALIVE)
            .into_iter()
            .chain(deadline)
            .chain(next_check)
            .min();
        wait::sockets(&interests, alarm, Event::Result);
        let now = Instant::now();
        for connection in connections {
            connection.meter.add(|it| it.waited += (now - started) / connections.len() as u32);
            connection.link(|link| {
                if !link.queue.is_empty() {
                    link.last_active = now;
                }
            });
        }
        if has_others {
            keep_alive();
        }
    }
    Ok(true)
}

/// Waits for all of the statements at once. Waiting for one at a time would leave the data of the
/// others unsent.
pub fn for_tickets<'a>(tickets: impl Iterator<Item = &'a Ticket>) -> Result<()> {
    let mut unended: Vec<_> = tickets.filter(|ticket| !ticket.has_ended()).collect();
    let connections = distinct(unended.iter().map(|ticket| ticket.connection.clone()));
    let have_ended = || {
        while unended.pop_if(|ticket| ticket.has_ended()).is_some() {}
        unended.is_empty()
    };
    until(&connections, have_ended).map(drop)
}

/// Waits until any of the statements has rows or has ended.
pub fn for_any_rows(tickets: &[&Ticket]) -> Result<()> {
    let connections: Vec<_> = tickets.iter().map(|ticket| ticket.connection.clone()).collect();
    tickets[0].wait_on(&connections, || tickets.iter().any(|ticket| ticket.is_ready()))
}

pub fn distinct(connections: impl Iterator<Item = Rc<Connection>>) -> Vec<Rc<Connection>> {
    let mut connections: Vec<_> = connections.collect();
    connections.sort_by_key(Rc::as_ptr);
    connections.dedup_by_key(|connection| Rc::as_ptr(connection));
    connections
}

/// Passes on a remote error. If it suggests that a table has changed, cached catalogs are in doubt.
pub(super) fn heed(error: Error) -> Error {
    if diagnostics::suggests_drift(&error) {
        state::with(|session| session.drift_suspected = Some(Instant::now()));
    }
    error
}

impl Ticket {
    pub(super) fn wait_until(&self, done: impl Fn() -> bool) -> Result<()> {
        self.wait_on(std::slice::from_ref(&self.connection), done)
    }

    fn wait_on(&self, connections: &[Rc<Connection>], done: impl Fn() -> bool) -> Result<()> {
        if done() {
            return Ok(());
        }
        let started = Instant::now();
        if !until(connections, done)? {
            let name = &self.connection.mapping.server.name;
            let message = format!("no reply will come from server \"{name}\"");
            return Err(Error::new(SqlState::CONNECTION_FAILURE, message));
        }
        self.meter.iter().for_each(|meter| meter.add(|it| it.waited += started.elapsed()));
        Ok(())
    }

    /// Replaces `rows` with the next that arrive. After the last, gives false or the error.
    pub fn next_rows(&self, rows: &mut Cells) -> Result<bool> {
        self.wait_until(|| self.is_ready())?;
        self.inbox.borrow_mut().take(rows)?;
        if rows.is_empty() { self.finish().map(|_| false) } else { Ok(true) }
    }

    /// Waits for the end. Rows that have not been taken are kept.
    pub fn finish(&self) -> Result<Completion> {
        self.wait_until(|| self.has_ended())?;
        self.end().expect("the statement has ended").map_err(heed)
    }

    /// The whole of a small reply that was asked for in text.
    pub fn text_rows(&self) -> Result<Vec<TextRow>> {
        let (mut values, mut rows) = (Vec::new(), Cells::default());
        while self.next_rows(&mut rows)? {
            values.extend(rows.iter().map(|cell| cell.map(|cell| text::decode(cell.bytes()))));
        }
        let width = self.column_types().len().max(1);
        Ok(values.chunks(width).map(|row| TextRow(row.to_vec())).collect())
    }
}

impl Spool for SpoolFile {
    fn push(&mut self, rows: &Cells) -> Result<()> {
        self.append(rows.as_bytes())
    }

    fn pop(&mut self) -> Result<Option<Cells>> {
        Ok(self.read_next()?.map(Cells::from_bytes))
    }

    fn is_empty(&self) -> bool {
        self.is_at_end()
    }
}
