//! The Citus cluster of every test that needs one as a remote.

use std::sync::LazyLock;

pub use pg_test::CitusWorkers;
use pg_test::{Citus, Database};

const SETTINGS: [&str; 2] = [
    "citus.shard_count = 4",
    // Unlike the coordinator's session, a worker's gets none of our settings.
    "timezone = 'Asia/Kathmandu'",
];

/// A new database on the coordinator. `clauses` are those of `CREATE DATABASE`.
pub fn citus(clauses: &str) -> (Database, CitusWorkers) {
    static CLUSTER: LazyLock<Citus> =
        LazyLock::new(|| Citus::start(&SETTINGS).expect("a server with Citus"));
    CLUSTER.database(clauses)
}
