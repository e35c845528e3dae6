//! What one small foreign partition costs a large local table.

use std::time::Duration;

use pg_test::Session;

use crate::Size;
use crate::race::{Entry, race};
use crate::report::{ratio, row, section, table};
use crate::rig::{Rig, Side};

const BUDGET: Duration = Duration::from_millis(3000);
const COLUMNS: &str = "(year int, id int, kind int, cents int)";
const ARCHIVED: u32 = 100;
/// Has the planner treat a trial's few rows as it does the full number.
const CHEAP_WORKERS: &str = "SET parallel_setup_cost = 20; SET min_parallel_table_scan_size = 0";

const QUERIES: [(&str, &str); 3] = [
    ("Aggregate", "SELECT count(*), sum(cents), avg(cents) FROM sales"),
    (
        "Join and GROUP BY",
        "SELECT name, count(*), sum(cents) FROM sales JOIN here.kinds USING (kind) GROUP BY name",
    ),
    ("Filter and top ten", "SELECT * FROM sales WHERE kind = 7 ORDER BY cents DESC, id LIMIT 10"),
];

pub fn run(size: Size) {
    let (rig, rows) = (Rig::start(), size.of(3_000_000));
    rig.remote.run(&format!("CREATE TABLE old {COLUMNS}"));
    rig.remote.run(&fill("old", "2020", ARCHIVED));
    rig.local.run(
        "CREATE TABLE here.kinds AS SELECT kind, 'group ' || kind % 10 AS name
         FROM generate_series(0, 49) kind",
    );
    let sessions = [("stock", Some(Side::Stock)), ("ours", Some(Side::Ours)), ("plain", None)]
        .map(|(schema, side)| load(&rig, schema, side, rows));
    rig.settle();
    if size == Size::Quick {
        sessions.iter().for_each(|session| _ = session.run(CHEAP_WORKERS));
    }

    section(
        "An archived partition",
        &format!(
            "A table partitioned by year has {rows} rows in three local partitions, and {ARCHIVED} in a \
             foreign one nearby. \"All local\" keeps those in a local partition too. Each side has its \
             own analyzed copy, with no index. The join is to a local table of 50 rows. Workers are \
             the parallel ones that `EXPLAIN ANALYZE` shows as launched."
        ),
    );
    table(&[
        "Query",
        "Stock",
        "Ours",
        "All local",
        "Ours / all local",
        "Workers: stock, ours, all local",
    ]);
    for (title, sql) in QUERIES {
        let entries = sessions.each_ref().map(|session| Entry::Statement(session, sql.into()));
        let times @ [_, ours, plain] = race(size, BUDGET, entries, None);
        let workers = sessions.each_ref().map(|session| workers(session, sql).to_string());
        row(title, &times, &[ratio(ours, plain), workers.join(", ")]);
    }
}

fn workers(session: &Session, sql: &str) -> u32 {
    let launched = |line: &str| line.trim().strip_prefix("Workers Launched: ")?.parse().ok();
    session.analyze(sql).lines().filter_map(launched).max().unwrap_or(0)
}

fn fill(table: &str, year: &str, rows: u32) -> String {
    format!(
        "INSERT INTO {table} SELECT {year}, n, n % 50, n % 9973 FROM generate_series(1, {rows}) n"
    )
}

/// A new session whose `sales` has its oldest year behind the side's wrapper, or else here.
fn load(rig: &Rig, schema: &str, side: Option<Side>, rows: u32) -> Session {
    let session = rig.local.connect();
    session.run(&format!(
        "CREATE SCHEMA {schema}; SET search_path = {schema};
         CREATE TABLE sales {COLUMNS} PARTITION BY LIST (year)"
    ));
    let old = "TABLE old PARTITION OF sales FOR VALUES IN (2020)";
    if let Some(side) = side {
        rig.link(side, schema).create();
        session
            .run(&format!("CREATE FOREIGN {old} SERVER {schema} OPTIONS (schema_name 'public')"));
    } else {
        session.run(&format!("CREATE {old}; {}", fill("old", "2020", ARCHIVED)));
    }
    for year in 2021..=2023 {
        session.run(&format!("CREATE TABLE sales{year} PARTITION OF sales FOR VALUES IN ({year})"));
    }
    session.run(&fill("sales", "2021 + n % 3", rows));
    session
}
