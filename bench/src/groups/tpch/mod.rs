//! The 22 queries of TPC-H, with every table on one remote server.

pub mod data;
pub mod queries;

use std::time::Duration;

use crate::Size;
use crate::race::{Entry, Time, geometric_mean, race};
use crate::report::{ratio, row, section, table};
use crate::rig::{Rig, Side};

const BUDGET: Duration = Duration::from_millis(300);
const TIMEOUT_MS: u32 = 3000;

pub fn run(size: Size) {
    let scale = data::scale(size);
    let rig = Rig::start();
    rig.remote.run(data::TABLES);
    data::fill(&rig.remote, scale);
    rig.remote.run(data::INDEXES);
    rig.settle();

    let port = rig.port(0);
    let sessions = [
        rig.import(Side::Stock, port, ""),
        rig.import(Side::Tuned, port, ""),
        rig.import(Side::Tuned, port, "use_remote_estimate 'on'"),
        rig.import(Side::Ours, port, ""),
        rig.direct(port),
    ];
    let timeout = size.of(TIMEOUT_MS).max(500);
    let [wrappers @ .., _] = &sessions;
    for session in wrappers {
        session.run(&format!("SET statement_timeout = {timeout}"));
    }

    section(
        "TPC-H",
        &format!(
            "Its data at scale factor {scale} and its 22 queries, on one remote server; this is \
             not an audited TPC result. A wrapper is stopped after {timeout} ms."
        ),
    );
    table(&[
        "Query",
        "Stock",
        "Tuned stock",
        "Tuned, with remote estimates",
        "Ours",
        "Remote alone",
        "Ours / remote",
    ]);
    let print = |label: &str, times @ [.., ours, alone]: [Time; 5]| {
        row(label, &times, &[ratio(ours, alone)]);
    };
    let mut results = Vec::new();
    for (number, sql) in (1..).zip(queries::all(scale)) {
        let entries = sessions.each_ref().map(|session| Entry::Statement(session, sql.clone()));
        let times = race(size, BUDGET, entries, None);
        print(&format!("Q{number}"), times);
        results.push(times);
    }
    let mean = |side: usize| geometric_mean(results.iter().map(|times| times[side]));
    print("Geometric mean", std::array::from_fn(mean));
}
