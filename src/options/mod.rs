//! Options and settings: declared once, validated, and read into plain data.

mod declared;
mod objects;
pub mod settings;
mod validate;

pub use declared::*;
pub use objects::{Column, ForeignTable, Mapping, RemoteName, Server};
pub use validate::{is_connection_keyword, is_known, is_known_to_stock, validate};

use crate::pg;

/// The options of one object, which have been validated.
#[derive(Clone, Debug, Default)]
pub struct Options(pub Vec<(String, String)>);

impl Options {
    pub fn text(&self, option: &Declared) -> Option<&str> {
        let set = self.0.iter().rfind(|(name, _)| name == option.name);
        set.map(|(_, value)| value.as_str()).or(option.default)
    }

    pub fn flag(&self, option: &Declared) -> bool {
        self.text(option).and_then(validate::parse_flag).unwrap_or(false)
    }

    pub fn count(&self, option: &Declared) -> Option<usize> {
        self.text(option).and_then(pg::settings::parse_int).map(|count| count as usize)
    }

    pub fn cost(&self, option: &Declared) -> f64 {
        self.text(option).and_then(pg::settings::parse_real).unwrap_or(0.0)
    }

    /// These options, overridden by those of a more specific object.
    fn with(&self, overrides: Vec<(String, String)>) -> Self {
        Self(self.0.iter().cloned().chain(overrides).collect())
    }
}
