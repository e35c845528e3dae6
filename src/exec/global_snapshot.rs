//! Has a query that reads several servers with `global_snapshot`, or one and the local server, see them
//! all as of one moment.
//!
//! This runs as the query starts, which is when a cursor on plain tables has its snapshot too.

use std::{collections::BTreeSet, rc::Rc};

use super::{
    sources::{Source, Sources},
    statement::Statement,
};
use crate::{
    options::{self, ForeignTable, MOVED, Mapping},
    pg::{
        Error, Oid, Result, SqlState, backend, catalog,
        executor::{EState, QueryDesc},
        node::RteKind,
        portal, running,
        snapshot::{self, Snapshot, Usage},
    },
    session::{
        Connection, SharedSnapshot,
        global_snapshot::{self, GlobalSnapshot, Party},
        pool,
    },
};

pub fn after_start(query: QueryDesc) -> Result<()> {
    // A worker is given its leader's snapshot, and reads no foreign table.
    let is_reading = !query.estate().is_explain_only() && !backend::is_parallel_worker();
    let Some(local) = query.snapshot().filter(|_| is_reading) else { return Ok(()) };
    if let Some(global) = global_snapshot::of_transaction() {
        return for_transaction(query, local, &global);
    }
    if !options::uses_global_snapshot() {
        return Ok(());
    }
    let (estate, sources) = (query.estate(), Sources::of(query));
    let within_caller = |caller: EState| {
        for_statement(query, &sources, caller)?;
        require_unmoved(estate, local)
    };
    let is_due = match running::with_caller(query, within_caller) {
        Some(outcome) => outcome.map(|()| false)?,
        None => sources.need_one_moment()? || !may_go_alone(query, &sources, local),
    };
    if is_due {
        for_statement(query, &sources, estate)?;
    }
    // A scan of a catalog too would be upset if the snapshot were advanced beneath it.
    if local_tables(estate).next().is_some() {
        local.set_usage(Usage { has_read_locally: true, ..local.usage() });
    }
    Ok(())
}

/// Whether a query of one place needs nothing, but to note when it has read. Others may have its snapshot
/// with no query around them all: those of a STABLE function in a PL/pgSQL expression do.
fn may_go_alone(query: QueryDesc, sources: &Sources, local: Snapshot) -> bool {
    let usage = local.usage();
    let Some(nodes) = sources.by_login.values().next() else {
        return usage.moment == 0 || !sources.has_local;
    };
    // A cursor is read later, and must not see what is committed meanwhile.
    if usage.moment != 0 || usage.has_read_locally || portal::is_opening_cursor() {
        return false;
    }
    if portal::is_clients(query) {
        return true;
    }
    let moment =
        pool::cached(&nodes[0].node().mapping).and_then(|it| global_snapshot::settled_moment(&it));
    moment.inspect(|moment| local.set_usage(Usage { moment: *moment, ..usage })).is_some()
}

/// At REPEATABLE READ or SERIALIZABLE, each remote transaction keeps its snapshot.
fn for_transaction(query: QueryDesc, local: Snapshot, global: &GlobalSnapshot) -> Result<()> {
    let estate = query.estate();
    // The rest is counted in any case, since a server may be given the option at any time.
    if options::uses_global_snapshot() {
        let sources = Sources::of(query);
        let needed: Vec<_> = sources.all_nodes().map(|node| node.mapping.clone()).collect();
        Party::connect(&needed)?;
        let mut parties = Vec::new();
        for mapping in &needed {
            add_party(&mut parties, pool::get(mapping)?, true);
        }
        for mapping in forecast(estate, &needed, global) {
            pool::get(&mapping).into_iter().for_each(|it| add_party(&mut parties, it, false));
        }
        global.take_for_transaction(parties)?;
        if global.outdated.borrow().as_ref().is_some_and(|bounds| *bounds == local.bounds()) {
            snapshot::of_transaction(|advanced| local.advance_to(advanced));
        }
    }
    require_unmoved(estate, local)?;
    global.queries.update(|count| count.saturating_add((running::depth() == 0).into()));
    // Drivers read catalogs, which belong to no transaction that spans servers.
    if local_tables(estate).any(|id| !catalog::is_from_initdb(id)) {
        global.read_locally()
    } else {
        Ok(())
    }
}

/// At READ COMMITTED. `owner` is the query whose snapshot this one runs under, which may be itself.
fn for_statement(query: QueryDesc, sources: &Sources, owner: EState) -> Result<()> {
    let (estate, global) = (query.estate(), owner.private_or_default::<GlobalSnapshot>());
    let local = query.snapshot().expect("the query has a snapshot");
    global.inherit(local.usage());
    let snapshot_for = |mapping: &Mapping| Statement::of(owner).snapshot(mapping.login);
    let needed: Vec<_> =
        sources.by_login.values().map(|nodes| nodes[0].node().mapping.clone()).collect();
    Party::connect(&needed)?;

    // 1. A login gets a transaction with one snapshot, unless the read would then miss its own writes.
    let (mut parties, mut unshared) = (Vec::new(), Vec::new());
    for (mapping, nodes) in needed.iter().zip(sources.by_login.values()) {
        let shared = snapshot_for(mapping);
        let connection =
            if nodes.iter().all(Source::may_share) && SharedSnapshot::is_possible(mapping)? {
                nodes.iter().filter_map(Source::scan).for_each(|scan| scan.share(shared.clone()));
                shared.connection(mapping)?
            } else {
                let connection = pool::get(mapping)?;
                unshared.extend(nodes.iter().map(|node| (node, connection.clone())));
                connection
            };
        add_party(&mut parties, connection, true);
    }
    let is_open_ended = owner != estate || sources.calls_stable();
    for mapping in is_open_ended.then(|| forecast(estate, &needed, &global)).into_iter().flatten() {
        let connection = match SharedSnapshot::is_possible(&mapping)? {
            true => snapshot_for(&mapping).connection(&mapping),
            false => pool::get(&mapping),
        };
        connection.into_iter().for_each(|it| add_party(&mut parties, it, false));
    }

    // 2. The statements of the others each take their own. As cursors they do so at once, if they can.
    let can_declare =
        unshared.iter().all(|(node, _)| node.scan().is_some_and(|it| it.can_be_declared()));
    for scan in unshared.iter().filter(|_| can_declare).filter_map(|(node, _)| node.scan()) {
        scan.offer(true)?;
    }
    let declaring: Vec<_> =
        unshared.iter().filter(|_| can_declare).map(|(_, it)| it.clone()).collect();
    let declare = || Connection::open_scans_of(&declaring, Statement::of(estate).id);
    let needed: Vec<_> =
        parties.iter().filter(|it| it.is_needed).map(|it| it.connection.clone()).collect();
    let has_more_to_take =
        !can_declare || is_open_ended && !parties.iter().all(Party::keeps_snapshot);
    let lease = global.take(parties, local, true, declare)?;
    if let Some(lease) = lease.as_ref().filter(|_| local.usage().moment == 0) {
        local.set_usage(Usage { moment: lease.moment, ..local.usage() });
    }

    // 3. Otherwise commits are held back while the statement runs.
    if let Some(lease) = lease.filter(|_| has_more_to_take) {
        global.hold(lease);
    }
    unshared
        .iter()
        .for_each(|(node, connection)| node.node().commit_watch.set(global.watch(connection)));
    needed.iter().try_for_each(|connection| global.read(connection))?;
    if sources.has_local {
        global.require_earlier_reads_behind(local)?;
        global.read_locally()?;
    }
    Ok(())
}

fn add_party(parties: &mut Vec<Party>, connection: Rc<Connection>, is_needed: bool) {
    if !parties.iter().any(|party| Rc::ptr_eq(&party.connection, &connection)) {
        parties.push(Party { connection, is_needed });
    }
}

/// The other servers of the query's tables, which later queries may read. They get no past snapshot then.
/// Only those that can be reached at once are given.
fn forecast(estate: EState, needed: &[Rc<Mapping>], global: &GlobalSnapshot) -> Vec<Rc<Mapping>> {
    let tables = estate
        .rtable()
        .iter()
        .filter(|it| it.kind() == RteKind::Relation && !catalog::is_from_initdb(it.relid()));
    let mut trees: Vec<_> =
        tables.map(|entry| options::global_servers_around(entry.relid())).collect();
    trees.dedup_by_key(|servers| Rc::as_ptr(servers));
    let servers: BTreeSet<u32> = trees.iter().flat_map(|servers| servers.iter().copied()).collect();
    let mut roles: BTreeSet<u32> = needed.iter().map(|mapping| mapping.role.into()).collect();
    roles.extend(roles.is_empty().then(|| u32::from(catalog::current_user())));
    let pairs = roles.iter().flat_map(|role| {
        servers.iter().map(|server| Mapping::find((*role).into(), (*server).into()))
    });
    let mut others: Vec<_> =
        pairs.flatten().filter(|it| needed.iter().all(|own| own.login != it.login)).collect();
    others.retain(|mapping| global.forecast.borrow_mut().insert(mapping.login));
    Party::connect_if_quick(&mut others);
    others
}

fn local_tables(estate: EState) -> impl Iterator<Item = Oid> {
    let relations = estate.rtable().iter().filter(|entry| entry.kind() == RteKind::Relation);
    relations
        .filter(|it| !(it.is_foreign() || it.is_partitioned() || it.holds_no_rows()))
        .map(|it| it.relid())
}

/// The rows of a partition that has moved are visible to every snapshot of its new server, however old.
fn require_unmoved(estate: EState, local: Snapshot) -> Result<()> {
    let mut tables = estate.rtable().iter().filter(|it| it.is_foreign()).map(|it| it.relid());
    let has_moved = |table: &Oid| {
        local.predates_foreign_table(*table)
            && catalog::is_our_table(*table)
            && ForeignTable::get(*table).options.flag(MOVED)
    };
    tables.find(has_moved).map_or(Ok(()), |table| {
        let name = catalog::relation_name(table);
        Err(Error::new(
            SqlState::SERIALIZATION_FAILURE,
            "could not serialize access due to a concurrent move of a table",
        )
        .detail(format!(
            "Foreign table \"{name}\" was moved, or altered, after the snapshot was taken."
        ))
        .hint("Retry the transaction."))
    })
}
