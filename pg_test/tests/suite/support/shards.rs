//! Tables partitioned over several servers.

use std::ops::Deref;

use super::{Pair, Twin};

/// The servers `shard0`, `shard1` and so on. Each has its own connection, and all of them pass
/// through one proxy, which can thus tell requests that overlap from those that take turns.
pub struct Shards {
    twin: Twin,
    pub count: usize,
}

impl Shards {
    pub fn new(count: usize) -> Self {
        let twin = Twin::beside(Pair::new(""), "");
        for shard in 0..count {
            twin.local.link(&format!("shard{shard}"), &twin.remote).via(twin.proxy.port).create();
        }
        Self { twin, count }
    }

    /// Creates a table that is partitioned by the hash of `key`, and its plain twin. On the
    /// remote, the partitions are `{table}_0`, `{table}_1` and so on.
    pub fn create(&self, table: &str, columns: &str, key: &str, primary_key: &str) {
        let constrained = format!("{columns}, PRIMARY KEY ({primary_key})");
        self.plain.run(&format!("CREATE TABLE {table} ({constrained})"));
        self.local.run(&format!("CREATE TABLE {table} ({columns}) PARTITION BY HASH ({key})"));
        for shard in 0..self.count {
            self.remote.run(&format!("CREATE TABLE {table}_{shard} ({constrained})"));
            self.local.run(&format!(
                "CREATE FOREIGN TABLE {table}_{shard} PARTITION OF {table}
                     FOR VALUES WITH (MODULUS {}, REMAINDER {shard}) SERVER shard{shard}",
                self.count
            ));
        }
    }
}

impl Deref for Shards {
    type Target = Twin;

    fn deref(&self) -> &Twin {
        &self.twin
    }
}
