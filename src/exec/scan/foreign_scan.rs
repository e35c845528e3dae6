//! The node itself: opens its query, and returns its rows.
//!
//! ```text
//! Unopened ---------------------------> Fetching ---> Ended
//!   |   ^                                  ^
//!   |   +--- undone ---+                   |
//!   +--- read ahead -> Attempted --- kept -+
//! ```
//!
//! A rescan replays the rows that were recorded, or goes back to `Unopened`.

use std::{
    cell::{Cell, RefCell},
    mem,
    rc::Rc,
};

use super::{
    fallback::InputsOrFallback,
    fetch::{Fetcher, Pace},
    keys::Keys,
    pace,
    parts::Parts,
    recheck,
    recording::Recording,
    split,
};
use crate::{
    codec::Cells,
    exec::{
        Reader,
        demand::{Demand, Usage},
        remote_node::RemoteNode,
        siblings::{Membership, Sibling},
        statement::Statement,
    },
    pg::{
        Error, Result, SqlState,
        executor::{ForeignScanState, Slot},
        portal,
    },
    session::{
        Attempt, Connection, Effect, OpenQuery, PendingScan, Request, SharedSnapshot, pool,
        split::Helper, wait,
    },
};

/// Reading the clock for every row would show in a scan's time.
const ROWS_PER_KEEP_ALIVE: usize = 16;

pub struct Scan<'mcx> {
    pub node: RemoteNode<'mcx>,
    /// An Append is asking, and would rather be told that no row is ready than be kept waiting.
    pub must_not_wait: Cell<bool>,
    /// It is all that the local transaction does.
    pub stands_alone: Cell<bool>,
    /// Under `scan_connections`: how many it was last given, or why it was given one.
    pub connections: RefCell<Option<Result<usize, String>>>,
    /// It has sent its query, and has yet to see a reply.
    awaits_first_reply: Cell<bool>,
    usage: Cell<Usage<'mcx>>,
    membership: Membership<'mcx>,
    /// Its query, left with the transaction to be opened ahead of any write that it must not see.
    pending: Rc<PendingScan>,
    inputs: Option<InputsOrFallback<'mcx>>,
    /// Never borrowed while its expressions run, or while a sibling does.
    progress: RefCell<ScanProgress<'mcx>>,
}

enum Stage {
    Unopened,
    /// Its first batch has been asked for ahead of its turn, which may never come.
    Attempted {
        attempt: Attempt,
        fetcher: Box<Fetcher>,
        params: Rc<Cells>,
    },
    Fetching(Parts),
    Ended,
}

struct ScanProgress<'mcx> {
    stage: Stage,
    reader: Reader<'mcx>,
    /// If it is the inner side of a lookup join.
    keys: Option<Keys>,
    /// If it may be rescanned, and would give the same rows again.
    recording: Option<Recording>,
    /// Since it was last opened.
    rows_returned: usize,
}

private_state!(Scan<'_>);

impl<'mcx> Scan<'mcx> {
    pub fn begin(state: ForeignScanState<'mcx>) -> Result<()> {
        let estate = state.plan_state().estate();
        if estate.is_rechecking() {
            recheck::require_readable_copy(state)?;
        }
        let statement = Statement::of(estate);
        let mut node = RemoteNode::new(state, statement.id);
        let (columns, binary) = (mem::take(&mut node.plan.columns), node.plan.statement.binary);
        let progress = ScanProgress {
            stage: Stage::Unopened,
            reader: Reader::new(columns, binary, estate.memory()),
            keys: node.plan.for_all_keys.take().map(Keys::new),
            recording: None,
            rows_returned: 0,
        };
        let scan = Rc::new(Self {
            pending: PendingScan::new(&node.mapping, statement.id, statement.number_scan())?.into(),
            must_not_wait: Cell::new(false),
            stands_alone: Cell::new(false),
            connections: RefCell::default(),
            awaits_first_reply: Cell::new(false),
            usage: Cell::new(Usage::UNKNOWN),
            membership: Membership::default(),
            inputs: InputsOrFallback::new(state.plan_state(), &node.plan),
            progress: RefCell::new(progress),
            node,
        });
        // Other statements may run before a cursor's first row is asked for.
        if portal::is_opening_cursor() {
            scan.offer(true)?;
        }
        state.set_private(scan);
        Ok(())
    }

    /// Leaves its query with the transaction, if that can be computed by now. `may_be_overtaken`
    /// says that a write is likely enough to be worth running the user's functions once more.
    pub fn offer(&self, may_be_overtaken: bool) -> Result<()> {
        // Reading the rows of all keys would lock them all.
        let locks_keys = self.node.plan.locks_rows && self.progress.borrow().keys.is_some();
        if locks_keys
            || self.node.snapshot.get().is_some()
            || self.inputs.is_some()
            || self.node.has_executor_param()
            || self.node.computes() && !may_be_overtaken
            || self.pending.is_offered()
        {
            return Ok(());
        }
        if let Some(query) = self.node.request_ahead(self.effect())? {
            self.pending.offer(self.for_all_rows(query)?);
        }
        Ok(())
    }

    /// Whether what it offers is just the query that it would send in its turn.
    pub fn can_be_declared(&self) -> bool {
        self.inputs.is_none() && !self.is_parameterized()
    }

    fn for_all_rows(&self, query: Request) -> Result<Request> {
        self.progress.borrow().keys.iter().try_fold(query, |query, keys| keys.widen(query))
    }

    fn with_keys(&self, query: Request) -> Result<Request> {
        self.progress.borrow().keys.iter().try_fold(query, |query, keys| keys.add_to(query))
    }

    /// Tells a scan that has inputs of the scans under it.
    pub fn set_descendants(&self, scans: &[Rc<Self>]) {
        let offers = || scans.iter().map(|scan| scan.pending.clone()).collect();
        self.inputs.iter().for_each(|inputs| inputs.watch(offers()));
    }

    pub fn has_fallen_back(&self) -> bool {
        self.inputs.as_ref().is_some_and(InputsOrFallback::has_fallen_back)
    }

    fn effect(&self) -> Effect {
        if self.node.is_plain_read() { Effect::PlainRead } else { Effect::Read }
    }

    /// Whether it may send its query more than once.
    pub fn may_reopen(&self) -> bool {
        self.progress.borrow().keys.is_some()
            || self.usage.get().is_repeated && self.is_parameterized()
    }

    /// No write of the transaction shows in that snapshot, so it need not be opened ahead of any.
    pub fn share(&self, snapshot: Rc<SharedSnapshot>) {
        self.node.snapshot.get_or_init(|| snapshot);
        self.pending.discard();
    }

    pub fn set_usage(&self, usage: Usage<'mcx>) {
        self.usage.set(usage);
        if usage.is_repeated && !self.is_parameterized() {
            let mut progress = self.progress.borrow_mut();
            if progress.rows_returned == 0 {
                progress.recording.get_or_insert_default();
            }
        }
    }

    /// Whether its parameters are only known as the statement runs.
    pub fn is_parameterized(&self) -> bool {
        self.progress.borrow().keys.is_some() || self.node.has_executor_param()
    }

    /// Whether its rows may overtake those of the siblings before it.
    pub fn may_run_asynchronously(&self) -> bool {
        let usage = self.usage.get();
        usage.demand.is_certain() && !usage.feeds_writes && !self.node.plan.locks_rows
    }

    /// Gives it the next batch of a lookup join's keys, after a rescan.
    pub fn set_keys(&self, arrays: Rc<Cells>, are_last: bool) {
        if let Some(keys) = &mut self.progress.borrow_mut().keys {
            (keys.arrays, keys.have_ended) = (arrays, are_last);
        }
    }

    /// The batch has no keys for it, so it is not to be started with its siblings either.
    pub fn skip_batch(&self, is_last: bool) {
        if let stage @ Stage::Unopened = &mut self.progress.borrow_mut().stage {
            *stage = Stage::Ended;
        }
        if is_last {
            self.run_out_of_keys();
        }
    }

    fn run_out_of_keys(&self) {
        if !self.usage.get().is_repeated {
            self.pending.withdraw();
        }
    }

    fn pace(&self, progress: &ScanProgress) -> Pace {
        pace::of(&self.node, self.usage.get(), progress.rows_returned > 0)
    }

    fn streams(&self) -> bool {
        pace::streams(&self.node, self.usage.get().demand)
    }

    /// Submits the query, in parts if it can be split.
    fn open_parts(&self, query: Request) -> Result<Parts> {
        let division = match split::divide(&self.node, self.usage.get(), &query)? {
            Some(Ok(division)) => division,
            unsplit => {
                self.connections.replace(unsplit.and_then(Result::err).map(Err));
                return self.open(query).map(Parts::from);
            }
        };
        self.connections.replace(Some(Ok(division.len())));
        let open = |(query, helper): (Request, Option<Helper>)| {
            let fetcher = match &helper {
                None => self.open(query)?,
                // Nobody else needs its connection, so it can be left at any row.
                Some(Helper(own)) => {
                    self.open_on(own, query, self.node.plan.fetch_size.is_none())?
                }
            };
            fetcher.connection.dispatch();
            Ok((fetcher, helper))
        };
        division.into_iter().map(open).collect::<Result<_>>().map(Parts)
    }

    fn note_unsplit(&self, why: &str) {
        self.connections
            .replace((self.node.mapping.server.scan_connections > 1).then(|| Err(why.into())));
    }

    fn open(&self, query: Request) -> Result<Fetcher> {
        self.open_on(&self.node.connection()?, query, self.streams())
    }

    /// Submits the query, and the first FETCH of its cursor unless it `streams`.
    fn open_on(
        &self,
        connection: &Rc<Connection>,
        query: Request,
        streams: bool,
    ) -> Result<Fetcher> {
        self.awaits_first_reply.set(true);
        let opened = match (streams, self.node.plan.locks_rows) {
            (false, _) => connection.declare(query.clone())?,
            (true, false) => OpenQuery::Stream(connection.submit(query.clone())?),
            (true, true) => OpenQuery::Stream(connection.submit(query.clone().at_owners_level())?),
        };
        let mut fetcher = Fetcher::new(query, opened, self.node.plan.fetch_size);
        let pace = self.pace(&self.progress.borrow());
        fetcher.top_up(pace).map(|_| fetcher)
    }

    /// Takes over the cursor that was opened ahead of a write, if `query` would still be the same.
    ///
    /// The role or a setting may have changed since, and with it a stable function's value. The query
    /// is then sent anew, as stock sends it, and sees the write.
    fn adopt_pending(&self, query: &Request) -> Result<bool> {
        let Some((offered, opened)) = self.pending.take_opened()? else { return Ok(false) };
        let wanted = self.for_all_rows(query.clone())?;
        if offered.params != wanted.params {
            return Ok(false);
        }
        // The role must be one that may use the connection, whoever's write opened the cursor.
        self.node.connection()?;
        let progress = &mut *self.progress.borrow_mut();
        let fetcher = Fetcher::new(wanted, opened, self.node.plan.fetch_size);
        progress.stage = Stage::Fetching(fetcher.into());
        self.note_unsplit("it was opened ahead of a write");
        progress.reader.binary = offered.binary;
        if let Some(keys) = &mut progress.keys {
            (keys.are_ignored, progress.recording) = (true, Some(Recording::default()));
        }
        Ok(true)
    }

    /// Goes on from an attempt, if it has succeeded. One that has failed is repeated in earnest.
    fn settle_attempt(&self) -> Result<()> {
        let stage = mem::replace(&mut self.progress.borrow_mut().stage, Stage::Unopened);
        let stage = match stage {
            Stage::Attempted { attempt, fetcher, params } => {
                // The role or a setting may have changed since, and with it a stable function's value.
                if self.node.computes() && !self.would_send(&params)? {
                    attempt.undo();
                    return Ok(());
                }
                // If all rows have become wanted meanwhile, a stream is faster than this cursor.
                let is_useful = || !self.streams() || fetcher.needs_no_more();
                if !attempt.keep_if(is_useful)? {
                    return Ok(());
                }
                self.withdraw_offer();
                self.note_unsplit(split::PARTIAL);
                Stage::Fetching(Parts::from(*fetcher))
            }
            stage => stage,
        };
        self.progress.borrow_mut().stage = stage;
        Ok(())
    }

    fn would_send(&self, params: &Cells) -> Result<bool> {
        let query = self.node.request(self.effect())?.map(|it| self.with_keys(it)).transpose()?;
        Ok(query.is_some_and(|query| *query.params == *params))
    }

    /// It has been opened, so no write can change its rows any more, unless more keys are to come.
    fn withdraw_offer(&self) {
        match &self.progress.borrow().keys {
            Some(keys) if !keys.have_ended => {}
            Some(_) => self.run_out_of_keys(),
            None => self.pending.withdraw(),
        }
    }

    /// Fills the node's slot, or empties it if there is no row.
    #[inline]
    pub fn next(&self) -> Result<Slot<'mcx>> {
        let slot = self.node.state.scan_slot();
        if !self.progress.borrow().reader.has_row() && !self.refill()? {
            return Ok(self
                .inputs
                .as_ref()
                .map_or_else(|| slot.clear(), |it| it.fallback_row(slot)));
        }
        let rows_returned = self.progress.borrow().rows_returned;
        if rows_returned == 1 && self.usage.get().demand == Demand::WholeOnceBegun {
            self.is_ready()?;
            self.membership.start_the_rest()?;
        }
        if rows_returned % ROWS_PER_KEEP_ALIVE == 1
            || self.node.plan.fetch_size.is_some_and(|rows| rows < ROWS_PER_KEEP_ALIVE)
        {
            wait::keep_alive();
        }
        let mut progress = self.progress.borrow_mut();
        progress.rows_returned += 1;
        progress.reader.read(slot, self.node.plan.needs_heap_tuple);
        Ok(slot)
    }

    /// Asks for as many rows as should be on their way, and tells whether some have come.
    fn is_ready(&self) -> Result<bool> {
        let mut progress = self.progress.borrow_mut();
        let pace = self.pace(&progress);
        match &mut progress.stage {
            Stage::Fetching(parts) => parts.is_ready(pace),
            _ => Ok(true),
        }
    }

    /// Gives the reader more rows. False if there are none, or none yet and it must not wait.
    fn refill(&self) -> Result<bool> {
        if self.replay()? {
            return Ok(true);
        }
        if matches!(self.progress.borrow().stage, Stage::Unopened | Stage::Attempted { .. }) {
            self.membership.start(self)?;
        }
        if self.must_not_wait.get() && !self.is_ready()? {
            return Ok(false);
        }
        let mut progress = self.progress.borrow_mut();
        let pace = self.pace(&progress);
        let ScanProgress { stage, reader, recording, rows_returned, .. } = &mut *progress;
        let Stage::Fetching(parts) = stage else { return Ok(false) };
        let ticket = parts.refill(reader, pace)?;
        self.node.require_no_move()?;
        if self.awaits_first_reply.take() {
            self.node.require_no_commit()?;
        }
        let Some(ticket) = ticket else {
            *stage = Stage::Ended;
            return Ok(false);
        };
        if reader.bind(ticket)? {
            recording.iter_mut().try_for_each(|recording| recording.add(&reader.rows))?;
            return Ok(true);
        }
        // A remote column has changed to a type whose binary form is unknown here.
        if *rows_returned > 0 {
            let message = "remote result changed its types midway";
            return Err(Error::new(SqlState::PROTOCOL_VIOLATION, message));
        }
        reader.clear();
        (reader.binary, *stage) = (false, Stage::Unopened);
        drop(progress);
        self.refill()
    }

    fn replay(&self) -> Result<bool> {
        let ScanProgress { recording: Some(recording), reader, .. } =
            &mut *self.progress.borrow_mut()
        else {
            return Ok(false);
        };
        let Some(rows) = recording.replay()? else { return Ok(false) };
        reader.clear();
        reader.rows = rows;
        Ok(true)
    }

    pub fn rescan(&self) {
        let is_parameterized = self.is_parameterized();
        let progress = &mut *self.progress.borrow_mut();
        progress.reader.clear();
        if let Some(recording) = &mut progress.recording {
            recording.rewind();
        } else if progress.rows_returned > 0
            || matches!(progress.stage, Stage::Ended)
            || is_parameterized
        {
            (progress.stage, progress.rows_returned) = (Stage::Unopened, 0);
        }
        self.membership.rescan();
    }

    pub fn end(&self) {
        let progress = &mut *self.progress.borrow_mut();
        (progress.stage, progress.recording) = (Stage::Ended, None);
        pool::stop_abandoned();
    }

    /// It will not be run after all, so no write need open it first.
    pub fn abandon(&self) {
        self.end();
        self.pending.discard();
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.progress.borrow().stage, Stage::Ended)
    }

    /// The connections that it is waiting on, if it is waiting.
    pub fn awaited(&self) -> Vec<Rc<Connection>> {
        match &self.progress.borrow().stage {
            Stage::Fetching(parts) => parts.awaited().collect(),
            _ => Vec::new(),
        }
    }
}

impl<'mcx> Sibling<'mcx> for Scan<'mcx> {
    fn node(&self) -> &RemoteNode<'mcx> {
        &self.node
    }

    fn membership(&self) -> &Membership<'mcx> {
        &self.membership
    }

    fn is_certain(&self) -> bool {
        self.usage.get().demand.is_certain()
    }

    fn become_certain(&self) {
        self.usage.update(|usage| usage.with(Demand::Whole));
    }

    fn locks_in_one_request(&self) -> bool {
        self.streams() && !self.pending.is_opened()
    }

    fn prepare(&self) -> Result<Option<Request>> {
        self.settle_attempt()?;
        if !matches!(self.progress.borrow().stage, Stage::Unopened) {
            return Ok(None);
        }
        let query = match (self.node.request(self.effect())?, &self.inputs) {
            (Some(query), Some(inputs)) => inputs.add_to(query)?,
            (query, _) => query,
        };
        let Some(query) = query else {
            self.progress.borrow_mut().stage = Stage::Ended;
            self.withdraw_offer();
            return Ok(None);
        };
        if self.adopt_pending(&query)? {
            return Ok(None);
        }
        let binary = self.progress.borrow().reader.binary;
        let stands_alone = self.stands_alone.take() && query.effect == Effect::PlainRead;
        self.with_keys(Request { binary, stands_alone, ..query }).map(Some)
    }

    fn submit(&self, query: Request) -> Result<()> {
        self.withdraw_offer();
        let parts = self.open_parts(query)?;
        self.progress.borrow_mut().stage = Stage::Fetching(parts);
        Ok(())
    }

    fn read_ahead(&self) -> Result<()> {
        // A failure to connect is left for its turn, and a busy connection for whoever has it.
        let is_free = self.node.cached_connection().is_some_and(|it| it.is_free());
        // An attempt may be undone and repeated, which a volatile call could tell.
        if !is_free
            || self.node.plan.statement.is_volatile
            || self.inputs.is_some()
            || !matches!(self.progress.borrow().stage, Stage::Unopened)
        {
            return Ok(());
        }
        let Some(query) = self.prepare()? else { return Ok(()) };
        let attempt = self.node.connection()?.attempt(&query)?;
        let (params, fetcher) = (query.params.clone(), self.open(query)?.into());
        attempt.send();
        self.progress.borrow_mut().stage = Stage::Attempted { attempt, fetcher, params };
        Ok(())
    }
}
