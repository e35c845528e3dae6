//! The queries that bring a scan's rows: one, or under `scan_connections` one for each range of pages.

use std::{collections::VecDeque, rc::Rc};

use super::fetch::{Fetcher, Pace};
use crate::{
    exec::{Reader, demand::Demand},
    pg::Result,
    session::{Connection, Ticket, split::Helper, wait},
};

/// In the order that they are next read in. The last to end stays.
pub struct Parts(pub VecDeque<(Fetcher, Option<Helper>)>);

impl From<Fetcher> for Parts {
    fn from(only: Fetcher) -> Self {
        Self([(only, None)].into())
    }
}

impl Parts {
    /// Until all rows are wanted, a later range must not make the scan wait or fail.
    fn in_play(&self, pace: Pace) -> usize {
        if pace.demand == Demand::WholeOnceBegun { 1 } else { self.0.len() }
    }

    /// Whether [`refill`](Self::refill) would return without waiting. If so, the first part has the news.
    pub fn is_ready(&mut self, pace: Pace) -> Result<bool> {
        let mut position = 0;
        while position < self.in_play(pace) {
            let (fetcher, helper) = &mut self.0[position];
            if !fetcher.is_ready(pace)? {
                position += 1;
                continue;
            }
            let has_ended = fetcher.has_ended();
            if let Some(Helper(connection)) = &helper.take_if(|_| has_ended) {
                connection.end_read();
            }
            if !has_ended || self.0.len() == 1 {
                self.0.rotate_left(position);
                return Ok(true);
            }
            self.0.remove(position);
        }
        Ok(false)
    }

    /// The connections that it is waiting on. There are none if something has arrived.
    pub fn awaited(&self) -> impl Iterator<Item = Rc<Connection>> {
        let has_news = self.0.iter().any(|(fetcher, _)| fetcher.has_news());
        self.0.iter().filter(move |_| !has_news).map(|(fetcher, _)| fetcher.connection.clone())
    }

    /// Gives the reader the next rows and the ticket that they came by, or nothing after the last.
    ///
    /// A link is read only while no part has rows waiting, so the others hold back their remotes meanwhile.
    pub fn refill(&mut self, reader: &mut Reader, pace: Pace) -> Result<Option<&Ticket>> {
        while !self.is_ready(pace)? {
            let parts = self.0.iter().take(self.in_play(pace));
            let tickets: Vec<_> = parts.filter_map(|(fetcher, _)| fetcher.next_ticket()).collect();
            wait::for_any_rows(&tickets)?;
        }
        self.0[0].0.take_rows(reader)
    }
}
