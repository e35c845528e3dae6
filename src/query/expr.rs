//! Scalar expressions.

use std::{any::Any, fmt::Debug, rc::Rc};

use super::Query;

#[derive(Clone, Debug, PartialEq)]
pub enum Expr {
    Column {
        table: String,
        name: String,
    },
    /// A quoted string of no type yet.
    Literal(String),
    Integer(i64),
    /// `NULL`, `true`, `false` or `DEFAULT`.
    Keyword(&'static str),
    Param(Param),
    /// A parameter of no type, numbered by whoever supplies its value.
    Numbered(usize),
    Cast(Box<Expr>, String),
    Collate(Box<Expr>, String),
    Prefix(String, Box<Expr>),
    Infix(Box<Expr>, String, Box<Expr>),
    Postfix(Box<Expr>, &'static str),
    /// Operands joined by `AND` or `OR`.
    Junction(&'static str, Vec<Expr>),
    /// `left operator ANY (right)`, or `ALL`.
    Quantified {
        left: Box<Expr>,
        operator: String,
        any: bool,
        right: Box<Expr>,
    },
    Call(Box<Call>),
    Case {
        /// What each arm's test is compared with, if the tests are not conditions.
        operand: Option<Box<Expr>>,
        arms: Vec<(Expr, Expr)>,
        otherwise: Option<Box<Expr>>,
    },
    Array(Vec<Expr>),
    Subscript(Box<Expr>, Vec<Subscript>),
    /// A query in parentheses, after `EXISTS`, `ARRAY` or nothing.
    Subquery(&'static str, Box<Query>),
    /// Prints as its operand, and asks that the remote use the local `TimeZone`.
    InLocalZone(Box<Expr>),
}

impl Expr {
    pub const NULL: Self = Self::Keyword("NULL");
    pub const DEFAULT: Self = Self::Keyword("DEFAULT");

    pub fn column(table: &str, name: &str) -> Self {
        Self::Column { table: table.into(), name: name.into() }
    }

    pub fn call(name: &str, args: Vec<Self>) -> Self {
        Self::Call(Box::new(Call { name: name.into(), args, ..Call::default() }))
    }

    pub fn cast(self, type_name: &str) -> Self {
        Self::Cast(Box::new(self), type_name.into())
    }

    pub fn infix(self, operator: &str, right: Self) -> Self {
        Self::Infix(Box::new(self), operator.into(), Box::new(right))
    }

    pub fn postfix(self, test: &'static str) -> Self {
        Self::Postfix(Box::new(self), test)
    }

    pub fn negated(self) -> Self {
        Self::Prefix("NOT".into(), Box::new(self))
    }

    pub fn equals_any(self, right: Self) -> Self {
        Self::Quantified { left: self.into(), operator: "=".into(), any: true, right: right.into() }
    }

    /// This value where `condition` holds, and NULL elsewhere.
    pub fn only_if(self, condition: Self) -> Self {
        Self::Case { operand: None, arms: vec![(condition, self)], otherwise: None }
    }

    /// What the type's output function prints. A cast to `text` differs for `boolean`,
    /// `char(n)` and `inet`, and `IS NULL` is also true of a row of NULLs.
    pub fn output_text(self) -> Self {
        let present = Self::call("num_nulls", vec![self.clone()]).infix("=", Self::Integer(0));
        Self::call("format", vec![Self::Literal("%s".into()), self]).only_if(present)
    }
}

/// Where the value of a parameter comes from. Only the caller of the printer looks inside.
pub trait Source: Any + Debug {
    fn same_as(&self, other: &dyn Any) -> bool;
}

#[derive(Clone, Debug)]
pub struct Param {
    pub source: Rc<dyn Source>,
    /// `None` leaves the type to the remote, as for a literal.
    pub type_name: Option<String>,
}

impl PartialEq for Param {
    fn eq(&self, other: &Self) -> bool {
        self.type_name == other.type_name && self.source.same_as(&*other.source)
    }
}

/// A function, aggregate or window function, or syntax that looks like one.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Call {
    pub name: String,
    pub args: Vec<Expr>,
    pub star: bool,
    pub distinct: bool,
    pub variadic: bool,
    pub order_by: Vec<SortKey>,
    /// `order_by` goes in a `WITHIN GROUP` clause.
    pub within_group: bool,
    pub filter: Option<Expr>,
    pub over: Option<Window>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Subscript {
    Element(Expr),
    Slice(Option<Expr>, Option<Expr>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct SortKey {
    pub expr: Expr,
    /// `ASC`, `DESC` or `USING operator`.
    pub direction: String,
    pub nulls_first: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Window {
    pub partition_by: Vec<Expr>,
    pub order_by: Vec<SortKey>,
    pub frame: Option<Frame>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Frame {
    /// `ROWS`, `RANGE` or `GROUPS`.
    pub unit: &'static str,
    pub start: Bound,
    pub end: Bound,
    pub exclude: Option<&'static str>,
}

/// An offset, if any, and the words after it.
#[derive(Clone, Debug, PartialEq)]
pub struct Bound(pub Option<Expr>, pub &'static str);
