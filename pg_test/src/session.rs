//! A client connection that speaks text, as psql does.

use std::cell::{RefCell, RefMut};
use std::fmt;
use std::io::{Read, Write};
use std::sync::mpsc::{Receiver, channel};

use postgres::{Client, Config, NoTls, SimpleQueryMessage};

pub struct Session {
    client: RefCell<Client>,
    notices: Receiver<String>,
}

impl Session {
    pub fn open(
        port: u16,
        database: &str,
        user: &str,
        password: Option<&str>,
    ) -> Result<Self, Failure> {
        let (sender, notices) = channel();
        let mut config = Config::new();
        config.host("127.0.0.1").port(port).dbname(database).user(user);
        config.notice_callback(move |notice| {
            let _ = sender.send(notice.to_string());
        });
        if let Some(password) = password {
            config.password(password);
        }
        Ok(Self { client: RefCell::new(config.connect(NoTls)?), notices })
    }

    /// The driver's own client, for prepared statements and cancel tokens.
    pub fn client(&self) -> RefMut<'_, Client> {
        self.client.borrow_mut()
    }

    /// Runs statements. Returns their rows, with `|` between columns and `NULL` for a null, and
    /// the row count of the last one.
    pub fn try_run(&self, sql: &str) -> Result<(Vec<String>, u64), Failure> {
        let (mut rows, mut count) = (Vec::new(), 0);
        let mut client = self.client();
        // An error is sent before the rollback that it causes. An empty query waits for that.
        let messages = client.simple_query(sql).inspect_err(|_| drop(client.simple_query("")))?;
        for message in messages {
            match message {
                SimpleQueryMessage::Row(row) => {
                    let values = (0..row.len()).map(|i| row.get(i).unwrap_or("NULL"));
                    rows.push(values.collect::<Vec<_>>().join("|"));
                }
                SimpleQueryMessage::CommandComplete(tag) => count = tag,
                _ => {}
            }
        }
        Ok((rows, count))
    }

    #[track_caller]
    fn must_run(&self, sql: &str) -> (Vec<String>, u64) {
        match self.try_run(sql) {
            Ok(outcome) => outcome,
            Err(failure) => panic!("{sql}\n{failure}"),
        }
    }

    /// Runs statements that must succeed, and returns the row count of the last one.
    #[track_caller]
    pub fn run(&self, sql: &str) -> u64 {
        self.must_run(sql).1
    }

    #[track_caller]
    pub fn rows(&self, sql: &str) -> Vec<String> {
        self.must_run(sql).0
    }

    /// The only row.
    #[track_caller]
    pub fn value(&self, sql: &str) -> String {
        let mut rows = self.rows(sql);
        assert_eq!(rows.len(), 1, "{sql}\nshould return one row: {rows:?}");
        rows.remove(0)
    }

    #[track_caller]
    pub fn int(&self, sql: &str) -> i64 {
        self.value(sql).parse().expect("an integer")
    }

    /// Runs statements that must fail.
    #[track_caller]
    pub fn error(&self, sql: &str) -> Failure {
        match self.try_run(sql) {
            Ok((rows, _)) => panic!("{sql}\nshould fail, but returned {rows:?}"),
            Err(failure) => failure,
        }
    }

    /// Runs statements that must fail with this SQLSTATE.
    #[track_caller]
    pub fn fails_with(&self, sqlstate: &str, sql: &str) -> Failure {
        let failure = self.error(sql);
        assert_eq!(failure.code, sqlstate, "{sql}\n{failure}");
        failure
    }

    /// `EXPLAIN VERBOSE`, without costs.
    #[track_caller]
    pub fn plan(&self, sql: &str) -> String {
        self.rows(&format!("EXPLAIN (VERBOSE, COSTS OFF) {sql}")).join("\n")
    }

    /// `EXPLAIN ANALYZE VERBOSE`, without costs.
    #[track_caller]
    pub fn analyze(&self, sql: &str) -> String {
        self.rows(&format!("EXPLAIN (ANALYZE, VERBOSE, COSTS OFF) {sql}")).join("\n")
    }

    /// Runs `COPY ... FROM STDIN`, and returns its row count.
    pub fn copy_in(&self, sql: &str, data: &[u8]) -> Result<u64, Failure> {
        let mut client = self.client();
        let mut writer = client.copy_in(sql)?;
        // If the server has refused the data, `finish` says why.
        let _ = writer.write_all(data);
        Ok(writer.finish()?)
    }

    /// Runs `COPY ... TO STDOUT`.
    pub fn copy_out(&self, sql: &str) -> Vec<u8> {
        let mut data = Vec::new();
        self.client().copy_out(sql).expect(sql).read_to_end(&mut data).expect(sql);
        data
    }

    /// The notices and warnings received since the last call, each with its severity.
    pub fn notices(&self) -> Vec<String> {
        self.notices.try_iter().collect()
    }
}

/// An error from the server, with the fields it lacks left empty. A lost connection has no code.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Failure {
    pub code: String,
    pub message: String,
    pub detail: String,
    pub hint: String,
    pub context: String,
    pub constraint: String,
}

impl Failure {
    /// Asserts that the words appear in one of the fields.
    #[track_caller]
    pub fn mentions(&self, words: &str) -> &Self {
        assert!(self.to_string().contains(words), "the error should mention {words}:\n{self}");
        self
    }
}

impl From<postgres::Error> for Failure {
    fn from(error: postgres::Error) -> Self {
        let Some(error) = error.as_db_error() else {
            return Self { message: format!("{error:?}"), ..Self::default() };
        };
        let field = |value: Option<&str>| value.unwrap_or_default().to_owned();
        Self {
            code: error.code().code().into(),
            message: error.message().into(),
            detail: field(error.detail()),
            hint: field(error.hint()),
            context: field(error.where_()),
            constraint: field(error.constraint()),
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ERROR {}: {}", self.code, self.message)?;
        [("DETAIL", &self.detail), ("HINT", &self.hint), ("CONTEXT", &self.context)]
            .iter()
            .filter(|(_, text)| !text.is_empty())
            .try_for_each(|(label, text)| write!(f, "\n{label}: {text}"))
    }
}
