//! A local server, a remote one, and the ways from the first to the second.

use std::time::Duration;

use pg_test::{Cluster, Database, Link, Proxy, STOCK, Session};

/// A wrapper and its server options.
#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Stock,
    /// Stock with its best options, and local statistics.
    Tuned,
    Ours,
}

pub const TUNING: &str = "fetch_size '10000', batch_size '1000', async_capable 'on', \
                          parallel_commit 'on'";

/// Background work would land on whichever side happens to be running.
pub const SETTINGS: [&str; 5] = [
    "autovacuum = off",
    "checkpoint_timeout = '1h'",
    "max_wal_size = '4GB'",
    "shared_buffers = '512MB'",
    "max_locks_per_transaction = 1024",
];

/// An identity function that no wrapper can send, and that costs next to nothing. The remote has
/// it too, so that it can run the same SQL alone.
const LOCAL_ONLY: &str = "
    CREATE SCHEMA here;
    CREATE FUNCTION here.local_only(int) RETURNS int LANGUAGE internal IMMUTABLE STRICT AS 'int4up'";

pub struct Rig {
    pub local: Database,
    pub remote: Database,
    /// The slow way to the remote.
    pub proxy: Proxy,
}

impl Rig {
    pub fn start() -> Self {
        let local = Database::create(&Cluster::local(&SETTINGS));
        let remote = Database::create(&Cluster::remote(&SETTINGS));
        local.run(LOCAL_ONLY);
        remote.run(LOCAL_ONLY);
        let proxy = Proxy::start(remote.cluster.port);
        Self { local, remote, proxy }
    }

    /// Leaves loaded data with statistics, and with no cleanup owed to its first reader.
    pub fn settle(&self) {
        for database in [&self.local, &self.remote] {
            database.run("VACUUM (FREEZE, ANALYZE)");
            database.run("CHECKPOINT");
        }
    }

    /// The port that reaches the remote with that much added to a round trip. All delayed
    /// connections share the last delay.
    pub fn port(&self, delay_ms: u64) -> u16 {
        self.proxy.delay(Duration::from_millis(delay_ms));
        if delay_ms == 0 { self.remote.cluster.port } else { self.proxy.port }
    }

    pub fn link<'a>(&'a self, side: Side, server: &'a str) -> Link<'a> {
        let link = self.local.link(server, &self.remote);
        match side {
            Side::Stock => link.wrapper(STOCK),
            Side::Tuned => link.wrapper(STOCK).options(TUNING),
            Side::Ours => link,
        }
    }

    /// A local session whose tables are the remote's, through a new server with these further
    /// options.
    pub fn import(&self, side: Side, port: u16, options: &str) -> Session {
        let name = self.local.value("SELECT 'remote' || count(*) FROM pg_foreign_server");
        self.link(side, &name).via(port).options(options).create();
        self.local.import(&name, &name);
        let session = self.local.connect();
        session.run(&format!("SET search_path = {name}"));
        if side == Side::Tuned {
            let tables = session.value(
                "SELECT string_agg(quote_ident(relname), ', ') FROM pg_class
                 WHERE relnamespace = current_schema::regnamespace",
            );
            session.run(&format!("ANALYZE {tables}"));
        }
        session
    }

    /// A session on the remote itself.
    pub fn direct(&self, port: u16) -> Session {
        Session::open(port, &self.remote.name, pg_test::SUPERUSER, None).expect("the remote is up")
    }
}
