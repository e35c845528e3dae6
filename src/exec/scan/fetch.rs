//! Decides how a query's rows are asked for, and keeps the next ones coming.
//!
//! A query that will be read to its end is sent as it is: the remote streams its rows, as fast as
//! the socket takes them, and may use parallel workers. Any other gets a cursor.

use std::{collections::VecDeque, rc::Rc};

use crate::{
    exec::{Reader, demand::Demand},
    pg::Result,
    session::{Connection, Cursor, OpenQuery, Request, Ticket},
};

/// As many as stock fetches, so no more can go wrong in them than would there.
pub const FIRST_BATCH_ROWS: usize = 100;
const MAX_BATCH_ROWS: usize = 10_000;
/// The remote gathers a whole FETCH before it sends any of it, and is fastest if that fits in cache.
const MAX_BATCH_BYTES: usize = 256 << 10;
/// When reading ahead, enough batches are kept in flight to hold this many rows.
const ROWS_IN_FLIGHT: usize = 4000;

pub struct Fetcher {
    pub connection: Rc<Connection>,
    /// With the last FETCH and its size. One of the same size repeats its SQL, which is then not
    /// parsed again.
    cursor: Option<(Cursor, Request, usize)>,
    /// Each with the number of rows asked for.
    in_flight: VecDeque<(Ticket, usize)>,
    /// A short batch has shown where the rows end.
    has_seen_end: bool,
    fixed_size: Option<usize>,
    next_size: usize,
    /// Of the batch that is being read.
    bytes_read: usize,
    batches_read: usize,
}

/// How the rows are being consumed just now.
#[derive(Clone, Copy)]
pub struct Pace {
    pub demand: Demand,
    /// Its locks must outlast later subtransactions, and not be taken out of turn.
    pub locks_rows: bool,
    /// No more rows than this should be taken in a batch, since the others may not be wanted.
    pub at_most: Option<usize>,
}

impl Fetcher {
    /// `opened` is what has come of submitting `query`.
    pub fn new(query: Request, opened: OpenQuery, fixed_size: Option<usize>) -> Self {
        let (connection, cursor, in_flight) = match opened {
            OpenQuery::Stream(ticket) => {
                (ticket.connection.clone(), None, [(ticket, usize::MAX)].into())
            }
            OpenQuery::Cursor(cursor) => {
                let on_behalf_of = Some(query.sql.clone());
                let fetch =
                    Request { params: Rc::default(), stands_alone: false, on_behalf_of, ..query };
                (cursor.connection.clone(), Some((cursor, fetch, 0)), VecDeque::new())
            }
        };
        Self {
            has_seen_end: cursor.is_none(),
            next_size: fixed_size.unwrap_or(FIRST_BATCH_ROWS),
            connection,
            cursor,
            in_flight,
            fixed_size,
            bytes_read: 0,
            batches_read: 0,
        }
    }

    /// Whether the last of the rows are among those that have been asked for.
    pub fn needs_no_more(&self) -> bool {
        let is_short = |(ticket, asked): &(Ticket, usize)| {
            ticket.count().is_some_and(|count| count < *asked as u64)
        };
        self.has_seen_end || self.in_flight.front().is_some_and(is_short)
    }

    /// Submits as many batches as should be in flight, and tells whether there were any to submit.
    pub fn top_up(&mut self, pace: Pace) -> Result<bool> {
        self.has_seen_end = self.needs_no_more();
        let Some((cursor, fetch, last_size)) = self.cursor.as_mut().filter(|_| !self.has_seen_end)
        else {
            return Ok(false);
        };
        let depth = match pace.demand {
            Demand::Interleaved if pace.locks_rows => 1,
            Demand::Whole | Demand::Interleaved => {
                (ROWS_IN_FLIGHT / self.next_size).clamp(4, 40).min(2 << self.batches_read.min(5))
            }
            Demand::Partial | Demand::WholeOnceBegun => 1,
        };
        // Half the window is refilled at a time, so that small batches share their round trips.
        if self.in_flight.len() > depth / 2 {
            return Ok(false);
        }
        let size = pace.at_most.map_or(self.next_size, |limit| limit.clamp(1, self.next_size));
        if std::mem::replace(last_size, size) != size {
            fetch.sql = cursor.fetch_sql(size);
        }
        // The remote would hold a small batch back until it had computed those behind it.
        let fetch = Request { is_urgent: depth > 1, ..fetch.clone() }.renewed();
        let fetch = if pace.locks_rows { fetch.at_owners_level() } else { fetch };
        while self.in_flight.len() < depth {
            self.in_flight.push_back((self.connection.submit(fetch.clone())?, size));
        }
        Ok(true)
    }

    /// Asks for as many rows as should be on their way, and tells whether some have come, or the end.
    pub fn is_ready(&mut self, pace: Pace) -> Result<bool> {
        while self.in_flight.front().is_some_and(|(ticket, _)| ticket.is_exhausted()) {
            self.finish_batch();
        }
        if self.top_up(pace)? {
            self.connection.dispatch();
        }
        Ok(self.has_news())
    }

    /// Whether something has arrived that is worth a look.
    pub fn has_news(&self) -> bool {
        self.in_flight.front().is_none_or(|(ticket, _)| ticket.is_ready())
    }

    /// Whether all of its rows have been taken, once it [is ready](Self::is_ready).
    pub fn has_ended(&self) -> bool {
        self.in_flight.is_empty()
    }

    pub fn next_ticket(&self) -> Option<&Ticket> {
        self.in_flight.front().map(|(ticket, _)| ticket)
    }

    /// Gives the reader the next rows and the ticket that they came by, or nothing after the last. It
    /// must [be ready](Self::is_ready).
    pub fn take_rows(&mut self, reader: &mut Reader) -> Result<Option<&Ticket>> {
        let Some((ticket, _)) = self.in_flight.front() else { return Ok(None) };
        assert!(reader.refill(ticket)?, "a reply that is ready has rows or an error");
        self.bytes_read += reader.rows.as_bytes().len();
        Ok(Some(ticket))
    }

    fn finish_batch(&mut self) {
        let Some((ticket, asked)) = self.in_flight.pop_front() else { return };
        let rows = ticket.count().unwrap_or(0) as usize;
        if rows < asked {
            self.has_seen_end = true;
            self.in_flight.clear();
        } else if self.fixed_size.is_none() {
            let fitting = MAX_BATCH_BYTES / self.bytes_read.div_ceil(rows).max(1);
            self.next_size = (self.next_size * 2).min(fitting).clamp(1, MAX_BATCH_ROWS);
        }
        self.batches_read += 1;
        self.bytes_read = 0;
    }
}
