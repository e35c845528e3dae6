//! The requests in flight on one connection, in the order that their replies will come.

use std::{cell::RefCell, collections::VecDeque, rc::Weak, time::Instant};

use super::{Completion, Inbox, Request};
use crate::pg::{Error, Result, SqlState};

/// A request's part in the remote transaction.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// Starts the transaction. Were it to fail, what follows would run outside of one.
    Begin,
    /// Goes with `Begin`, and is not sent again on a new connection.
    Setup,
    /// Keeps the transaction in step, and takes no time.
    Housekeeping,
    /// Makes the savepoint of an attempt, without which a cancel would fail the transaction.
    Guard,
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
    /// Dead if nobody wants the reply.
    pub inbox: Weak<RefCell<Inbox>>,
    pub(super) sent: Instant,
    /// libpq marks the end of a statement's results apart from the last of them.
    pub(super) is_answered: bool,
}

impl Entry {
    /// Whether it is a transaction by itself, of which no row has arrived.
    pub(super) fn is_unheard_and_alone(&self) -> bool {
        self.request.stands_alone
            && self.inbox.upgrade().is_some_and(|inbox| inbox.borrow().types.is_none())
    }

    /// Whether it has been passed over, and its owner is still waiting.
    pub(super) fn goes_again(&self) -> bool {
        self.inbox.upgrade().is_some_and(|inbox| inbox.borrow().end.is_none())
    }

    fn end(&self, outcome: Result<Completion>) {
        if let Some(inbox) = self.inbox.upgrade() {
            inbox.borrow_mut().end.get_or_insert(outcome);
        }
    }

    pub fn fail(&self, error: &Error) {
        self.end(Err(error.clone()));
    }
}

#[derive(Default)]
pub struct Queue {
    /// `None` stands for a Sync.
    entries: VecDeque<Option<Entry>>,
    /// Why the remote transaction refuses statements, until it is rolled back.
    failure: Option<Error>,
}

impl Queue {
    pub(super) fn push(&mut self, request: Request, role: Role, inbox: Weak<RefCell<Inbox>>) {
        let entry = Entry { request, role, inbox, sent: Instant::now(), is_answered: false };
        self.entries.push_back(Some(entry));
    }

    pub(super) fn push_sync(&mut self) {
        self.entries.push_back(None);
    }

    /// The requests behind the last Sync, newest first.
    pub(super) fn unsynced(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().rev().map_while(Option::as_ref)
    }

    /// What the next reply is for. `Some(None)` is a Sync.
    pub(super) fn head(&self) -> Option<Option<&Entry>> {
        self.entries.front().map(Option::as_ref)
    }

    pub(super) fn pop(&mut self) -> Option<Entry> {
        self.entries.pop_front().flatten()
    }

    /// Marks the head as answered, but leaves its inbox waiting, for a request that goes again.
    pub(super) fn pass_over(&mut self) -> &Entry {
        let head = self.entries[0].as_mut().expect("a statement is at the head");
        head.is_answered = true;
        head
    }

    /// Ends the statement at the head with the remote's verdict.
    pub(super) fn answer(&mut self, outcome: Result<Completion>) {
        let earlier = self.failure.take();
        let Entry { role, request, .. } = self.pass_over();
        let (outcome, failure) = match (*role, outcome, earlier) {
            // Ending a failed transaction succeeds, but with another tag than was asked for.
            (Role::End, Ok(end), cause) if end.tag == "ROLLBACK" && *request.sql != end.tag => {
                let message = "the remote transaction had failed, and was rolled back";
                let unknown = || Error::new(SqlState::IN_FAILED_TRANSACTION, message);
                (Err(cause.unwrap_or_else(unknown)), None)
            }
            (Role::End, outcome, _) | (Role::Recovery | Role::Begin, outcome @ Ok(_), _) => {
                (outcome, None)
            }
            (_, Ok(end), cause) => (Ok(end), cause),
            (Role::Recovery, Err(error), Some(cause)) => (Err(error), Some(cause)),
            // It was refused only because of an earlier statement, whose error says more.
            (_, Err(_), Some(cause)) => (Err(cause.clone()), Some(cause)),
            (_, Err(error), None) => (Err(error.clone()), (!request.stands_alone).then_some(error)),
        };
        self.pass_over().end(outcome);
        self.failure = failure;
    }

    /// Why the remote transaction has failed, unless a statement that ends that is on its way.
    pub fn failure(&self) -> Option<&Error> {
        self.failure.as_ref().filter(|_| !self.awaits(Role::Recovery) && !self.awaits(Role::End))
    }

    /// Whether the statement at the head is refused for an earlier one's sake.
    pub(super) fn is_refusing(&self) -> bool {
        self.failure.is_some()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Whether a request in this role has not been answered.
    pub fn awaits(&self, role: Role) -> bool {
        self.entries.iter().flatten().any(|entry| entry.role == role && !entry.is_answered)
    }

    /// Whether a query that has no cursor has rows to come, which somebody wants.
    pub fn awaits_whole_query(&self) -> bool {
        let mut work =
            self.entries.iter().flatten().filter(|it| it.role == Role::Work && !it.is_answered);
        work.any(|it| it.request.on_behalf_of.is_none() && it.inbox.strong_count() > 0)
    }

    /// Whether a Sync has gone out behind the last BEGIN, unless that has been answered.
    pub fn begin_is_in_doubt(&self) -> Option<bool> {
        let is_begin = |entry: &Entry| entry.role == Role::Begin && !entry.is_answered;
        let begin = self.entries.iter().rposition(|entry| entry.as_ref().is_some_and(is_begin))?;
        Some(self.entries.range(begin..).any(Option::is_none))
    }

    /// Whether the next reply is for an owner who has not yet taken its earlier rows.
    pub fn is_backed_up(&self) -> bool {
        let inbox = self.head().flatten().and_then(|head| head.inbox.upgrade());
        inbox.is_some_and(|inbox| inbox.borrow().has_rows())
    }

    /// Discards the replies to the work that `is_doomed`, and tells whether others are still wanted.
    pub fn disown(&mut self, is_doomed: impl Fn(&Request) -> bool) -> bool {
        let error = Error::new(SqlState::QUERY_CANCELED, "the remote statement was rolled back");
        let mut others = false;
        for entry in self.entries.iter_mut().flatten() {
            if entry.role == Role::Work && !entry.is_answered {
                if is_doomed(&entry.request) {
                    entry.fail(&error);
                    entry.inbox = Weak::new();
                }
                others |= entry.inbox.strong_count() > 0;
            }
        }
        others
    }

    /// What was in flight when the link was lost: first what is lost with it, and then the last
    /// transaction, if no reply of it has come and it can therefore be sent again.
    pub fn into_unanswered(self) -> (Vec<Entry>, Vec<Entry>) {
        let unanswered = self.entries.into_iter().flatten().filter(|entry| !entry.is_answered);
        let mut lost: Vec<_> = unanswered.collect();
        let begins = |entry: &Entry| entry.role == Role::Begin || entry.is_unheard_and_alone();
        let unheard = lost.split_off(lost.iter().rposition(begins).unwrap_or(lost.len()));
        (lost, unheard)
    }
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use super::*;
    use crate::pg::transaction::Subtransaction;

    type Reply = Rc<RefCell<Inbox>>;

    fn submit(queue: &mut Queue, request: Request, role: Role) -> Reply {
        let reply = Reply::default();
        queue.push(request, role, Rc::downgrade(&reply));
        reply
    }

    fn command(queue: &mut Queue, sql: &str, role: Role) -> Reply {
        submit(queue, Request::command(sql), role)
    }

    /// Answers the next statements: with a tag, or with an error for a message that ends in `!`.
    fn answer(queue: &mut Queue, replies: &[&str]) {
        for reply in replies {
            while matches!(queue.head(), Some(None)) {
                queue.pop();
            }
            queue.answer(match reply.ends_with('!') {
                true => Err(Error::new(SqlState::SYNTAX_ERROR, *reply)),
                false => Ok(Completion { tag: (*reply).into() }),
            });
            queue.pop();
        }
    }

    fn seen(reply: &Reply) -> Option<String> {
        reply.borrow().end.clone().map(|end| end.map_or_else(|error| error.0.message, |it| it.tag))
    }

    #[test]
    fn what_a_failure_refuses_gets_its_error_until_a_rollback() {
        let mut queue = Queue::default();
        let replies = [Role::Work, Role::Work, Role::Recovery, Role::Work]
            .map(|role| command(&mut queue, "", role));
        answer(&mut queue, &["cause!", "skipped!"]);
        assert!(queue.is_refusing() && queue.failure().is_none());
        answer(&mut queue, &["ROLLBACK", "later!"]);
        let expected = ["cause!", "cause!", "ROLLBACK", "later!"].map(|text| Some(text.into()));
        assert_eq!(replies.each_ref().map(seen), expected);
        assert_eq!(queue.failure().unwrap().0.message, "later!");
    }

    #[test]
    fn a_commit_that_rolls_back_fails_with_the_cause() {
        let mut queue = Queue::default();
        command(&mut queue, "", Role::Housekeeping);
        let commit = command(&mut queue, "COMMIT", Role::End);
        let rollback = command(&mut queue, "ROLLBACK", Role::End);
        answer(&mut queue, &["cause!", "ROLLBACK", "ROLLBACK"]);
        assert_eq!(seen(&commit).unwrap(), "cause!");
        assert_eq!(seen(&rollback).unwrap(), "ROLLBACK");
        assert!(queue.failure().is_none());
    }

    #[test]
    fn a_lone_read_fails_no_transaction() {
        let mut queue = Queue::default();
        submit(&mut queue, Request { stands_alone: true, ..Request::command("") }, Role::Work);
        answer(&mut queue, &["cause!"]);
        assert!(queue.failure().is_none());
    }

    #[test]
    fn a_begin_is_in_doubt_between_its_sync_and_its_reply() {
        let mut queue = Queue::default();
        command(&mut queue, "", Role::Begin);
        assert_eq!(queue.begin_is_in_doubt(), Some(false));
        queue.push_sync();
        assert_eq!(queue.begin_is_in_doubt(), Some(true));
        answer(&mut queue, &["BEGIN"]);
        assert_eq!(queue.begin_is_in_doubt(), None);
    }

    #[test]
    fn a_rollback_disowns_only_its_own_work() {
        let mut queue = Queue::default();
        let [outer, inner] = [1, 2].map(|owner| {
            let request = Request { owner: Subtransaction(owner), ..Request::command("") };
            submit(&mut queue, request, Role::Work)
        });
        assert!(queue.disown(|request| request.owner >= Subtransaction(2)));
        answer(&mut queue, &["SELECT 1", "SELECT 2"]);
        assert_eq!(seen(&outer).unwrap(), "SELECT 1");
        assert_eq!(seen(&inner).unwrap(), "the remote statement was rolled back");
    }

    #[test]
    fn only_a_transaction_that_was_never_heard_of_can_go_again() {
        let unanswered = |replies: &[&str]| {
            let mut queue = Queue::default();
            for role in [Role::End, Role::Begin, Role::Work] {
                command(&mut queue, "", role);
            }
            answer(&mut queue, replies);
            let (lost, unheard) = queue.into_unanswered();
            (lost.len(), unheard.len())
        };
        assert_eq!(unanswered(&[]), (1, 2));
        assert_eq!(unanswered(&["COMMIT", "BEGIN"]), (1, 0));
    }
}
