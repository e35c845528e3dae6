//! One connection: its link, its remote transaction, and what happens when the link is lost.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    time::{Duration, Instant},
};

use super::{
    activity::{self, RemoteBackend},
    begin::{Phase, RemoteSession, RemoteTransaction},
    connect::{self, Opened},
    stats,
};
use crate::{
    options::{Mapping, settings::LOG_MIN_DURATION},
    pg::{self, Error, Result, Severity},
    pq::Failure,
    wire::{
        Entry, Link, Meter, Mode, Progress, Request, Role, Transaction, diagnostics,
        settings::{self, Values},
    },
};

pub struct Connection {
    /// The options that it was opened with. They hold until it is closed.
    pub mapping: Rc<Mapping>,
    /// The mapping of the role that used it last, whom a new link must suit.
    pub(super) user: RefCell<Rc<Mapping>>,
    pub meter: Meter,
    /// The server or the mapping has been altered, so this closes once its transaction ends.
    pub outdated: Cell<bool>,
    pub(super) reservation: Cell<Reservation>,
    /// The local transaction awaits its commit, or has had it prepared.
    pub(super) is_committing: Cell<bool>,
    /// How many commits had been left in doubt when it last found none to be so on its server.
    pub(super) settled_doubts: Cell<Option<u64>>,
    pub(super) cursors_declared: Cell<u64>,
    /// When the remote was last asked whether it has deferrable triggers, and its answer.
    pub(super) has_deferrable: Cell<Option<(Instant, bool)>>,
    /// Never borrowed across a wait, where an error or another user may come in.
    pub(super) state: RefCell<State>,
    /// Notices and lines for the log, until a wait that may report them or the transaction's end.
    unreported: RefCell<Vec<(Severity, Error)>>,
}

/// Whether its transaction is that of one read.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reservation {
    None,
    /// For a [`SharedSnapshot`](super::SharedSnapshot).
    Held,
    /// That read is over, and the transaction has yet to be ended.
    Released,
    /// For a [`Helper`](super::split::Helper).
    Helping,
    /// That scan wants no more of it, and it may still be at work.
    Abandoned,
}

pub(super) struct State {
    /// The error is why the link was lost.
    pub remote: Result<RemoteSession>,
    /// It outlasts a lost link, so that nothing goes on as if its work were still there.
    pub transaction: Option<RemoteTransaction>,
}

impl State {
    pub fn remote(&mut self) -> Result<&mut RemoteSession> {
        self.remote.as_mut().map_err(|error| error.clone())
    }
}

impl Connection {
    pub(super) fn new(mapping: Rc<Mapping>, opened: Opened) -> Self {
        let meter = Meter::default();
        let remote = Ok(RemoteSession::new(&mapping, opened, meter.clone()));
        Self {
            user: RefCell::new(mapping.clone()),
            mapping,
            meter,
            outdated: Cell::new(false),
            reservation: Cell::new(Reservation::None),
            is_committing: Cell::new(false),
            settled_doubts: Cell::new(None),
            cursors_declared: Cell::new(0),
            has_deferrable: Cell::new(None),
            state: RefCell::new(State { remote, transaction: None }),
            unreported: RefCell::default(),
        }
    }

    /// Opens connections that are not the pool's, all at once.
    pub fn open_apart(
        mappings: &[Rc<Mapping>],
        deadline: Option<Instant>,
    ) -> Vec<Result<Rc<Self>>> {
        let opened =
            connect::open_all(&mappings.iter().map(Rc::as_ref).collect::<Vec<_>>(), deadline);
        let attempts = mappings.iter().zip(opened);
        attempts.map(|(mapping, opened)| Ok(Rc::new(Self::new(mapping.clone(), opened?)))).collect()
    }

    /// Acts on the link, unless it is lost.
    pub(super) fn link<T>(&self, act: impl FnOnce(&mut Link) -> T) -> Option<T> {
        self.state.borrow_mut().remote.as_mut().ok().map(|remote| act(&mut remote.link))
    }

    /// Acts on the model of the remote transaction, if there is one.
    pub(super) fn model<T>(&self, act: impl FnOnce(&mut Transaction) -> T) -> Option<T> {
        self.state.borrow_mut().transaction.as_mut().map(|transaction| act(&mut transaction.model))
    }

    pub fn is_open(&self) -> bool {
        self.state.borrow().remote.is_ok()
    }

    pub fn in_transaction(&self) -> bool {
        self.state.borrow().transaction.is_some()
    }

    pub(super) fn is_reserved(&self) -> bool {
        matches!(self.reservation.get(), Reservation::Held | Reservation::Helping)
    }

    /// Whether every reply has been read.
    pub fn is_idle(&self) -> bool {
        self.link(|link| link.queue.is_empty()).unwrap_or(true)
    }

    /// Whether the remote may be running a statement that can take long.
    pub fn is_working(&self) -> bool {
        self.link(|link| link.mode != Mode::Pipelining || link.queue.awaits(Role::Work))
            .unwrap_or(false)
    }

    /// Whether it is sending all the rows of a query, and not just a batch of a cursor's.
    pub(super) fn is_streaming(&self) -> bool {
        self.link(|link| link.queue.awaits_whole_query()) == Some(true)
    }

    pub(super) fn has_passed_through(&self) -> bool {
        self.state.borrow().transaction.as_ref().is_some_and(|it| it.has_passed_through)
    }

    /// False until its first transaction has been answered.
    pub(super) fn is_pooled(&self) -> bool {
        self.state.borrow_mut().remote.as_mut().is_ok_and(|remote| remote.is_pooled() == Some(true))
    }

    /// Whether a transaction can begin on it without waiting for the last one to end. A pooler may hand
    /// the backend to another client as that one does.
    pub fn can_begin_at_once(&self) -> bool {
        let remote = &mut self.state.borrow_mut().remote;
        remote.as_mut().map_or(true, |remote| remote.can_begin_at_once(&self.mapping))
    }

    /// Whether an attempt could begin on it without waiting, or undoing another.
    pub fn is_free(&self) -> bool {
        self.failure().is_none()
            && !self.is_working()
            && self.model(|model| model.attempt()).flatten().is_none()
    }

    /// Whether anybody's reply is waiting to be taken, ahead of those still to come.
    pub fn is_backed_up(&self) -> bool {
        self.link(|link| link.queue.is_backed_up()).unwrap_or(false)
    }

    /// Why the remote transaction can do no more, as far as its replies have shown.
    pub(super) fn failure(&self) -> Option<Error> {
        match &self.state.borrow().remote {
            Ok(remote) => remote.link.queue.failure().cloned(),
            Err(error) => Some(error.clone()),
        }
    }

    pub fn server_version(&self) -> i32 {
        self.link(|link| link.libpq.server_version()).unwrap_or(0)
    }

    pub fn backend_pid(&self) -> Option<i32> {
        self.link(|link| link.libpq.backend_pid())
    }

    pub(super) fn remote_backend(&self) -> Option<RemoteBackend> {
        self.state.borrow_mut().remote.as_mut().ok()?.backend()
    }

    /// Tells other sessions what it is doing, and through which backend.
    pub(super) fn advertise(&self) {
        let State { remote: Ok(remote), transaction } = &mut *self.state.borrow_mut() else {
            return;
        };
        let is_in_transaction = transaction.as_ref().is_some_and(|it| it.phase != Phase::Implicit);
        let state = match remote.link.queue.awaits(Role::Work) {
            _ if self.is_committing.get() => activity::State::Committing,
            true => activity::State::Active,
            false if is_in_transaction => activity::State::InTransaction,
            false => activity::State::Idle,
        };
        let has_backend = remote.is_exclusive()
            || is_in_transaction
            || self.is_committing.get() && !remote.link.queue.is_empty();
        let backend = remote.backend().unwrap_or_default();
        remote.listing.update(
            state,
            RemoteBackend { pid: if has_backend { backend.pid } else { 0 }, ..backend },
        );
    }

    /// Whether the remote has hung up, as far as the operating system knows.
    pub fn peer_has_closed(&self) -> bool {
        self.link(|link| pg::wait::peer_has_closed(link.libpq.socket())).unwrap_or(true)
    }

    /// Sends what has been submitted, without waiting for anything.
    pub fn dispatch(&self) {
        self.link(Link::dispatch);
        self.advertise();
    }

    fn step(&self) -> Result<Progress, Failure> {
        let step = self.link(|link| {
            let threshold = u64::try_from(LOG_MIN_DURATION.get()).ok();
            link.log_min_duration = threshold.map(Duration::from_millis);
            link.dispatch();
            let progress = link.advance();
            self.unreported.borrow_mut().extend(link.take_reports());
            progress
        });
        self.advertise();
        step.unwrap_or(Ok(Progress::Idle))
    }

    /// Sends and reads what it can without waiting. A lost link is reported through the tickets.
    pub(super) fn advance_quietly(&self) -> Progress {
        self.step().unwrap_or_else(|failure| {
            let (error, unheard) = self.lose(&failure);
            unheard.iter().for_each(|entry| entry.fail(&error));
            Progress::Made
        })
    }

    /// The same, but it may wait until `deadline` to replace a cached link that turns out dead.
    pub(super) fn advance(&self, deadline: Option<Instant>) -> Progress {
        self.step().unwrap_or_else(|failure| {
            let settings = self.state.borrow_mut().remote().map(|remote| remote.settings.clone());
            let (_, unheard) = self.lose(&failure);
            if !unheard.is_empty() {
                self.send_again(unheard, &settings.unwrap_or_default(), deadline);
            }
            Progress::Made
        })
    }

    /// Gives up the link, and fails what was in flight. But a cached link that died before answering
    /// BEGIN has committed nothing, so that transaction's requests are given back instead.
    fn lose(&self, failure: &Failure) -> (Error, Vec<Entry>) {
        let refusal = self.link(|link| link.refusal.take()).flatten();
        let error =
            refusal.unwrap_or_else(|| diagnostics::lost(&self.mapping.server.name, failure));
        self.meter.add(|counters| counters.errors += 1);
        let remote = std::mem::replace(&mut self.state.borrow_mut().remote, Err(error.clone()));
        let Ok(RemoteSession { link, was_cached, .. }) = remote else { return (error, Vec::new()) };
        let (mut lost, mut unheard) = link.queue.into_unanswered();
        if !was_cached || link.is_garbled || !self.in_transaction() {
            lost.append(&mut unheard);
        }
        lost.iter().for_each(|entry| entry.fail(&error));
        (error, unheard)
    }

    /// `of_session` are the settings that the lost session had, and that the requests count on.
    fn send_again(&self, entries: Vec<Entry>, of_session: &Values, deadline: Option<Instant>) {
        if let Err(error) = self.reopen(deadline) {
            return entries.iter().for_each(|entry| entry.fail(&error));
        }
        let State { remote: Ok(remote), transaction: Some(transaction) } =
            &mut *self.state.borrow_mut()
        else {
            unreachable!("the link is new, and the transaction is the one that was unheard")
        };
        // The model stays, since the commands that made it are among those that go again.
        let precedes_snapshot = entries.iter().any(|entry| entry.request.precedes_snapshot);
        transaction.phase =
            remote.begin(&self.mapping, self.is_reserved(), precedes_snapshot).phase;
        for command in settings::commands("SET LOCAL", &Values::default(), of_session) {
            remote.link.command(command, Role::Setup);
        }
        for Entry { request, role, inbox, .. } in entries {
            if !matches!(role, Role::Begin | Role::Setup | Role::Prepare) {
                remote.link.push(Request { stands_alone: false, ..request }, role, inbox);
            }
        }
    }

    pub(super) fn reopen(&self, deadline: Option<Instant>) -> Result<()> {
        // The user's mapping may have been altered, and others who share this must not get its login.
        let user = Some(self.user.borrow().clone()).filter(|user| user.login == self.mapping.login);
        let user = user.unwrap_or_else(|| self.mapping.clone());
        let opened = connect::open_all(&[&user], deadline).remove(0)?;
        self.state.borrow_mut().remote =
            Ok(RemoteSession::new(&self.mapping, opened, self.meter.clone()));
        Ok(())
    }

    /// Closes the link. Whatever was in flight, and any later use in this transaction, fails.
    pub fn close(&self, why: &str) {
        let error = diagnostics::lost(&self.mapping.server.name, &Failure(why.into()));
        let mut state = self.state.borrow_mut();
        if state.remote.is_ok()
            && let Ok(remote) = std::mem::replace(&mut state.remote, Err(error.clone()))
        {
            let (lost, unheard) = remote.link.queue.into_unanswered();
            lost.iter().chain(&unheard).for_each(|entry| entry.fail(&error));
        }
    }

    /// Lets a new transaction start if the link was lost before anything was done on it.
    pub(super) fn forget_if_pristine(&self) {
        let State { remote, transaction } = &mut *self.state.borrow_mut();
        transaction.take_if(|transaction| remote.is_err() && transaction.model.is_pristine());
    }

    pub(super) fn report_notices(&self) {
        for (severity, notice) in self.unreported.take() {
            pg::notice::report(severity, notice);
        }
    }

    pub(super) fn publish_counters(&self) {
        stats::add(&self.mapping.server, self.meter.take());
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.publish_counters();
    }
}
