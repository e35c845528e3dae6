//! Utility statements, and the extension's SQL functions.

pub mod analyze;
mod connections;
pub mod import;
mod truncate;
mod validator;

pub use truncate::truncate;
