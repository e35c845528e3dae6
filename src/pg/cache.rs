//! Caches that empty themselves when the catalogs change.

use std::{cell::Cell, collections::BTreeMap, rc::Rc};

use pgrx::pg_sys::SysCacheIdentifier as Id;

use super::{Backend, Datum, Oid};

/// Holds until what was read might have changed.
#[derive(Clone)]
pub struct Validity(Rc<Cell<bool>>);

/// By relation, and under zero for servers, mappings and schemas, on which everything depends.
static WATCHED: Backend<BTreeMap<u32, Validity>> = Backend::new(BTreeMap::new());

pub(super) fn invalidate_relation(relation: Oid) {
    if relation == Oid::INVALID {
        WATCHED.take().values().for_each(|validity| validity.0.set(false));
    } else if let Some(validity) = WATCHED.borrow_mut().remove(&relation.into()) {
        validity.0.set(false);
    }
}

impl Validity {
    /// For what is about to be read of `relation`, of servers and of mappings.
    pub fn of(relation: Option<Oid>) -> Self {
        let mut watched = WATCHED.borrow_mut();
        let validity = watched.entry(relation.map_or(0, u32::from));
        validity.or_insert_with(|| Self(Rc::new(Cell::new(true)))).clone()
    }

    pub fn holds(&self) -> bool {
        self.0.get()
    }
}

pub struct Cache<K, V>(Backend<BTreeMap<K, (Validity, Rc<V>)>>);

impl<K: Ord, V> Cache<K, V> {
    pub const fn new() -> Self {
        Self(Backend::new(BTreeMap::new()))
    }

    pub fn get(&self, key: &K) -> Option<Rc<V>> {
        self.0
            .borrow()
            .get(key)
            .filter(|(validity, _)| validity.holds())
            .map(|(_, value)| value.clone())
    }

    /// An entry is dropped when `relation`, or any server or mapping, is altered.
    pub fn get_or_build(&self, key: K, relation: Option<Oid>, build: impl FnOnce() -> V) -> Rc<V> {
        self.get(&key).unwrap_or_else(|| {
            // Watched first, since building can itself take in a change.
            let validity = Validity::of(relation);
            let value = Rc::new(build());
            self.store(key, validity, value.clone());
            value
        })
    }

    pub fn insert(&self, key: K, relation: Option<Oid>, value: V) {
        self.store(key, Validity::of(relation), Rc::new(value));
    }

    fn store(&self, key: K, validity: Validity, value: Rc<V>) {
        let mut entries = self.0.borrow_mut();
        if entries.insert(key, (validity, value)).is_none() && entries.len().is_multiple_of(256) {
            entries.retain(|_, (validity, _)| validity.holds());
        }
    }

    pub fn retain(&self, keep: impl Fn(&K) -> bool) {
        self.0.borrow_mut().retain(|key, _| keep(key));
    }
}

/// A change to a row of a system catalog.
#[derive(Clone, Copy)]
pub struct Change {
    pub(super) cache: i32,
    /// Zero stands for every row.
    pub(super) hash: u32,
}

impl Change {
    pub(super) const CACHES: [u32; 4] =
        [Id::FOREIGNSERVEROID, Id::USERMAPPINGOID, Id::FOREIGNDATAWRAPPEROID, Id::NAMESPACEOID];

    pub fn concerns(self, row: CatalogRow) -> bool {
        self.cache == row.cache && [0, row.hash].contains(&self.hash)
    }
}

/// A row as a [`Change`] names it. It is worked out beforehand, since that can read the catalogs,
/// and a change may be announced outside of any transaction.
#[derive(Clone, Copy)]
pub struct CatalogRow {
    cache: i32,
    hash: u32,
}

impl CatalogRow {
    pub fn of_mapping_and_server(mapping: Oid, server: Oid) -> [Self; 2] {
        [(Id::USERMAPPINGOID, mapping), (Id::FOREIGNSERVEROID, server)].map(|(cache, id)| {
            let (cache, none) = (cache as i32, Datum::null());
            // SAFETY: both caches have one key, which is an OID.
            let hash =
                unsafe { call!(GetSysCacheHashValue(cache, Datum::from(id), none, none, none)) };
            Self { cache, hash }
        })
    }
}
