//! IMPORT FOREIGN SCHEMA.

use crate::{
    catalog::text_array,
    options::{self, *},
    pg::{
        Error, Oid, Result, SqlState,
        catalog::{self, quote},
        utility::Import,
    },
    query::literal,
    remote::{Effect, Request, TextRow, pool},
};

/// The CREATE FOREIGN TABLE commands for PostgreSQL to run.
pub fn import_schema(statement: Import, server: Oid) -> Result<Vec<String>> {
    let options = Options(catalog::options(statement.options()));
    options::validate(&options, Place::Import)?;
    let (mapping, schema) =
        (Mapping::get(catalog::current_user(), server), statement.remote_schema());
    let connection = pool::get(&mapping)?;
    let generated = if connection.server_version() >= 120_000 { "a.attgenerated" } else { "''" };
    // A partition is reached through its parent, unless it is asked for by name.
    let only = statement.only();
    let chosen =
        if only.is_some() { "c.relname = ANY ($2::name[])" } else { "NOT c.relispartition" };
    let sql = format!(
        "SELECT c.relname, a.attname, format_type(a.atttypid, a.atttypmod), a.attnotnull, \
         pg_get_expr(d.adbin, d.adrelid), {generated}, a.attidentity <> '', \
         o.collnamespace::regnamespace || '.' || quote_ident(o.collname) \
         FROM pg_namespace n \
         LEFT JOIN pg_class c ON c.relnamespace = n.oid AND c.relkind IN ('r', 'v', 'f', 'm', 'p') AND {chosen} \
         LEFT JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped \
         LEFT JOIN pg_attrdef d ON d.adrelid = c.oid AND d.adnum = a.attnum \
         LEFT JOIN pg_collation o ON o.oid = a.attcollation \
         WHERE n.nspname = $1 ORDER BY c.relname, a.attnum"
    );
    let mut request = Request::new(Effect::None, sql).with_text(&schema);
    if let Some(names) = only {
        request = request.with_text(&text_array(names.iter().map(String::as_str)));
    }
    // Names are printed with their schemas unless those are on the search path.
    let qualify = Request::new(Effect::None, "SET LOCAL search_path TO pg_catalog");
    let rows = connection.attempt(vec![qualify, request])?[1].text_rows()?;
    if rows.is_empty() {
        let message = format!(
            "schema \"{schema}\" is not present on foreign server \"{}\"",
            mapping.server.name
        );
        return Err(Error::new(SqlState::SCHEMA_NOT_FOUND, message));
    }
    let command = |columns: &[TextRow]| {
        let name = columns[0].get(0)?;
        let columns: Vec<_> =
            columns.iter().filter_map(|column| definition(column, &options)).collect();
        Some(format!(
            "CREATE FOREIGN TABLE {} (\n{}\n) SERVER {} OPTIONS (schema_name {}, table_name {})",
            quote(name),
            columns.join(",\n"),
            quote(&mapping.server.name),
            literal(&schema),
            literal(name),
        ))
    };
    Ok(rows.chunk_by(|one, other| one.get(0) == other.get(0)).filter_map(command).collect())
}

fn definition(column: &TextRow, options: &Options) -> Option<String> {
    let (name, expression, generated) = (column.get(1)?, column.get(4), column.text(5));
    let has_default = generated.is_empty() && expression.is_some();
    let leaves_to_remote = options.flag(REMOTE_DEFAULTS) && (has_default || column.is_true(6));
    // The remote name is always recorded, so that the local column can be renamed.
    let extra = if leaves_to_remote { ", remote_default 'true'" } else { "" };
    let mut sql = format!(
        "  {} {} OPTIONS (column_name {}{extra})",
        quote(name),
        column.text(2),
        literal(name)
    );
    if let Some(collation) = column.get(7).filter(|_| options.flag(IMPORT_COLLATE)) {
        sql += &format!(" COLLATE {collation}");
    }
    match expression {
        Some(default) if has_default && options.flag(IMPORT_DEFAULT) && !leaves_to_remote => {
            sql += &format!(" DEFAULT {default}")
        }
        // A virtual column is declared stored: either way its value comes from the remote.
        Some(formula) if !has_default && options.flag(IMPORT_GENERATED) => {
            sql += &format!(" GENERATED ALWAYS AS ({formula}) STORED")
        }
        _ => {}
    }
    if column.is_true(3) && options.flag(IMPORT_NOT_NULL) {
        sql += " NOT NULL";
    }
    Some(sql)
}
