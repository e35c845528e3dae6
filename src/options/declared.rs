//! Every option other than libpq's own keywords.

/// Where an option can be set.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    Wrapper,
    Server,
    Mapping,
    Table,
    Column,
    Import,
}

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Text,
    Flag,
    /// An integer above zero.
    Count,
    /// An integer from one to this.
    CountUpTo(i32),
    /// A real number, zero or above.
    Cost,
    OneOf(&'static [&'static str]),
    /// Identifiers with commas between them.
    Names,
    /// Functions with their schemas, or `schema.*`, with commas between them.
    Functions,
    /// Settings, or `prefix.*`, with commas between them.
    Settings,
}

#[derive(Debug)]
pub struct Declared {
    pub name: &'static str,
    pub places: &'static [Place],
    pub kind: Kind,
    pub default: Option<&'static str>,
    /// The first version that we support whose postgres_fdw has it too.
    pub stock_since: Option<i32>,
}

macro_rules! declare {
    ($($constant:ident $name:literal $stock:tt [$($place:ident),+] $kind:expr $(, $default:literal)?;)*) => {
        $(pub const $constant: &Declared = &Declared {
            name: $name,
            places: &[$(Place::$place),+],
            kind: { use Kind::*; $kind },
            default: declare!(@default $($default)?),
            stock_since: declare!(@stock $stock),
        };)*
        pub const ALL: &[&Declared] = &[$($constant),*];
    };
    (@stock ours) => { None };
    (@stock $version:literal) => { Some($version) };
    (@default) => { None };
    (@default $default:literal) => { Some($default) };
}

const SAMPLING_METHODS: &[&str] = &["auto", "off", "random", "system", "bernoulli"];

declare! {
    SCHEMA_NAME           "schema_name"           15   [Table]           Text;
    TABLE_NAME            "table_name"            15   [Table]           Text;
    COLUMN_NAME           "column_name"           15   [Column]          Text;
    MOUNTED               "mounted"               ours [Table]           Flag, "false";
    MOVED                 "moved"                 ours [Table]           Flag, "false";
    KEY                   "key"                   ours [Column]          Flag, "false";
    REMOTE_DEFAULT        "remote_default"        ours [Column]          Flag, "false";
    USE_REMOTE_ESTIMATE   "use_remote_estimate"   15   [Server, Table]   Flag, "false";
    FDW_STARTUP_COST      "fdw_startup_cost"      15   [Server]          Cost, "100";
    FDW_TUPLE_COST        "fdw_tuple_cost"        15   [Server]          Cost, "0.2";
    ANALYZE_SAMPLING      "analyze_sampling"      16   [Server, Table]   OneOf(SAMPLING_METHODS), "auto";
    EXTENSIONS            "extensions"            15   [Server]          Names;
    FUNCTIONS             "functions"             ours [Server]          Functions;
    FETCH_SIZE            "fetch_size"            15   [Server, Table]   Count;
    SCAN_CONNECTIONS      "scan_connections"      ours [Server]          CountUpTo(32), "1";
    BATCH_SIZE            "batch_size"            15   [Server, Table]   Count;
    ASYNC_CAPABLE         "async_capable"         15   [Server, Table]   Flag, "true";
    UPDATABLE             "updatable"             15   [Server, Table]   Flag, "true";
    TRUNCATABLE           "truncatable"           15   [Server, Table]   Flag, "true";
    PARALLEL_COMMIT       "parallel_commit"       15   [Server]          Flag, "true";
    PARALLEL_ABORT        "parallel_abort"        16   [Server]          Flag, "true";
    TWO_PHASE_COMMIT      "two_phase_commit"      ours [Server]          Flag, "false";
    GLOBAL_SNAPSHOT       "global_snapshot"       ours [Server]          Flag, "false";
    TRANSPARENT           "transparent"           ours [Server]          Flag, "false";
    FORWARD_SETTINGS      "forward_settings"      ours [Server]          Settings;
    READ_COMMITTED        "read_committed"        ours [Server]          Flag, "false";
    SEARCH_PATH           "search_path"           ours [Server]          Names;
    KEEP_CONNECTIONS      "keep_connections"      15   [Server]          Flag, "true";
    PASSWORD_REQUIRED     "password_required"     15   [Mapping]         Flag, "true";
    USE_SCRAM_PASSTHROUGH "use_scram_passthrough" 18   [Server, Mapping] Flag, "false";
    SSLCERT               "sslcert"               15   [Server, Mapping] Text;
    SSLKEY                "sslkey"                15   [Server, Mapping] Text;
    GSSDELEGATION         "gssdelegation"         16   [Server, Mapping] Text;
    IMPORT_COLLATE        "import_collate"        15   [Import]          Flag, "true";
    IMPORT_DEFAULT        "import_default"        15   [Import]          Flag, "false";
    IMPORT_GENERATED      "import_generated"      15   [Import]          Flag, "true";
    IMPORT_NOT_NULL       "import_not_null"       15   [Import]          Flag, "true";
    IMPORT_TYPES          "import_types"          ours [Import]          Flag, "false";
    REMOTE_DEFAULTS       "remote_defaults"       ours [Import]          Flag, "false";
}
