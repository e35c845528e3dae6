//! What `scan_connections` gains on a link that limits each connection's bandwidth.

use std::time::Duration;

use super::data::{SCAN_EVENTS, events};
use crate::Size;
use crate::race::{Entry, race};
use crate::report::{ratio, row, section, table};
use crate::rig::{Rig, Side};

const BUDGET: Duration = Duration::from_millis(6000);
const DELAY_MS: u64 = 2;
const MEGABYTES_A_SECOND: u32 = 10;
const CONNECTIONS: [u32; 3] = [1, 2, 4];
/// A smaller table is not split four ways.
const FEWEST_ROWS: u32 = 30_000;

pub fn run(size: Size) {
    let (rig, rows) = (Rig::start(), size.of(300_000).max(FEWEST_ROWS));
    rig.remote.run(&events("events", rows));
    rig.settle();
    let port = rig.port(DELAY_MS);
    let tuned = rig.import(Side::Tuned, port, "");
    let ours = CONNECTIONS.map(|count| {
        let session = rig.import(Side::Ours, port, &format!("scan_connections '{count}'"));
        let plan = session.analyze(SCAN_EVENTS);
        let used = plan.lines().find_map(|line| line.trim().strip_prefix("Scan Connections: "));
        assert_eq!(used.unwrap_or("1"), count.to_string(), "{plan}");
        session
    });
    rig.proxy.cap(MEGABYTES_A_SECOND * 1_000_000);

    section(
        "Split scans",
        &format!(
            "{rows} rows of an integer, a timestamp and 128 characters, over a {DELAY_MS} ms link that \
             carries {MEGABYTES_A_SECOND} MB/s on each connection. A scan ends in the local executor, \
             and `EXPLAIN ANALYZE` confirmed its number of connections. The remote alone sends the \
             rows to `psql` by binary COPY, on one connection."
        ),
    );
    table(&["`scan_connections`", "Tuned stock", "Ours", "Remote alone", "Tuned / ours"]);
    let [one, two, four] = &ours;
    let [tuned, one, two, four] =
        [&tuned, one, two, four].map(|session| Entry::Executor(session, SCAN_EVENTS.into()));
    let alone = Entry::Wire(&rig.remote, port, SCAN_EVENTS.into());
    let [tuned, ours @ .., alone] = race(size, BUDGET, [tuned, one, two, four, alone], None);
    for (count, ours) in CONNECTIONS.into_iter().zip(ours) {
        row(count, &[tuned, ours, alone], &[ratio(tuned, ours)]);
    }
}
