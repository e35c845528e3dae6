//! Types, their edge values, and random tables of them.

use super::{Dice, list};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Type {
    Int,
    Numeric,
    Float,
    Text,
    Bool,
    Date,
    Instant,
    Enum,
    Json,
    Array,
}

/// The types that both servers need.
pub const OWN_TYPES: &str = "CREATE DOMAIN bounded AS int CHECK (VALUE > -1000);";
pub const LABELS: [&str; 3] = ["'red'", "'amber'", "'green'"];

pub const TRIGGER_FUNCTIONS: &str = "
    CREATE TABLE audit (event text);
    CREATE FUNCTION record() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        INSERT INTO audit VALUES (concat_ws(' ', tg_op, old, new));
        RETURN NULL;
    END $$;
    CREATE FUNCTION meddle() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        IF new.id % 5 = 0 THEN RETURN NULL; END IF;
        IF new.id % 2 = 0 THEN new.k := (new.k + 1) % 6; END IF;
        RETURN new;
    END $$;";
const TRIGGERS: [(&str, &str); 2] =
    [("record", "AFTER INSERT OR UPDATE OR DELETE"), ("meddle", "BEFORE INSERT OR UPDATE")];

impl Type {
    pub const ALL: [Self; 10] = {
        use Type::*;
        [Int, Numeric, Float, Text, Bool, Date, Instant, Enum, Json, Array]
    };

    /// Integers and text, the stuff of most queries, come up most.
    pub fn any(dice: &Dice) -> Self {
        if dice.one_in(2) { *dice.pick(&[Self::Int, Self::Text]) } else { *dice.pick(&Self::ALL) }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Int => "int",
            Self::Numeric => "numeric",
            Self::Float => "float8",
            Self::Text => "text",
            Self::Bool => "bool",
            Self::Date => "date",
            Self::Instant => "timestamptz",
            Self::Enum => "colour",
            Self::Json => "jsonb",
            Self::Array => "int[]",
        }
    }

    /// Numerics all have two decimals, and floats are quarters, whose sums are exact in any order.
    fn values(self) -> &'static [&'static str] {
        match self {
            Self::Int => &["0", "1", "2", "3", "4", "5", "-1", "-7", "2147483647", "-2147483648"],
            Self::Numeric => &["0.00", "1.00", "1.50", "-2.25", "0.01", "99999999999999.99", "NaN"],
            Self::Float => &["0", "1", "0.25", "-2.5", "1024", "Infinity", "-Infinity", "NaN"],
            Self::Text => &[
                "", " ", "a", "A", "a ", "b", "B", "ab", "_z", "é", "Ö", "1", "10", "''", r"\", "%",
            ],
            Self::Bool => &["t", "f"],
            Self::Date => &[
                "2000-01-01",
                "2024-02-29",
                "2024-03-01",
                "1969-12-31",
                "0044-03-15 BC",
                "infinity",
            ],
            Self::Instant => &[
                "2024-02-29 23:30Z",
                "2024-03-01 00:00Z",
                "2024-03-10 06:59:59.999999Z",
                "1999-12-31 12:00-11",
                "-infinity",
            ],
            Self::Enum => &["red", "amber", "green"],
            Self::Json => &[
                "null",
                "1",
                "[1, 2]",
                "{}",
                r#"{"a": 1}"#,
                r#"{"a": null}"#,
                r#"{"a": "é", "b": [2]}"#,
            ],
            Self::Array => &["{}", "{1}", "{1,2}", "{2,NULL}", "{NULL}", "{3,2,1}"],
        }
    }

    pub fn literal(self, dice: &Dice, odds_of_null: usize) -> String {
        if dice.one_in(odds_of_null) {
            format!("NULL::{}", self.name())
        } else {
            format!("'{}'::{}", dice.pick(self.values()), self.name())
        }
    }

    /// The ways to declare a column, each with an expression that makes any `{}` fit into it.
    fn declarations(self) -> Vec<(&'static str, &'static str)> {
        match self {
            Self::Int => vec![
                ("int2", "({} % 32768)"),
                ("int4", "({} % 2147483648)"),
                ("int8", "{}"),
                ("bounded", "({} % 1000)"),
            ],
            Self::Numeric => vec![("numeric", "{}"), ("numeric(8, 2)", "({} % 1000)")],
            Self::Text => {
                vec![
                    ("text", "left({}, 9)"),
                    ("varchar(4)", "left({}, 4)"),
                    ("char(3)", "left({}, 3)"),
                ]
            }
            _ => vec![(self.name(), "{}")],
        }
    }
}

pub struct Column {
    pub name: String,
    pub type_: Type,
    declaration: &'static str,
    fitting: &'static str,
}

impl Column {
    /// Makes a value of the column's type safe to store in it.
    pub fn fit(&self, value: &str) -> String {
        self.fitting.replace("{}", value)
    }

    /// Padded text is cast, as it would otherwise be equal to text that prints differently.
    pub fn reference(&self, alias: &str) -> String {
        let cast = if self.declaration.starts_with("char") { "::text" } else { "" };
        format!("{alias}.{}{cast}", self.name)
    }
}

/// Has the primary key `id`, which is not among its `columns`. The first of those is `k`, an
/// integer with few values, to join on.
pub struct Table {
    pub name: String,
    pub columns: Vec<Column>,
    /// An `INSERT` of the first rows, if there are any.
    pub contents: String,
    /// The statements that create its local triggers.
    pub triggers: String,
}

impl Table {
    pub fn generate(dice: &Dice, number: usize) -> Self {
        let key =
            Column { name: "k".into(), type_: Type::Int, declaration: "int8", fitting: "({} % 6)" };
        let others = (0..dice.between(4, 8)).map(|n| {
            let type_ = if n == 0 { Type::Text } else { Type::any(dice) };
            let (declaration, fitting) = *dice.pick(&type_.declarations());
            Column { name: format!("v{n}"), type_, declaration, fitting }
        });
        let columns = [key].into_iter().chain(others).collect();
        let name = format!("t{number}");
        let trigger = |(function, events)| {
            dice.maybe(5, || {
                format!(
                    "\nCREATE TRIGGER {function} {events} ON {name} \
                     FOR EACH ROW EXECUTE FUNCTION {function}();"
                )
            })
        };
        let triggers = TRIGGERS.map(trigger).concat();
        let mut table = Self { name, columns, contents: String::new(), triggers };
        if !dice.one_in(15) {
            let rows = list(1..=dice.between(4, 14), |id| table.row(dice, id));
            table.contents = format!("INSERT INTO {} VALUES {rows};", table.name);
        }
        table
    }

    pub fn row(&self, dice: &Dice, id: usize) -> String {
        format!(
            "({id}, {})",
            list(&self.columns, |column| column.fit(&column.type_.literal(dice, 5)))
        )
    }

    /// The column definitions, with the `collation` clause on those of text.
    pub fn definition(&self, collation: &str) -> String {
        let columns = list(&self.columns, |Column { name, type_, declaration, .. }| {
            format!("{name} {declaration}{}", if *type_ == Type::Text { collation } else { "" })
        });
        format!("id int, {columns}")
    }
}
