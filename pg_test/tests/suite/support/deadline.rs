//! Turns a hang into a failure, also where `statement_timeout` does not apply, as in a commit.

use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread;
use std::time::Duration;

use pg_test::Cluster;

use super::note;

/// Restarts the server, unless it is dropped in time.
pub struct Deadline {
    _alive: Sender<()>,
}

impl Deadline {
    pub const USUAL: Duration = Duration::from_secs(150);

    pub fn set(cluster: &Arc<Cluster>, patience: Duration) -> Self {
        let (alive, dropped) = channel();
        let test = thread::current().name().unwrap_or("a test").to_owned();
        let cluster = Arc::downgrade(cluster);
        thread::spawn(move || {
            if dropped.recv_timeout(patience) == Err(RecvTimeoutError::Timeout)
                && let Some(cluster) = cluster.upgrade()
            {
                note(&format!("{test} hangs; restarting its server, which may fail other tests"));
                cluster.crash();
                cluster.up();
            }
        });
        Self { _alive: alive }
    }
}
