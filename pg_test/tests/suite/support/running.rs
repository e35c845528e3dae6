//! A statement that runs while the test does something else.

use std::thread::{self, JoinHandle};

use pg_test::postgres::{CancelToken, NoTls};
use pg_test::{Failure, Session, wait_until};

pub struct Running {
    thread: JoinHandle<(Session, Result<Vec<String>, Failure>)>,
    token: CancelToken,
}

impl Running {
    pub fn start(session: Session, sql: &str) -> Self {
        let (token, sql) = (session.client().cancel_token(), sql.to_owned());
        let thread = thread::spawn(move || {
            let result = session.try_run(&sql).map(|(rows, _)| rows);
            (session, result)
        });
        Self { thread, token }
    }

    pub fn is_done(&self) -> bool {
        self.thread.is_finished()
    }

    pub fn cancel(&self) {
        self.token.cancel_query(NoTls).expect("the server takes a cancel request");
    }

    /// Waits for the statement's end, and gives the session back.
    #[track_caller]
    pub fn finish(self) -> (Session, Result<Vec<String>, Failure>) {
        wait_until("the statement ends", || self.is_done());
        self.thread.join().unwrap()
    }

    #[track_caller]
    pub fn rows(self) -> Vec<String> {
        self.finish().1.unwrap_or_else(|failure| panic!("{failure}"))
    }
}
