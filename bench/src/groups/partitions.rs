//! One-row statements on a table of more and more foreign partitions.

use std::ops::Range;
use std::thread;
use std::time::Duration;

use pg_test::Session;

use crate::Size;
use crate::race::{Entry, Time, Writes, race};
use crate::report::{ratio, row, section, table};
use crate::rig::{Rig, Side};

const BUDGET: Duration = Duration::from_millis(300);
const COUNTS: [u32; 7] = [100, 200, 400, 800, 1600, 3200, 6400];
const GENERIC_COUNT: u32 = 300;

/// Each names a server, and the schema of the tables that use it.
const SIDES: [(Side, &str); 2] = [(Side::Stock, "stock"), (Side::Ours, "ours")];

const STATEMENTS: [&str; 3] = [
    "INSERT INTO parts VALUES (2, 0)",
    "UPDATE parts SET hits = hits + 1 WHERE id = 1",
    "SELECT * FROM parts WHERE id = 1",
];

pub fn run(size: Size) {
    let rig = Rig::start();
    // Only the first partition is ever reached, so they can all name one remote table.
    rig.remote.run("CREATE TABLE part (id int PRIMARY KEY, hits int)");
    let mut sessions = SIDES.map(|(side, name)| {
        rig.link(side, name).create();
        let session = rig.local.connect();
        session.run(&format!(
            "CREATE SCHEMA {name};
             SET search_path = {name};
             CREATE TABLE parts (id int, hits int) PARTITION BY RANGE (id);
             CREATE TABLE few (LIKE parts) PARTITION BY RANGE (id)"
        ));
        session
    });

    section("Thousands of partitions", "Each statement touches one row of one foreign partition.");
    table(&[
        "Partitions",
        "INSERT, stock",
        "INSERT, ours",
        "UPDATE, stock",
        "UPDATE, ours",
        "SELECT, stock",
        "SELECT, ours",
    ]);
    let mut made = 0;
    for count in COUNTS.map(|count| size.of(count)) {
        add_partitions(&mut sessions, "parts", made..count);
        made = count;
        row(count, STATEMENTS.map(|sql| time(size, &rig, &sessions, sql)).as_flattened(), &[]);
    }

    let count = size.of(GENERIC_COUNT);
    add_partitions(&mut sessions, "few", 0..count);
    for session in &sessions {
        session.run(
            "SET plan_cache_mode = force_generic_plan;
             PREPARE hit (int) AS UPDATE few SET hits = hits + 1 WHERE id = $1",
        );
    }
    table(&["Prepared UPDATE, generic plan", "Stock", "Ours", "Stock / ours"]);
    let times @ [stock, ours] = time(size, &rig, &sessions, "EXECUTE hit (1)");
    row(format!("{count} partitions"), &times, &[ratio(stock, ours)]);
}

fn time(size: Size, rig: &Rig, sessions: &[Session; 2], sql: &str) -> [Time; 2] {
    let entries = sessions.each_ref().map(|session| Entry::Statement(session, sql.into()));
    let reset = ["DELETE FROM part; INSERT INTO part VALUES (1, 0)"];
    rig.remote.run("TRUNCATE part");
    let writes = Writes { remote: &rig.remote, reset: &reset, effect: "TABLE part" };
    race(size, BUDGET, entries, Some(writes))
}

/// PostgreSQL takes quadratic time for this, so the sides do it at once.
fn add_partitions(sessions: &mut [Session; 2], parent: &str, numbers: Range<u32>) {
    thread::scope(|scope| {
        for (session, (_, server)) in sessions.iter_mut().zip(SIDES) {
            let numbers = numbers.clone();
            scope.spawn(move || {
                for n in numbers {
                    session.run(&format!(
                        "CREATE FOREIGN TABLE {parent}{n} PARTITION OF {parent}
                         FOR VALUES FROM ({n} * 10) TO ({n} * 10 + 10)
                         SERVER {server} OPTIONS (schema_name 'public', table_name 'part')"
                    ));
                }
            });
        }
    });
}
