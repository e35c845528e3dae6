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
    /// A real number, zero or above.
    Cost,
    OneOf(&'static [&'static str]),
    /// Identifiers with commas between them.
    Names,
}

#[derive(Debug)]
pub struct Declared {
    pub name: &'static str,
    pub places: &'static [Place],
    pub kind: Kind,
    pub default: Option<&'static str>,
}

macro_rules! declare {
    ($($constant:ident $name:literal [$($place:ident),+] $kind:expr $(, $default:literal)?;)*) => {
        $(pub const $constant: &Declared = &Declared {
            name: $name,
            places: &[$(Place::$place),+],
            kind: { use Kind::*; $kind },
            default: declare!(@default $($default)?),
        };)*
        pub const ALL: &[&Declared] = &[$($constant),*];
    };
    (@default) => { None };
    (@default $default:literal) => { Some($default) };
}

const SAMPLING_METHODS: &[&str] = &["auto", "off", "random", "system", "bernoulli"];

declare! {
    SCHEMA_NAME           "schema_name"           [Table]           Text;
    TABLE_NAME            "table_name"            [Table]           Text;
    COLUMN_NAME           "column_name"           [Column]          Text;
    KEY                   "key"                   [Column]          Flag, "false";
    REMOTE_DEFAULT        "remote_default"        [Column]          Flag, "false";
    USE_REMOTE_ESTIMATE   "use_remote_estimate"   [Server, Table]   Flag, "false";
    FDW_STARTUP_COST      "fdw_startup_cost"      [Server]          Cost, "100";
    FDW_TUPLE_COST        "fdw_tuple_cost"        [Server]          Cost, "0.2";
    ANALYZE_SAMPLING      "analyze_sampling"      [Server, Table]   OneOf(SAMPLING_METHODS), "auto";
    EXTENSIONS            "extensions"            [Server]          Names;
    FETCH_SIZE            "fetch_size"            [Server, Table]   Count;
    BATCH_SIZE            "batch_size"            [Server, Table]   Count;
    ASYNC_CAPABLE         "async_capable"         [Server, Table]   Flag, "true";
    UPDATABLE             "updatable"             [Server, Table]   Flag, "true";
    TRUNCATABLE           "truncatable"           [Server, Table]   Flag, "true";
    PARALLEL_COMMIT       "parallel_commit"       [Server]          Flag, "true";
    PARALLEL_ABORT        "parallel_abort"        [Server]          Flag, "true";
    TWO_PHASE_COMMIT      "two_phase_commit"      [Server]          Flag, "false";
    READ_COMMITTED        "read_committed"        [Server]          Flag, "false";
    SEARCH_PATH           "search_path"           [Server]          Names;
    KEEP_CONNECTIONS      "keep_connections"      [Server]          Flag, "true";
    PASSWORD_REQUIRED     "password_required"     [Mapping]         Flag, "true";
    USE_SCRAM_PASSTHROUGH "use_scram_passthrough" [Server, Mapping] Flag, "false";
    SSLCERT               "sslcert"               [Server, Mapping] Text;
    SSLKEY                "sslkey"                [Server, Mapping] Text;
    GSSDELEGATION         "gssdelegation"         [Server, Mapping] Text;
    IMPORT_COLLATE        "import_collate"        [Import]          Flag, "true";
    IMPORT_DEFAULT        "import_default"        [Import]          Flag, "false";
    IMPORT_GENERATED      "import_generated"      [Import]          Flag, "true";
    IMPORT_NOT_NULL       "import_not_null"       [Import]          Flag, "true";
    IMPORT_TYPES          "import_types"          [Import]          Flag, "false";
    REMOTE_DEFAULTS       "remote_defaults"       [Import]          Flag, "false";
}
