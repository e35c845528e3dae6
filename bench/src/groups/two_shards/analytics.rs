//! TPC-H with its two large tables sharded.

use std::time::Duration;

use pg_test::Session;

use super::layout::Layouts;
use crate::Size;
use crate::groups::tpch::{data, queries};
use crate::race::{Entry, QUERY_CANCELED, Time, geometric_mean, race_all};
use crate::report::{ratio, row};

const BUDGET: Duration = Duration::from_millis(1000);
const TIMEOUT_MS: u32 = 5000;
const KEYS: [(&str, &str); 2] = [("orders", "o_orderkey"), ("lineitem", "l_orderkey")];
const FEATURE_NOT_SUPPORTED: &str = "0A000";

pub fn run(size: Size, layouts: &Layouts) {
    let scale = data::scale(size);
    layouts.create("tpch", &[data::TABLES, data::INDEXES].concat(), &KEYS, "");
    layouts.fronts().iter().for_each(|front| data::fill(front, scale));
    layouts.settle();
    let sessions: Vec<_> = layouts.fronts().iter().map(|front| front.connect()).collect();
    for session in &sessions {
        session.run(&format!("SET statement_timeout = {TIMEOUT_MS}"));
    }

    let on_citus = layouts
        .citus()
        .map_or("", |_| " Citus distributes the same two, and has the rest as reference tables.");
    println!(
        "\nTPC-H's data at scale factor {scale} and its 22 queries; this is not an audited TPC result. \
         `orders` and `lineitem` are hashed on the order key, and our other tables are \
         local.{on_citus} All sides have the same indexes, and are stopped after {TIMEOUT_MS} ms."
    );
    layouts.table("Query");
    let print = |label: &str, times: &[Time], missing: &str| {
        let mut cells: Vec<_> = times.iter().map(Time::to_string).collect();
        let mut ratios = vec![ratio(times[1], times[0])];
        if layouts.citus().is_some() {
            cells.resize(3, missing.into());
            ratios.push(times.get(2).map_or(String::new(), |&citus| ratio(times[1], citus)));
        }
        row(label, &cells, &ratios);
    };
    let mut results = Vec::new();
    for (number, sql) in (1..).zip(queries::all(scale)) {
        let (always, citus) = sessions.split_at(2);
        let willing = always.iter().chain(citus.iter().filter(|citus| !refuses(citus, &sql)));
        let entries: Vec<_> = willing.map(|it| Entry::Statement(it, sql.clone())).collect();
        let times = race_all(size, BUDGET, &entries, None);
        print(&format!("Q{number}"), &times, "refused");
        results.push(times);
    }

    let means = |results: &[Vec<Time>], sides: usize| -> Vec<_> {
        (0..sides).map(|side| geometric_mean(results.iter().map(|times| times[side]))).collect()
    };
    print("Geometric mean", &means(&results, 2), "");
    results.retain(|times| times.len() == 3);
    if !results.is_empty() {
        let label = format!("Geometric mean of the {} that Citus runs", results.len());
        print(&label, &means(&results, 3), "");
    }
}

/// Any other error than a refusal or a timeout is a fault of the set-up.
fn refuses(citus: &Session, sql: &str) -> bool {
    match citus.try_run(sql) {
        Err(failure) if failure.code == FEATURE_NOT_SUPPORTED => true,
        Err(failure) if failure.code != QUERY_CANCELED => panic!("{sql}\n{failure}"),
        _ => false,
    }
}
