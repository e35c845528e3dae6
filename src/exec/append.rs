//! Lets an Append take rows from whichever of its foreign scans has some.
//!
//! No socket is handed to the Append to wait on. Scans share connections, and a reply may already
//! have been read on another's behalf, so the waiting is done here, for all of them at once.

use std::{rc::Rc, time::Instant};

use super::{scan::Scan, statement::Statement};
use crate::{
    pg::{Result, executor::AsyncRequest},
    session::wait,
};

fn scan_of(request: AsyncRequest) -> Option<Rc<Scan>> {
    request.requestee().as_foreign_scan()?.private()
}

/// Answers with a row or with the end, or leaves the request pending.
pub fn request(request: AsyncRequest) -> Result<()> {
    let scan = scan_of(request).expect("the node is one of ours");
    scan.must_not_wait.set(scan.may_run_asynchronously());
    let row = request.requestee().run_uninstrumented();
    scan.must_not_wait.set(false);
    request.answer((row.is_some() || scan.has_ended()).then_some(row));
    Ok(())
}

/// Called for each pending request whenever the Append has taken what was ready.
pub fn make_progress(pending: AsyncRequest) -> Result<()> {
    let (scan, append) = (scan_of(pending).expect("the node is one of ours"), pending.append());
    let awaited = scan.awaited();
    if !awaited.is_empty() {
        let hint = &Statement::of(pending.requestee().estate()).ready_request;
        let is_ready = |request| scan_of(request).is_some_and(|scan| scan.awaited().is_empty());
        if append.is_idle() && !append.pending_at(hint.get()).is_some_and(is_ready) {
            let waiting: Vec<_> = append.pending().filter_map(scan_of).collect();
            let connections = wait::distinct(waiting.iter().flat_map(|scan| scan.awaited()));
            let started = Instant::now();
            wait::until(&connections, || waiting.iter().any(|scan| scan.awaited().is_empty()))?;
            let ready = append.pending().find(|request| is_ready(*request));
            hint.set(ready.map_or(0, |request| request.request_index()));
            scan.node.meter.add(|counters| counters.waited += started.elapsed());
        } else if !append.is_idle() {
            awaited.iter().filter(|it| !it.is_backed_up()).try_for_each(|it| wait::poll(it))?;
        }
    }
    if scan.awaited().is_empty() {
        pending.resume(|| request(pending))?;
    }
    Ok(())
}
