//! The requests in flight on one libpq connection, in the order that their replies will come.
//!
//! ```text
//!             start_copy (queue empty)        CopyInResponse
//! Pipelining --------------------------> CopyStarting ---> Copying
//!      ^                                      | error         | end_copy
//!      +------------ the COPY's result -------+--- CopyEnding +
//! ```

use std::{
    cell::RefCell,
    collections::VecDeque,
    rc::{Rc, Weak},
    time::Instant,
};

use super::{
    Effect, Meter, Request, diagnostics, drift,
    inbox::{Completion, Inbox},
    prepared::{Advice, Prepared},
};
use crate::{
    options::settings::LOG_MIN_DURATION,
    pg::{Error, Severity, SqlState, text},
    pq::{self, Failure, Interest, Outcome, Status},
};

/// Rows in each of libpq's results. Their width is not known in time, so this bounds memory.
const CHUNK_ROWS: i32 = 8;
/// A reader gets its turn once this much has arrived for it.
const TURN_BYTES: usize = 32 << 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// Starts the transaction. Were it to fail, what follows would run outside of one.
    Begin,
    /// Goes with `Begin`, and is not sent again on a new connection.
    Setup,
    /// Keeps the transaction in step, and takes no time.
    Housekeeping,
    /// Ends a failed state, as ROLLBACK TO does.
    Recovery,
    /// Leaves no transaction open, even if it fails: COMMIT, ROLLBACK and the like.
    End,
    /// Has the remote keep the statement that went before.
    Prepare,
    Work,
}

pub struct Entry {
    pub request: Request,
    pub role: Role,
    pub inbox: Weak<RefCell<Inbox>>,
    sent: Instant,
    answered: bool,
}

impl Entry {
    /// Whether it is a transaction by itself, of which no row has arrived.
    pub fn is_unheard_and_alone(&self) -> bool {
        self.request.stands_alone
            && self.inbox.upgrade().is_some_and(|inbox| inbox.borrow().types.is_none())
    }

    pub fn fail(&self, error: &Error) {
        if let Some(inbox) = self.inbox.upgrade() {
            inbox.borrow_mut().end.get_or_insert_with(|| Err(error.clone()));
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Pipelining,
    CopyStarting,
    Copying,
    CopyEnding,
}

pub enum Progress {
    Made,
    /// This inbox has grown enough for its owner to have a turn, or for it to be spooled.
    Filled(Rc<RefCell<Inbox>>),
    Blocked(Interest),
    Idle,
}

pub struct Queue {
    pub libpq: pq::Connection,
    pub mode: Mode,
    /// Why the remote transaction refuses statements, until it is rolled back.
    pub failure: Option<Error>,
    /// Why the remote would not begin a transaction, for which the link is given up.
    pub refusal: Option<Error>,
    /// `None` stands for a Sync.
    entries: VecDeque<Option<Entry>>,
    head_begun: bool,
    /// The SQL of the remote's unnamed statement, which can run again without being parsed.
    parsed: Option<Rc<str>>,
    pub prepared: Prepared,
    broken: Option<Failure>,
    meter: Meter,
}

impl Queue {
    pub fn new(mut libpq: pq::Connection, meter: Meter) -> Self {
        let broken = libpq.set_pipelined(true).err();
        let (mode, entries) = (Mode::Pipelining, VecDeque::new());
        Self {
            libpq,
            mode,
            failure: None,
            refusal: None,
            entries,
            head_begun: false,
            parsed: None,
            prepared: Prepared::default(),
            broken,
            meter,
        }
    }

    /// Keeps a failure for `advance` to report, so that a lost link is handled in one place.
    pub fn note<T>(&mut self, result: Result<T, Failure>) -> Option<T> {
        result.map_err(|failure| self.broken.get_or_insert(failure)).ok()
    }

    pub fn push(&mut self, request: Request, role: Role, inbox: Weak<RefCell<Inbox>>) {
        let advice = if request.stands_alone || request.may_be_kept {
            self.prepared.advise(&request.sql)
        } else {
            Advice::Parse
        };
        self.send(request, role, inbox, advice);
    }

    fn send(&mut self, request: Request, role: Role, inbox: Weak<RefCell<Inbox>>, advice: Advice) {
        let is_parsed = self.parsed.as_ref().is_some_and(|sql| Rc::ptr_eq(sql, &request.sql));
        let statement = match &advice {
            Advice::Run(name) => pq::Statement::Named(name),
            _ if is_parsed => pq::Statement::Named(c""),
            _ => pq::Statement::Text(&text::to_c_string(&request.sql)),
        };
        let params = request.params.iter().map(|cell| cell.map(|cell| cell.as_c_str()));
        let sent = self.libpq.send(statement, params, request.binary);
        self.note(sent);
        let mut bytes = request.params.as_bytes().len();
        if let pq::Statement::Text(sql) = statement {
            (self.parsed, bytes) = (Some(request.sql.clone()), bytes + sql.count_bytes());
        }
        self.count(&request, |counters| counters.bytes_sent += bytes as u64);
        let (sql, stands_alone) = (request.sql.clone(), request.stands_alone);
        self.expect_reply(request, role, inbox);
        // Behind the statement itself, so that this fails only if that has.
        if let Advice::Keep { name, drop_others } = advice {
            if drop_others {
                let drop = Request { stands_alone, ..Request::new(Effect::None, "DEALLOCATE ALL") };
                self.send(drop, Role::Housekeeping, Weak::new(), Advice::Parse);
            }
            let sent = self.libpq.prepare(&name, &text::to_c_string(&sql));
            self.note(sent);
            self.expect_reply(
                Request { stands_alone, ..Request::new(Effect::None, sql) },
                Role::Prepare,
                Weak::new(),
            );
        }
    }

    fn expect_reply(&mut self, request: Request, role: Role, inbox: Weak<RefCell<Inbox>>) {
        let entry = Entry { request, role, inbox, sent: Instant::now(), answered: false };
        self.entries.push_back(Some(entry));
    }

    fn count(&self, request: &Request, change: impl Fn(&mut super::Counters)) {
        self.meter.add(&change);
        request.meter.iter().for_each(|meter| meter.add(&change));
    }

    /// Sends what has been pushed, as one round trip.
    pub fn dispatch(&mut self) {
        if self.mode == Mode::Pipelining && matches!(self.entries.back(), Some(Some(_))) {
            let turn = self.entries.iter().rev().map_while(Option::as_ref);
            let asker = turn.filter_map(|entry| entry.request.meter.as_ref()).next();
            for meter in asker.into_iter().chain([&self.meter]) {
                meter.add(|counters| counters.round_trips += 1);
            }
            let synced = self.libpq.sync();
            self.note(synced);
            self.entries.push_back(None);
        }
    }

    pub fn is_idle(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn unanswered(&mut self) -> impl Iterator<Item = &mut Entry> {
        self.entries.iter_mut().flatten().filter(|entry| !entry.answered)
    }

    /// Whether a Sync has gone out behind the last BEGIN, unless that has been answered.
    pub fn begin_is_in_doubt(&self) -> Option<bool> {
        let is_begin = |entry: &Entry| entry.role == Role::Begin && !entry.answered;
        let begin = self.entries.iter().rposition(|entry| entry.as_ref().is_some_and(is_begin))?;
        Some(self.entries.range(begin..).any(Option::is_none))
    }

    /// Whether the next reply is for an owner who has not yet taken its earlier rows.
    pub fn head_is_backed_up(&self) -> bool {
        let inbox = self.entries.front().and_then(|head| head.as_ref()?.inbox.upgrade());
        inbox.is_some_and(|inbox| inbox.borrow().has_rows())
    }

    pub fn into_unanswered(self) -> Vec<Entry> {
        self.entries.into_iter().flatten().filter(|entry| !entry.answered).collect()
    }

    /// Does what can be done without waiting.
    pub fn advance(&mut self) -> Result<Progress, Failure> {
        if let Some(progress) = self.deliver()? {
            return Ok(progress);
        }
        let flushed = self.libpq.flush()?;
        if flushed && (self.is_idle() || self.mode == Mode::Copying) {
            return Ok(Progress::Idle);
        }
        self.libpq.receive()?;
        let interest = Interest { socket: self.libpq.socket(), read: true, write: !flushed };
        Ok(self.deliver()?.unwrap_or(Progress::Blocked(interest)))
    }

    /// Hands out the replies that libpq has already received.
    fn deliver(&mut self) -> Result<Option<Progress>, Failure> {
        self.broken.take().map_or(Ok(()), Err)?;
        let mut progress = None;
        while let Some(head) = self.entries.front()
            && self.mode != Mode::Copying
        {
            if !std::mem::replace(&mut self.head_begun, true) && head.is_some() {
                self.libpq.deliver_in_chunks(CHUNK_ROWS);
            }
            let Some(outcome) = self.libpq.next_outcome() else { break };
            progress = Some(Progress::Made);
            match (head, outcome) {
                (Some(entry), None) if entry.answered => self.pop()?,
                (None, Some(outcome)) if outcome.status() == Status::Sync => self.pop()?,
                (_, Some(outcome))
                    if outcome.status() == Status::Error && diagnostics::is_fatal(&outcome) =>
                {
                    return Err(Failure(outcome.error_message().to_vec()));
                }
                (Some(_), Some(outcome)) => {
                    if let Some(inbox) = self.accept(&outcome)? {
                        return Ok(Some(Progress::Filled(inbox)));
                    }
                }
                (_, outcome) => {
                    let reason = outcome.map(|outcome| Failure(outcome.error_message().to_vec()));
                    return Err(reason.unwrap_or_else(|| self.libpq.failure()));
                }
            }
        }
        Ok(progress)
    }

    fn pop(&mut self) -> Result<(), Failure> {
        self.entries.pop_front();
        self.head_begun = false;
        if std::mem::replace(&mut self.mode, Mode::Pipelining) != Mode::Pipelining {
            self.libpq.set_pipelined(true)?;
        }
        Ok(())
    }

    /// Takes in one result for the statement at the head, and gives its inbox if that has filled.
    fn accept(&mut self, outcome: &Outcome) -> Result<Option<Rc<RefCell<Inbox>>>, Failure> {
        let entry = self.entries[0].as_ref().expect("a statement is at the head");
        let (inbox, status) = (entry.inbox.upgrade(), outcome.status());
        if let (Status::Rows | Status::Done, Some(inbox)) = (status, &inbox) {
            let bytes = inbox.borrow_mut().add(outcome) as u64;
            self.count(&entry.request, |counters| {
                counters.rows += outcome.rows() as u64;
                counters.bytes_received += bytes;
            });
        }
        let end = match status {
            Status::Rows => {
                // libpq puts the command tag on the last chunk, if that is not a full one.
                if let Some(inbox) = inbox.as_ref().filter(|_| !outcome.tag().is_empty()) {
                    inbox.borrow_mut().early_tag = Some(text::decode(outcome.tag()));
                }
                return Ok(inbox.filter(|inbox| inbox.borrow().bytes_in_memory() >= TURN_BYTES));
            }
            Status::CopyIn if self.mode == Mode::CopyStarting => {
                self.mode = Mode::Copying;
                return Ok(None);
            }
            Status::Done => {
                let early = inbox.as_ref().and_then(|inbox| inbox.borrow_mut().early_tag.take());
                Ok(Completion { tag: early.unwrap_or_else(|| text::decode(outcome.tag())) })
            }
            Status::Error | Status::Skipped => Err(self.error_of(entry, outcome)),
            _ => return Err(Failure(b"unexpected reply from the remote server".to_vec())),
        };
        let was_kept = end.is_err() && self.prepared.forget(&entry.request.sql);
        let is_outdated = |error: &Error| {
            [SqlState::FEATURE_NOT_SUPPORTED, SqlState::INVALID_STATEMENT_NAME]
                .contains(&error.state())
        };
        match (&end, entry.role) {
            (Ok(_), Role::Prepare) => self.prepared.confirm(&entry.request.sql),
            // Its columns have changed types. It is in no transaction, so it can simply go again.
            (Err(error), _) if was_kept && entry.is_unheard_and_alone() && is_outdated(error) => {
                let (request, inbox) = (entry.request.clone(), entry.inbox.clone());
                self.entries[0].iter_mut().for_each(|entry| entry.answered = true);
                self.push(request, Role::Work, inbox);
                return Ok(None);
            }
            (Err(error), Role::Begin) => {
                self.refusal = Some(error.clone());
                return Err(Failure(text::encode(&error.0.message).into()));
            }
            (_, Role::End) | (Ok(_), Role::Recovery | Role::Begin) => self.failure = None,
            (Err(_), _) if entry.request.stands_alone => {}
            (Err(error), _) => _ = self.failure.get_or_insert_with(|| error.clone()),
            (Ok(_), _) => {}
        }
        log_duration(entry);
        if let Some(inbox) = inbox {
            inbox.borrow_mut().end.get_or_insert(end);
        }
        self.entries[0].iter_mut().for_each(|entry| entry.answered = true);
        Ok(None)
    }

    /// A statement that was only refused because of an earlier one gets that one's error.
    fn error_of(&self, entry: &Entry, outcome: &Outcome) -> Error {
        let error = diagnostics::from_outcome(outcome, SqlState::IN_FAILED_TRANSACTION);
        if let (Some(cause), false) =
            (&self.failure, matches!(entry.role, Role::Recovery | Role::End))
        {
            return cause.clone();
        }
        self.count(&entry.request, |counters| counters.errors += 1);
        let is_generated = entry.role == Role::Work && !entry.request.is_verbatim;
        let error = if is_generated { drift::diagnose(error) } else { error };
        let sql = entry.request.on_behalf_of.as_ref().unwrap_or(&entry.request.sql);
        error.context(&format!("remote SQL command: {}", diagnostics::abridged(sql)))
    }
}

fn log_duration(entry: &Entry) {
    let Ok(threshold) = u128::try_from(LOG_MIN_DURATION.get()) else { return };
    let elapsed = entry.sent.elapsed();
    if elapsed.as_millis() >= threshold {
        let (ms, sql) = (elapsed.as_secs_f64() * 1e3, diagnostics::abridged(&entry.request.sql));
        let message = format!("remote duration: {ms:.3} ms  statement: {sql}");
        diagnostics::defer(Severity::Log, Error::new(SqlState::SUCCESS, message));
    }
}
