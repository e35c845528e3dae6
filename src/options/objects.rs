//! Servers, user mappings and foreign tables as plain data, cached until they are altered.

use std::rc::Rc;

use super::*;
use crate::pg::{
    self, Oid,
    cache::{Cache, CatalogRow},
    catalog,
    relation::Attribute,
};

pub struct Server {
    pub id: Oid,
    pub name: String,
    pub options: Options,
    pub startup_cost: f64,
    pub tuple_cost: f64,
    pub functions: FunctionList,
    pub forwarded: SettingList,
    pub is_transparent: bool,
    pub has_global_snapshot: bool,
    pub scan_connections: usize,
}

impl Server {
    pub fn get(id: Oid) -> Rc<Self> {
        static CACHE: Cache<u32, Server> = Cache::new();
        CACHE.get_or_build(id.into(), None, || {
            let server = catalog::foreign_server(id);
            let options = Options(server.options);
            let (startup_cost, tuple_cost) =
                (options.cost(FDW_STARTUP_COST), options.cost(FDW_TUPLE_COST));
            let functions =
                options.text(FUNCTIONS).and_then(FunctionList::parse).unwrap_or_default();
            let forwarded =
                options.text(FORWARD_SETTINGS).and_then(|it| SettingList::parse(it).ok());
            let forwarded = forwarded.unwrap_or_default();
            let (name, is_transparent) = (server.name, options.flag(TRANSPARENT));
            Self {
                has_global_snapshot: options.flag(GLOBAL_SNAPSHOT),
                scan_connections: options.count(SCAN_CONNECTIONS).unwrap_or(1),
                id,
                name,
                options,
                startup_cost,
                tuple_cost,
                functions,
                forwarded,
                is_transparent,
            }
        })
    }

    /// Whether the remote transaction is READ COMMITTED when the local one is. A snapshot that it kept
    /// from an earlier statement could be part of no global one.
    pub fn may_read_committed(&self) -> bool {
        self.options.flag(READ_COMMITTED)
            || self.has_global_snapshot
            || self.is_transparent && !self.options.is_set(READ_COMMITTED)
    }

    /// Whether the remote statements of one read have one snapshot even then.
    pub fn shares_snapshots(&self) -> bool {
        self.is_transparent || self.has_global_snapshot
    }

    /// Whether the remote is asked which extensions it has.
    pub fn finds_extensions(&self) -> bool {
        self.is_transparent && self.options.text(EXTENSIONS).is_none()
    }

    /// Whether the remote's `search_path` may have more than `pg_catalog`. A function or an operator
    /// there whose types match better beats the built-in one, even if that comes first. On a
    /// transparent server it need not come first, so any name can be shadowed.
    pub fn has_open_search_path(&self) -> bool {
        self.is_transparent || self.options.text(SEARCH_PATH).is_some()
    }
}

/// A user mapping, as it applies to one role.
pub struct Mapping {
    pub id: Oid,
    pub role: Oid,
    pub login: Login,
    pub server: Rc<Server>,
    /// The server's options too.
    pub options: Options,
    pub defined_by: [CatalogRow; 2],
}

impl Mapping {
    /// Raises an error if the role has no mapping, of its own or through PUBLIC.
    pub fn get(role: Oid, server: Oid) -> Rc<Self> {
        static CACHE: Cache<(u32, u32), Mapping> = Cache::new();
        CACHE.get_or_build((role.into(), server.into()), None, || {
            let (mapping, server) = (catalog::user_mapping(role, server), Server::get(server));
            let options = server.options.with(mapping.options);
            let defined_by = CatalogRow::of_mapping_and_server(mapping.id, server.id);
            let login = Login::of(mapping.id, server.id, &options);
            Self { id: mapping.id, role, login, server, options, defined_by }
        })
    }

    pub fn find(role: Oid, server: Oid) -> Option<Rc<Self>> {
        catalog::has_user_mapping(role, server).then(|| Self::get(role, server))
    }
}

/// The remote table that a foreign table stands for.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct RemoteName {
    server: u32,
    pub schema: String,
    pub table: String,
}

impl RemoteName {
    pub fn of(id: Oid) -> Self {
        let table = catalog::foreign_table(id);
        let options = Options(table.options);
        let given = |option| options.text(option).map(String::from);
        Self {
            server: table.server.into(),
            schema: given(SCHEMA_NAME).unwrap_or_else(|| catalog::relation_schema(id)),
            table: given(TABLE_NAME).unwrap_or_else(|| catalog::relation_name(id)),
        }
    }
}

pub struct ForeignTable {
    pub id: Oid,
    pub name: String,
    pub server: Rc<Server>,
    /// The server's options too.
    pub options: Options,
    pub remote: RemoteName,
    /// Without the dropped ones.
    pub columns: Vec<Column>,
}

pub struct Column {
    pub local: Attribute,
    pub remote_name: String,
    /// `remote_name`, quoted.
    pub sql: String,
    pub is_key: bool,
    pub has_remote_default: bool,
}

impl ForeignTable {
    /// The table must be locked.
    pub fn get(id: Oid) -> Rc<Self> {
        static CACHE: Cache<u32, ForeignTable> = Cache::new();
        CACHE.get_or_build(id.into(), Some(id), || {
            let table = catalog::foreign_table(id);
            let server = Server::get(table.server);
            let options = server.options.with(table.options);
            let attributes = pg::relation::open(id).relation().attributes();
            Self {
                id,
                name: catalog::relation_name(id),
                remote: RemoteName::of(id),
                columns: attributes.into_iter().map(|local| Column::new(id, local)).collect(),
                server,
                options,
            }
        })
    }

    /// The remote table's name, qualified and quoted.
    pub fn sql(&self) -> String {
        catalog::quote_qualified(&self.remote.schema, &self.remote.table)
    }

    pub fn column(&self, attnum: i16) -> Option<&Column> {
        let found = self.columns.binary_search_by_key(&attnum, |column| column.local.number);
        found.ok().map(|index| &self.columns[index])
    }

    pub fn column_named(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| column.local.name == name)
    }

    /// Whether `xmin` and its like are the remote row's. Otherwise they are zero, as in stock.
    pub fn has_remote_header(&self) -> bool {
        self.server.is_transparent || self.options.flag(MOUNTED)
    }

    pub fn keys(&self) -> impl Iterator<Item = &Column> {
        self.columns.iter().filter(|column| column.is_key)
    }
}

impl Column {
    fn new(table: Oid, local: Attribute) -> Self {
        let options = Options(catalog::column_options(table, local.number));
        let remote_name = options.text(COLUMN_NAME).unwrap_or(&local.name).to_owned();
        Self {
            sql: catalog::quote(&remote_name),
            is_key: options.flag(KEY),
            has_remote_default: options.flag(REMOTE_DEFAULT),
            remote_name,
            local,
        }
    }
}
