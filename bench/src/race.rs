//! Times several ways of doing the same work, interleaved, and insists that they agree.

use std::fmt;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{BufRead, BufReader};
use std::time::{Duration, Instant};

use pg_test::{Database, Session, run};

use crate::Size;
use crate::report::figure;

const MOST_RUNS: usize = 301;
pub const QUERY_CANCELED: &str = "57014";

/// One way of doing the work.
pub enum Entry<'a> {
    /// Runs a statement, and reads its rows.
    Statement(&'a Session, String),
    /// Runs a large query up to the executor's output. Sending it to a client would take longer
    /// than what is being measured.
    Executor(&'a Session, String),
    /// Has a server send a large query's rows to a bare libpq client, through the given port.
    Wire(&'a Database, u16, String),
}

/// A digest of rows that ignores their order.
#[derive(Debug, Default, PartialEq)]
struct Answer {
    count: u64,
    digest: u64,
}

impl Answer {
    fn of(rows: impl IntoIterator<Item = String>) -> Self {
        let hasher = BuildHasherDefault::<DefaultHasher>::default();
        rows.into_iter().fold(Self::default(), |so_far, row| Self {
            count: so_far.count + 1,
            digest: so_far.digest.wrapping_add(hasher.hash_one(row)),
        })
    }

    fn of_query(session: &Session, sql: &str) -> Self {
        let mut client = session.client();
        let copy = client.copy_out(&format!("COPY ({sql}) TO STDOUT")).expect(sql);
        Self::of(BufReader::new(copy).lines().map(|line| line.expect(sql)))
    }
}

/// `statement_timeout` ended the statement.
struct TimedOut;

impl Entry<'_> {
    /// Returns the answer if it comes at no extra cost.
    fn run(&self) -> Result<Option<Answer>, TimedOut> {
        match self {
            Self::Statement(session, sql) => match session.try_run(sql) {
                Ok((rows, count)) => return Ok(Some(Answer { count, ..Answer::of(rows) })),
                Err(failure) if failure.code == QUERY_CANCELED => return Err(TimedOut),
                Err(failure) => panic!("{sql}\n{failure}"),
            },
            Self::Executor(session, sql) => {
                session.run(&format!("EXPLAIN (ANALYZE, TIMING OFF) {sql}"));
            }
            Self::Wire(database, port, sql) => {
                let copy = format!(r"\copy ({sql}) TO '/dev/null' (FORMAT binary)");
                let mut psql = database.cluster.command("psql");
                run(psql.args(["-X", "-p", &port.to_string(), "-c", &copy, &database.name]));
            }
        }
        Ok(None)
    }

    fn source(&self) -> (&Session, &str) {
        match self {
            Self::Statement(session, sql) | Self::Executor(session, sql) => (session, sql),
            Self::Wire(database, _, sql) => (database, sql),
        }
    }
}

/// How to repeat and check work that changes the remote.
pub struct Writes<'a> {
    pub remote: &'a Session,
    /// Statements that restore the data, before each run.
    pub reset: &'a [&'a str],
    /// A query that shows what a run did.
    pub effect: &'a str,
}

/// The median of an entry's runs.
#[derive(Clone, Copy)]
pub struct Time {
    pub milliseconds: f64,
    /// The true time is longer.
    pub timed_out: bool,
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.timed_out { "> " } else { "" }, figure(self.milliseconds))
    }
}

#[derive(Default)]
struct Runs {
    milliseconds: Vec<f64>,
    /// Includes the resets.
    spent: Duration,
    timed_out: bool,
}

impl Runs {
    /// Quick work repeats until the budget is spent. Slow work may overspend for three runs.
    fn want_more(&self, budget: Duration) -> bool {
        let runs = self.milliseconds.len();
        let allowed = if runs <= 3 { 3 * budget } else { budget };
        !self.timed_out && runs <= MOST_RUNS && self.spent < allowed
    }

    /// The first run only warms the caches, unless it was too slow to repeat.
    fn time(mut self) -> Time {
        let warm_up = usize::from(self.milliseconds.len() > 1);
        Time { milliseconds: median(&mut self.milliseconds[warm_up..]), timed_out: self.timed_out }
    }
}

pub fn median(values: &mut [f64]) -> f64 {
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}

pub fn geometric_mean(times: impl ExactSizeIterator<Item = Time> + Clone) -> Time {
    let logarithms: f64 = times.clone().map(|time| time.milliseconds.ln()).sum();
    Time {
        milliseconds: (logarithms / times.len() as f64).exp(),
        timed_out: times.into_iter().any(|time| time.timed_out),
    }
}

/// Runs the entries in shuffled rounds, each for about `budget` at full size.
pub fn race<const N: usize>(
    size: Size,
    budget: Duration,
    entries: [Entry; N],
    writes: Option<Writes>,
) -> [Time; N] {
    let times = race_all(size, budget, &entries, writes);
    std::array::from_fn(|n| times[n])
}

/// As [`race`], for entries whose number varies.
pub fn race_all(
    size: Size,
    budget: Duration,
    entries: &[Entry],
    writes: Option<Writes>,
) -> Vec<Time> {
    let budget = Duration::from_millis(size.of(budget.as_millis() as u32).into());
    let mut all_runs: Vec<_> = entries.iter().map(|_| Runs::default()).collect();
    let mut random = fastrand::Rng::with_seed(1);
    let mut agreed = None;

    let mut round: Vec<_> = entries.iter().zip(&mut all_runs).collect();
    while !round.is_empty() {
        random.shuffle(&mut round);
        for (entry, runs) in &mut round {
            let before_reset = Instant::now();
            if let Some(writes) = &writes {
                writes.reset.iter().for_each(|sql| _ = writes.remote.run(sql));
            }
            let start = Instant::now();
            let outcome = entry.run();
            runs.milliseconds.push(start.elapsed().as_secs_f64() * 1000.0);
            runs.spent += before_reset.elapsed();
            runs.timed_out = outcome.is_err();

            if let (Ok(answer), 1) = (outcome, runs.milliseconds.len()) {
                let (session, sql) = entry.source();
                let found = (
                    answer.unwrap_or_else(|| Answer::of_query(session, sql)),
                    writes.as_ref().map(|writes| Answer::of_query(writes.remote, writes.effect)),
                );
                assert!(agreed.is_none_or(|other| other == found), "the answers differ: {sql}");
                agreed = Some(found);
            }
        }
        round.retain(|(_, runs)| runs.want_more(budget));
    }
    all_runs.into_iter().map(Runs::time).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn race_of(statements: [&str; 2]) -> [Time; 2] {
        let database = Database::remote();
        let entries = statements.map(|sql| Entry::Statement(&database, sql.into()));
        race(Size::Quick, Duration::ZERO, entries, None)
    }

    #[test]
    #[should_panic(expected = "the answers differ")]
    fn a_wrong_value_ends_the_benchmark() {
        race_of(["VALUES (1), (2)", "VALUES (1), (3)"]);
    }

    #[test]
    fn the_order_of_rows_is_free() {
        let times = race_of(["VALUES (1), (2)", "VALUES (2), (1)"]);
        assert!(times.iter().all(|time| !time.timed_out));
    }

    #[test]
    fn a_timeout_is_marked_and_has_no_answer() {
        let times = race_of(["SELECT 1", "SET LOCAL statement_timeout = 1; SELECT pg_sleep(60)"]);
        assert_eq!(times.map(|time| time.timed_out), [false, true]);
    }

    #[test]
    fn the_warm_up_counts_only_when_alone() {
        let time = |runs: &[f64]| Runs { milliseconds: runs.into(), ..Runs::default() }.time();
        assert_eq!(time(&[90.0]).milliseconds, 90.0);
        assert_eq!(time(&[90.0, 4.0, 2.0]).milliseconds, 3.0);
    }
}
