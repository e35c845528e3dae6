//! Checks options as they are set, with stock's SQLSTATEs.

use std::sync::LazyLock;

use super::{values::parse_flag, *};
use crate::{
    pg::{self, Error, Result, Severity, SqlState, catalog},
    pq,
};

/// The libpq keywords that users may set, and where.
static KEYWORDS: LazyLock<Vec<(String, Place)>> = LazyLock::new(|| {
    // We set the encoding and the fallback name ourselves, and OAuth would need a person present.
    let refused = |name: &str| {
        matches!(name, "client_encoding" | "fallback_application_name")
            || name.starts_with("oauth_")
    };
    let keywords = pq::keywords().into_iter().filter(|word| !word.internal && !refused(&word.name));
    keywords
        .map(|word| {
            let personal = word.secret || word.name == "user";
            (word.name, if personal { Place::Mapping } else { Place::Server })
        })
        .collect()
});

pub fn is_connection_keyword(name: &str) -> bool {
    KEYWORDS.iter().any(|(keyword, _)| keyword == name)
}

fn names_at(place: Place) -> impl Iterator<Item = &'static str> {
    let ours = ALL.iter().filter(move |option| option.places.contains(&place));
    let libpq = KEYWORDS.iter().filter(move |(_, at)| *at == place);
    ours.map(|option| option.name).chain(libpq.map(|(name, _)| name.as_str()))
}

pub fn is_known(name: &str, place: Place) -> bool {
    names_at(place).any(|known| known == name)
}

/// Whether this server's postgres_fdw has an option that we have. It shares our libpq.
pub fn is_known_to_stock(name: &str) -> bool {
    let declared = ALL.iter().find(|option| option.name == name);
    declared.is_none_or(|option| option.stock_since.is_some_and(|since| since <= pg::MAJOR_VERSION))
}

pub fn validate(options: &Options, place: Place) -> Result<()> {
    for (name, value) in &options.0 {
        if !is_known(name, place) {
            return Err(unknown_option(name, place));
        }
        if let Some(option) = ALL.iter().find(|option| option.name == name) {
            check_value(option, value)?;
            check_privilege(option, value, place)?;
        }
    }
    for name in options.text(EXTENSIONS).and_then(pg::settings::split_names).unwrap_or_default() {
        if catalog::extension_named(&name).is_none() {
            let message = format!("extension \"{name}\" is not installed");
            Error::new(SqlState::UNDEFINED_OBJECT, message).report(Severity::Warning);
        }
    }
    Ok(())
}

fn unknown_option(name: &str, place: Place) -> Error {
    let error = Error::new(SqlState::INVALID_OPTION_NAME, format!("invalid option \"{name}\""));
    let homes = [
        (Place::Server, "a server"),
        (Place::Mapping, "a user mapping"),
        (Place::Table, "a foreign table"),
        (Place::Column, "a column"),
        (Place::Import, "IMPORT FOREIGN SCHEMA"),
    ];
    if let Some((_, home)) = homes.iter().find(|(at, _)| is_known(name, *at)) {
        error.hint(format!("That option belongs on {home}."))
    } else if let Some(nearest) = nearest(name, names_at(place)) {
        error.hint(format!("Perhaps you meant the option \"{nearest}\"."))
    } else if names_at(place).next().is_none() {
        error.hint("There are no valid options in this context.")
    } else {
        error
    }
}

fn nearest<'a>(word: &str, candidates: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let tolerance = (word.len() / 2).min(4);
    let scored =
        candidates.map(|candidate| (pg::settings::edit_distance(word, candidate), candidate));
    scored.filter(|(distance, _)| *distance <= tolerance).min().map(|(_, candidate)| candidate)
}

fn check_value(option: &Declared, value: &str) -> Result<()> {
    let hint = match option.kind {
        Kind::Flag if parse_flag(value).is_none() => "Use true, false, on or off.".into(),
        Kind::Count if pg::settings::parse_int(value).is_none_or(|count| count <= 0) => {
            "Use an integer greater than zero.".into()
        }
        Kind::CountUpTo(most) if pg::settings::parse_int(value).is_none_or(|it| !(1..=most).contains(&it)) => {
            format!("Use an integer from 1 to {most}.")
        }
        Kind::Cost if pg::settings::parse_real(value).is_none_or(|cost| cost < 0.0) => {
            "Use a number that is zero or greater.".into()
        }
        Kind::Names if pg::settings::split_names(value).is_none() => {
            "Use a list of names with commas between them.".into()
        }
        Kind::Functions if FunctionList::parse(value).is_none() => {
            "Give each function with its schema and no arguments, or a whole schema, as in 'geo.near, util.*'.".into()
        }
        Kind::Settings => match SettingList::parse(value) {
            Ok(_) => return Ok(()),
            Err(hint) => hint,
        },
        Kind::OneOf(words) if !words.contains(&value) => {
            match nearest(value, words.iter().copied()) {
                Some(word) => format!("Perhaps you meant \"{word}\"."),
                None => format!("Use one of: {}.", words.join(", ")),
            }
        }
        _ => return Ok(()),
    };
    let state = match option.kind {
        Kind::Flag => SqlState::SYNTAX_ERROR,
        _ => SqlState::INVALID_PARAMETER_VALUE,
    };
    let message = format!("invalid value for option \"{}\": \"{value}\"", option.name);
    Err(Error::new(state, message).hint(hint))
}

/// These would let a user connect with the server's own identity, or with its files.
fn check_privilege(option: &Declared, value: &str, place: Place) -> Result<()> {
    let what = match option.name {
        "password_required" if parse_flag(value) == Some(false) => "password_required=false",
        "sslcert" | "sslkey" if place == Place::Mapping => option.name,
        _ => return Ok(()),
    };
    if catalog::is_superuser(catalog::current_user()) {
        return Ok(());
    }
    Err(Error::new(SqlState::INSUFFICIENT_PRIVILEGE, format!("{what} is superuser-only"))
        .hint("Only a superuser can create or change a user mapping that has this option."))
}
