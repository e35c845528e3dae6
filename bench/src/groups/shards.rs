//! What grows with the number of distant shards: time, round trips, connections and memory.

use std::time::Duration;

use pg_test::Session;

use crate::Size;
use crate::race::{Entry, Writes, race};
use crate::report::{figure, proc_megabytes, row, section, table};
use crate::rig::{Rig, Side};

const BUDGET: Duration = Duration::from_millis(400);
const DELAY_MS: u64 = 20;
const COLUMNS: &str = "(id int, region int, cents int) PARTITION BY HASH (id)";

const STATEMENTS: [(&str, &str); 4] = [
    ("one row", "SELECT * FROM sales WHERE id = 77"),
    ("aggregate", "SELECT region, count(*), avg(cents) FROM sales GROUP BY region"),
    ("top ten", "SELECT * FROM sales ORDER BY id DESC LIMIT 10"),
    ("UPDATE", "UPDATE sales SET cents = cents + 1 WHERE id <= 200"),
];
const RESET: &str = "UPDATE sales SET cents = id % 997 WHERE id <= 200";

pub fn run(size: Size) {
    let rig = Rig::start();
    let rows = size.of(200_000);
    section(
        "Shards",
        &format!(
            "{rows} rows, hashed over foreign servers that are each {DELAY_MS} ms away. One remote \
             server plays them all. Round trips that overlap count once. Tuned stock also has \
             `enable_partitionwise_aggregate`; untuned, it would wait for each 100 rows."
        ),
    );
    table(&[
        "Shards, statement",
        "Tuned stock",
        "Ours",
        "Remote alone",
        "Round trips, tuned stock",
        "Round trips, ours",
    ]);

    let mut footprints = Vec::new();
    for count in [2, 8, 32] {
        load(&rig, count, rows);
        rig.port(0);
        let sessions = [(Side::Tuned, "tuned"), (Side::Ours, "ours")]
            .map(|(side, name)| mount(&rig, side, &format!("{name}{count}"), count));
        let direct = rig.direct(rig.port(DELAY_MS));

        let footprint = sessions.each_ref().map(|session| footprint(&rig, session));
        footprints.push((count, footprint));
        for (title, sql) in STATEMENTS {
            let [tuned, ours] = &sessions;
            let entries = [tuned, ours, &direct].map(|side| Entry::Statement(side, sql.into()));
            let effect = "SELECT sum(cents) FROM sales";
            let writes = Writes { remote: &rig.remote, reset: &[RESET], effect };
            let times = race(size, BUDGET, entries, Some(writes));
            let trips = [tuned, ours].map(|side| rig.proxy.measure(|| side.run(sql)).round_trips);
            row(format!("{count}, {title}"), &times, &trips.map(|trips| trips.to_string()));
        }
    }

    println!("\nWhat a new session opens, and the private memory that it gains, to run all four:");
    table(&[
        "Shards",
        "Connections, tuned stock",
        "MB, tuned stock",
        "Connections, ours",
        "MB, ours",
    ]);
    for (count, footprint) in footprints {
        row(count, footprint.as_flattened(), &[]);
    }
}

fn footprint(rig: &Rig, session: &Session) -> [String; 2] {
    let status = format!("{}/status", session.int("SELECT pg_backend_pid()"));
    let before = proc_megabytes(&status, "RssAnon");
    let traffic = rig.proxy.measure(|| STATEMENTS.map(|(_, sql)| session.run(sql)));
    [traffic.connections.to_string(), figure(proc_megabytes(&status, "RssAnon") - before)]
}

fn bounds(count: u32, shard: u32) -> String {
    format!("FOR VALUES WITH (MODULUS {count}, REMAINDER {shard})")
}

fn load(rig: &Rig, count: u32, rows: u32) {
    rig.remote.run(&format!("DROP TABLE IF EXISTS sales; CREATE TABLE sales {COLUMNS}"));
    for n in 0..count {
        rig.remote.run(&format!("CREATE TABLE sales{n} PARTITION OF sales {}", bounds(count, n)));
    }
    rig.remote.run(&format!(
        "INSERT INTO sales SELECT n, n % 12, n % 997 FROM generate_series(1, {rows}) n;
         ALTER TABLE sales ADD PRIMARY KEY (id)"
    ));
    rig.settle();
}

/// A new session whose `sales` has a foreign server for each shard.
fn mount(rig: &Rig, side: Side, schema: &str, count: u32) -> Session {
    rig.local.run(&format!("CREATE SCHEMA {schema}; CREATE TABLE {schema}.sales {COLUMNS}"));
    for n in 0..count {
        let server = format!("{schema}_{n}");
        rig.link(side, &server).via(rig.proxy.port).create();
        rig.local.run(&format!(
            "CREATE FOREIGN TABLE {schema}.sales{n} PARTITION OF {schema}.sales {}
             SERVER {server} OPTIONS (schema_name 'public')",
            bounds(count, n)
        ));
    }
    let session = rig.local.connect();
    session.run(&format!("SET search_path = {schema}"));
    if side == Side::Tuned {
        rig.local.connect().run(&format!("ANALYZE {schema}.sales"));
        session.run("SET enable_partitionwise_aggregate = on");
    }
    session
}
