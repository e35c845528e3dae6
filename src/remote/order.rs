//! Keeps requests in the order that local statements would have taken effect.
//!
//! Scans open lazily and writes are held back to be batched. Both register here, and are told
//! when a request is about to go out that must not overtake them.

use std::{collections::BTreeMap, rc::Weak};

use super::{Effect, Request};
use crate::pg::{Backend, Oid, Result};

pub trait Laggard {
    /// Submits what has been put off. Its errors are kept for the owner to find.
    fn catch_up(&self) -> Result<()>;
}

/// By mapping, then by statement.
type Laggards = Backend<BTreeMap<(u32, usize), Vec<Weak<dyn Laggard>>>>;

static UNOPENED_SCANS: Laggards = Backend::new(BTreeMap::new());
static UNSENT_WRITES: Laggards = Backend::new(BTreeMap::new());

/// The scan must take its snapshot before any write, even one of its own statement.
pub fn open_before_writes(mapping: Oid, statement: usize, scan: Weak<dyn Laggard>) {
    UNOPENED_SCANS.borrow_mut().entry((mapping.into(), statement)).or_default().push(scan);
}

/// The rows must be sent before a request of any other statement, such as a trigger's.
pub fn send_before_others(mapping: Oid, statement: usize, writer: Weak<dyn Laggard>) {
    UNSENT_WRITES.borrow_mut().entry((mapping.into(), statement)).or_default().push(writer);
}

pub fn forget(statement: usize) {
    for laggards in [&UNOPENED_SCANS, &UNSENT_WRITES] {
        laggards.borrow_mut().retain(|(_, owner), _| *owner != statement);
    }
}

pub(super) fn make_way(mapping: Oid, request: &Request) -> Result<()> {
    let mapping = u32::from(mapping);
    let hurry = |laggards: &Laggards, except: Option<usize>| {
        let range = (mapping, 0)..=(mapping, usize::MAX);
        let due: Vec<_> = laggards
            .borrow_mut()
            .extract_if(range, |(_, owner), _| Some(*owner) != except)
            .collect();
        let mut due = due.iter().flat_map(|(_, laggards)| laggards).filter_map(Weak::upgrade);
        due.try_for_each(|laggard| laggard.catch_up())
    };
    hurry(&UNSENT_WRITES, Some(request.statement))?;
    if request.effect == Effect::Write {
        hurry(&UNOPENED_SCANS, None)?;
    }
    Ok(())
}
