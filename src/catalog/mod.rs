//! What is known of remote servers and their tables, as plain data.
//!
//! It is cached for each user mapping, since statistics hold users' values, and is refreshed after
//! `postgres_fdw_rs.catalog_ttl`. A remote that cannot be asked is taken to be what the foreign
//! tables say it is.

mod fetch;
mod locale;
mod server;
mod statistics;
mod table;

pub use fetch::{forget, server, table};
pub use locale::{Collation, Locale};
pub use server::{Builtin, RemoteServer};
pub use table::{RemoteColumn, RemoteTable};

use crate::query::literal;

/// An array of strings, as a parameter.
pub fn text_array<'a>(elements: impl IntoIterator<Item = &'a str>) -> String {
    let quote = |text: &str| format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""));
    format!("{{{}}}", elements.into_iter().map(quote).collect::<Vec<_>>().join(","))
}

/// SQL for all the columns of a catalog row as lines of `name=value`, whatever the version.
fn fields_of(alias: &str) -> String {
    let line = format!("string_agg(key || '=' || value, {})", literal("\n"));
    format!("(SELECT {line} FROM jsonb_each_text(to_jsonb({alias})))")
}
