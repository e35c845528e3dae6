//! Turns the generator's query templates into PostgreSQL's SQL.

use tpchgen::q_and_a::queries::query;

/// Each query's parameters, as the specification sets them for validation, and its row limit.
const PARAMETERS: [(&[&str], Option<u32>); 22] = [
    (&["90"], None),
    (&["15", "BRASS", "EUROPE"], Some(100)),
    (&["BUILDING", "1995-03-15"], Some(10)),
    (&["1993-07-01"], None),
    (&["ASIA", "1994-01-01"], None),
    (&["1994-01-01", "0.06", "24"], None),
    (&["FRANCE", "GERMANY"], None),
    (&["BRAZIL", "AMERICA", "ECONOMY ANODIZED STEEL"], None),
    (&["green"], None),
    (&["1993-10-01"], Some(20)),
    (&["GERMANY", "(0.0001 / :scale)"], None),
    (&["MAIL", "SHIP", "1994-01-01"], None),
    (&["special", "requests"], None),
    (&["1995-09-01"], None),
    (&["1996-01-01"], None),
    (&["Brand#45", "MEDIUM POLISHED", "49", "14", "23", "45", "19", "3", "36", "9"], None),
    (&["Brand#23", "MED BOX"], None),
    (&["300"], Some(100)),
    (&["Brand#12", "Brand#23", "Brand#34", "1", "10", "20"], None),
    (&["forest", "1994-01-01", "CANADA"], None),
    (&["SAUDI ARABIA"], Some(100)),
    (&["13", "31", "23", "29", "30", "18", "17"], None),
];

pub fn all(scale: f64) -> impl Iterator<Item = String> {
    (1..).zip(PARAMETERS).map(move |(number, (values, limit))| {
        let mut sql = one_statement(query(number).expect("there are 22 queries"));
        // Downwards, or :1 would match the start of :10.
        for (index, value) in values.iter().enumerate().rev() {
            sql = sql.replace(&format!(":{}", index + 1), value);
        }
        sql = sql.replace(":scale", &scale.to_string()).replace("day (3)", "day");
        sql + &limit.map_or(String::new(), |rows| format!(" limit {rows}"))
    })
}

/// Q15 creates a view, reads it and drops it; that becomes a WITH clause.
fn one_statement(template: &str) -> String {
    let template = template.replace("revenue:s", "revenue");
    let statements: Vec<_> = template.split(';').map(str::trim).collect();
    match statements[0].strip_prefix("create view ").and_then(|view| view.split_once(" as\n")) {
        Some((name, definition)) => format!("with {name} as ({definition}) {}", statements[1]),
        None => statements[0].to_owned(),
    }
}
