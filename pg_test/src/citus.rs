//! A Citus cluster of a coordinator and two workers.

use std::sync::Arc;

use crate::{Cluster, Database, Installation};

const SETTINGS: [&str; 4] = [
    "shared_preload_libraries = 'citus'",
    "citus.local_hostname = '127.0.0.1'",
    "citus.node_conninfo = 'sslmode=disable'",
    // Each database has a maintenance daemon.
    "max_worker_processes = 32",
];

pub struct Citus {
    coordinator: Arc<Cluster>,
    workers: [Arc<Cluster>; 2],
}

/// The workers' databases, which must outlive every use of the coordinator's.
pub struct CitusWorkers {
    _databases: [Database; 2],
}

impl Citus {
    /// Starts the three servers with these further settings, if `CITUS_PG_CONFIG` is set.
    pub fn start(settings: &[&str]) -> Option<Self> {
        let installation = Installation::from_env("CITUS_PG_CONFIG")?;
        let node = || Cluster::start(&installation, &[&SETTINGS, settings].concat());
        Some(Self { coordinator: node(), workers: [node(), node()] })
    }

    /// A new database on the coordinator. `clauses` are those of `CREATE DATABASE`.
    pub fn database(&self, clauses: &str) -> (Database, CitusWorkers) {
        let coordinator = Database::create_with(&self.coordinator, clauses);
        coordinator.run("CREATE EXTENSION citus");
        let port = self.coordinator.port;
        coordinator.run(&format!("SELECT citus_set_coordinator_host('127.0.0.1', {port})"));
        let add = |node: &Arc<Cluster>| {
            let worker = Database::create_named(node, coordinator.name.clone(), clauses);
            worker.run("CREATE EXTENSION citus");
            coordinator.run(&format!("SELECT citus_add_node('127.0.0.1', {})", node.port));
            worker
        };
        let workers = CitusWorkers { _databases: self.workers.each_ref().map(add) };
        (coordinator, workers)
    }
}
