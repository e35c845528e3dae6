//! Throwaway servers for tests that drive the extension as a client.
//!
//! A [`Cluster`] is a running server, a [`Database`] is a fresh database in one, and a [`Proxy`]
//! is the network between two of them. Anything unexpected panics.
//!
//! | Variable | Meaning |
//! | --- | --- |
//! | `PG_CONFIG` | The local server's installation, which holds the extension |
//! | `REMOTE_PG_CONFIG` | The remotes' installation; by default the same |
//! | `CITUS_PG_CONFIG` | An installation that has Citus |
//! | `PG_TEST_WRAPPER` | The wrapper under test; `postgres_fdw` checks the tests themselves |

mod citus;
mod cluster;
mod database;
mod installation;
mod pipeline;
mod pooler;
mod proxy;
mod scratch;
mod session;

use std::thread::sleep;
use std::time::{Duration, Instant};

pub use citus::{Citus, CitusWorkers};
pub use cluster::{Cluster, SUPERUSER};
pub use database::{Database, Link};
pub use installation::{Installation, run};
pub use pipeline::Pipeline;
pub use pooler::Pooler;
pub use postgres;
pub use proxy::{Fault, Proxy, Traffic};
pub use scratch::Scratch;
pub use session::{Failure, Session};

/// This project's wrapper.
pub const OURS: &str = "postgres_fdw_rs";
/// PostgreSQL's own wrapper.
pub const STOCK: &str = "postgres_fdw";

/// The wrapper under test.
pub fn wrapper() -> String {
    env("PG_TEST_WRAPPER").unwrap_or_else(|| OURS.into())
}

/// Reads an environment variable. An empty one counts as unset, as it does in a makefile.
pub fn env(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Polls until `condition` holds. The deadline only turns a hang into a failure.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        sleep(Duration::from_millis(10));
    }
}
