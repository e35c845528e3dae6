//! The same tables on one plain server, on two shards behind the wrapper, and on Citus.

use pg_test::{Citus, CitusWorkers, Cluster, Database};

use crate::report::table;
use crate::rig::SETTINGS;

const CITUS_SETTINGS: [&str; 2] = ["citus.shard_count = 2", "citus.enable_repartition_joins = on"];

pub struct Layouts {
    plain: Database,
    ours: Database,
    shards: [Database; 2],
    citus: Option<(Database, CitusWorkers)>,
}

impl Layouts {
    pub fn start() -> Self {
        let remote = || Database::create(&Cluster::remote(&SETTINGS));
        let citus = Citus::start(&[&SETTINGS[..], &CITUS_SETTINGS].concat());
        Self {
            plain: remote(),
            ours: Database::create(&Cluster::local(&SETTINGS)),
            shards: [remote(), remote()],
            citus: citus.map(|citus| citus.database("")),
        }
    }

    pub fn citus(&self) -> Option<&Database> {
        self.citus.as_ref().map(|(coordinator, _)| coordinator)
    }

    /// Where clients connect: the plain server, ours, and Citus if it is there.
    pub fn fronts(&self) -> Vec<&Database> {
        [&self.plain, &self.ours].into_iter().chain(self.citus()).collect()
    }

    /// Starts a table with a column for each front, and then the ratios of our time to theirs.
    pub fn table(&self, label: &str) {
        let [plain, ours, over_plain] = ["Plain server", "Ours", "Our time / plain"];
        match self.citus {
            Some(_) => table(&[label, plain, ours, "Citus", over_plain, "Our time / Citus"]),
            None => table(&[label, plain, ours, over_plain]),
        }
    }

    /// Runs the definitions everywhere, and hashes each table of `keys` on its column. Ours gets
    /// new servers for them, named after `name`, with these options.
    pub fn create(&self, name: &str, definitions: &str, keys: &[(&str, &str)], options: &str) {
        for database in self.fronts().into_iter().chain(&self.shards) {
            database.run(definitions);
        }
        for (n, shard) in self.shards.iter().enumerate() {
            self.ours.link(&format!("{name}{n}"), shard).options(options).create();
        }
        for (table, key) in keys {
            self.partition(table, key, name);
        }
        if let Some(citus) = self.citus() {
            for (table, key) in keys {
                citus.run(&format!("SELECT create_distributed_table('{table}', '{key}')"));
            }
            citus.run(
                "SELECT create_reference_table(oid) FROM pg_class
                 WHERE relnamespace = 'public'::regnamespace AND relkind = 'r'
                   AND oid NOT IN (SELECT logicalrelid FROM pg_dist_partition)",
            );
        }
    }

    /// Replaces our empty local table by one with a partition on each shard.
    fn partition(&self, table: &str, key: &str, servers: &str) {
        self.ours.run(&format!(
            "ALTER TABLE {table} RENAME TO model;
             CREATE TABLE {table} (LIKE model) PARTITION BY HASH ({key});
             DROP TABLE model"
        ));
        for n in 0..self.shards.len() {
            self.ours.run(&format!(
                "CREATE FOREIGN TABLE {table}{n} PARTITION OF {table}
                 FOR VALUES WITH (MODULUS 2, REMAINDER {n})
                 SERVER {servers}{n} OPTIONS (table_name '{table}')"
            ));
        }
    }

    /// Leaves loaded data with statistics, and with no cleanup owed to its first reader. Only
    /// plain tables are named, so that our foreign ones get no local statistics.
    pub fn settle(&self) {
        for database in self.fronts().into_iter().chain(&self.shards) {
            let tables = database.rows(
                "SELECT relname FROM pg_class
                 WHERE relnamespace = 'public'::regnamespace AND relkind = 'r'",
            );
            database.run(&format!("VACUUM (FREEZE, ANALYZE) {}", tables.join(", ")));
        }
    }
}
