//! Functions and operators: which of them give the same result on the remote.

use super::{
    Lowered, Lowerer, Value,
    collation::{Derived, Need},
    refuse, require,
    value::exprs,
};
use crate::{
    codec,
    pg::{
        List, Oid,
        catalog::{self, Function, Volatility},
        node::{CoercionForm, FuncExpr, Kind, Node, OpExpr, RowCompareExpr, ScalarArrayOpExpr},
        types,
    },
    query::{Call, Expr},
};

/// Built-in functions that ask nothing of a collation but which strings are equal.
const EQUALITY_ONLY: &[&str] = &[
    "array_agg",
    "array_append",
    "array_cat",
    "array_eq",
    "array_length",
    "array_ne",
    "array_position",
    "array_to_string",
    "arraycontained",
    "arraycontains",
    "arrayoverlap",
    "bpchar",
    "bpchareq",
    "bpcharlike",
    "bpcharne",
    "bpcharnlike",
    "btrim",
    "cardinality",
    "char_length",
    "character_length",
    "concat",
    "concat_ws",
    "count",
    "date_part",
    "date_trunc",
    "extract",
    "first_value",
    "format",
    "json_extract_path",
    "json_extract_path_text",
    "json_object_field",
    "json_object_field_text",
    "jsonb_agg",
    "jsonb_build_array",
    "jsonb_build_object",
    "jsonb_exists",
    "jsonb_exists_all",
    "jsonb_exists_any",
    "jsonb_extract_path",
    "jsonb_extract_path_text",
    "jsonb_object_field",
    "jsonb_object_field_text",
    "lag",
    "last_value",
    "lead",
    "left",
    "length",
    "like_escape",
    "lpad",
    "ltrim",
    "nameeq",
    "nameeqtext",
    "namene",
    "namenetext",
    "position",
    "repeat",
    "replace",
    "reverse",
    "right",
    "rpad",
    "rtrim",
    "split_part",
    "starts_with",
    "string_agg",
    "strpos",
    "substr",
    "substring",
    "text",
    "textcat",
    "texteq",
    "texteqname",
    "textlike",
    "textne",
    "textnename",
    "textnlike",
    "timezone",
    "to_jsonb",
    "translate",
    "unnest",
    "varchar",
];

/// Functions that are stable only because they may print an argument of any type.
const PRINTERS: &[&str] = &[
    "anytextcat",
    "array_to_json",
    "array_to_string",
    "concat",
    "concat_ws",
    "format",
    "json_agg",
    "json_build_array",
    "json_build_object",
    "json_object_agg",
    "jsonb_agg",
    "jsonb_build_array",
    "jsonb_build_object",
    "jsonb_object_agg",
    "textanycat",
    "to_json",
    "to_jsonb",
];

/// Whether the type's text is the same under every setting.
pub(super) fn has_fixed_text(type_id: Oid) -> bool {
    let base = types::base(type_id);
    let base = types::element(base).unwrap_or(base);
    codec::is_string(base)
        || codec::is_integer(base)
        || types::is_enum(base)
        || [types::BOOL, types::NUMERIC, types::UUID, types::JSON, types::JSONB, types::INET]
            .contains(&base)
}

/// Whether the type's text can be converted to any encoding.
pub(super) fn prints_ascii(base: Oid) -> bool {
    let base = types::element(base).unwrap_or(base);
    types::is_enum(base)
        || codec::has_binary_form(base)
            && !codec::is_string(base)
            && ![types::JSON, types::JSONB].contains(&base)
}

/// Whether a built-in stable function depends on no setting but `TimeZone`.
pub(super) fn uses_only_time_zone(function: &Function) -> bool {
    let words: Vec<_> = function.name.split('_').collect();
    function.touches(types::TIMESTAMPTZ)
        && matches!(
            words[..],
            ["date" | "time" | "timetz" | "timestamp" | "timestamptz" | "extract"]
                | ["date", "trunc" | "part"]
                | [_, "eq" | "ne" | "lt" | "le" | "gt" | "ge" | "pl" | "mi", _]
        )
}

/// A call's arguments, ready to be printed.
pub(super) struct Arguments {
    pub values: Vec<Value>,
    pub collation: Derived,
    in_local_zone: bool,
}

impl Arguments {
    pub fn finish(self, build: impl FnOnce(Vec<Expr>) -> Expr) -> (Expr, Derived) {
        let expr = build(exprs(self.values));
        (if self.in_local_zone { Expr::InLocalZone(Box::new(expr)) } else { expr }, self.collation)
    }
}

impl Lowerer<'_> {
    /// Checks that the function can be sent, and lowers its arguments.
    pub(super) fn arguments(
        &mut self,
        function: &Function,
        args: &[Node],
        collation: Oid,
    ) -> Lowered<Arguments> {
        let (builtin, name) = (catalog::is_builtin(function.id), function.name.as_str());
        let prints_alike =
            || PRINTERS.contains(&name) && args.iter().all(|arg| has_fixed_text(arg.type_id()));
        let in_local_zone = match function.volatility {
            Volatility::Immutable => false,
            Volatility::Stable if builtin && prints_alike() => false,
            Volatility::Stable if builtin && uses_only_time_zone(function) => true,
            Volatility::Stable => {
                return refuse(format!("function {name} depends on the local session"));
            }
            Volatility::Volatile => return refuse(format!("function {name} is volatile")),
        };
        if let Some("lt" | "le" | "gt" | "ge" | "cmp" | "min" | "max" | "sort") =
            name.rsplit('_').next()
        {
            args.iter().try_for_each(|arg| self.site.require_same_order(arg.type_id()))?;
        }
        // There is a comparison for every pair of integer types, so none needs a cast.
        let compares = builtin && name.starts_with("int") && function.result == types::BOOL;
        let lower =
            |arg: &Node| if compares { self.value(*arg)?.comparable() } else { self.operand(*arg) };
        let mut values = args.iter().map(lower).collect::<Lowered<Vec<_>>>()?;
        // `substring` also has forms that take a regular expression.
        let is_pattern =
            name == "substring" && args.get(1).is_some_and(|arg| !codec::is_integer(arg.type_id()));
        let equality_only = builtin && EQUALITY_ONLY.contains(&name) && !is_pattern;
        let collation = self.site.align(
            &mut values,
            collation,
            if equality_only { Need::Equality } else { Need::Everything },
        )?;
        Ok(Arguments { values, collation, in_local_zone })
    }

    /// A stable call with no column in it is better computed here, even if it could be sent.
    pub(super) fn prefer_local(&self, node: Node, function: &Function) -> Lowered<()> {
        let local = function.volatility == Volatility::Stable && self.can_compute_locally(node);
        require(!local, "it is computed locally")
    }

    pub(super) fn function(&mut self, call: FuncExpr) -> Lowered<Value> {
        let function = catalog::function(call.funcid);
        self.prefer_local(call.node(), &function)?;
        let name = self.site.function_name(&function)?;
        let result = self.site.type_name(call.funcresulttype, call.node().typmod())?;
        let args: Vec<_> = call.args().iter().collect();
        // A cast with more arguments applies a type modifier, and tells an assignment from a cast.
        let is_cast = args.len() == 1
            && matches!(
                call.funcformat,
                CoercionForm::COERCE_EXPLICIT_CAST | CoercionForm::COERCE_IMPLICIT_CAST
            );
        let (expr, collation) =
            self.arguments(&function, &args, call.inputcollid)?.finish(|mut args| match is_cast {
                true => args.remove(0).cast(&result),
                false => Expr::Call(Box::new(Call {
                    name,
                    args,
                    variadic: call.funcvariadic,
                    ..Call::default()
                })),
            });
        Ok(self.typed(expr, call.funcresulttype, collation))
    }

    /// Any node that is an operator between two operands, or before one.
    pub(super) fn operator(
        &mut self,
        call: OpExpr,
        build: impl FnOnce(String, Vec<Expr>) -> Expr,
    ) -> Lowered<Value> {
        let function = catalog::function(catalog::operator_function(call.opno));
        self.prefer_local(call.node(), &function)?;
        let name = self.site.operator_name(call.opno)?;
        let args: Vec<_> = call.args().iter().collect();
        let (expr, collation) =
            self.arguments(&function, &args, call.inputcollid)?.finish(|args| build(name, args));
        Ok(self.typed(expr, call.opresulttype, collation))
    }

    pub(super) fn plain_operator(&mut self, call: OpExpr) -> Lowered<Value> {
        if let Some(equality) = self.uuid_as_text_equality(call) {
            return Ok(self.typed(equality, types::BOOL, Derived::None));
        }
        self.operator(call, |name, mut args| match (args.pop(), args.pop()) {
            (Some(right), Some(left)) => left.infix(&name, right),
            (operand, _) => {
                Expr::Prefix(name, Box::new(operand.expect("an operator has an operand")))
            }
        })
    }

    /// A `text` column often stands for a remote `uuid`. Compared as one, it can use its index.
    fn uuid_as_text_equality(&mut self, call: OpExpr) -> Option<Expr> {
        let is_canonical = |text: &str| {
            let digits =
                |group: &str| group.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
            text.split('-').map(str::len).eq([8, 4, 4, 4, 12]) && text.split('-').all(digits)
        };
        let (Kind::Var(var), Kind::Const(constant)) =
            (call.args().get(0)?.kind(), call.args().get(1)?.kind())
        else {
            return None;
        };
        if call.opno != catalog::TEXT_EQUALS || var.varlevelsup > 0 || self.conditional {
            return None;
        }
        let stored = self.scope().table(var.varno as u32)?.stored(var.varattno).ok();
        let stored = stored.filter(|stored| stored.remote_type == Some(types::UUID))?;
        let literal = self
            .untyped(constant)
            .ok()
            .filter(|l| matches!(l, Expr::Literal(text) if is_canonical(text)))?;
        (call.inputcollid == catalog::DEFAULT_COLLATION).then(|| stored.expr.infix("=", literal))
    }

    /// `IS DISTINCT FROM` and `NULLIF` find their operator by its name alone.
    pub(super) fn implied_equality(
        &mut self,
        call: OpExpr,
        build: fn(Expr, Expr) -> Expr,
    ) -> Lowered<Value> {
        require(catalog::is_builtin(call.opno), "its equality operator is not built in")?;
        self.operator(call, |_, mut args| build(args.remove(0), args.remove(0)))
    }

    pub(super) fn array_operator(&mut self, call: ScalarArrayOpExpr) -> Lowered<Value> {
        let function = catalog::function(catalog::operator_function(call.opno));
        let operator = self.site.operator_name(call.opno)?;
        let args: Vec<_> = call.args().iter().collect();
        let (expr, _) = self.arguments(&function, &args, call.inputcollid)?.finish(|mut args| {
            // `ANY ((SELECT ...))` would compare with the subquery's rows, not with its array.
            let right = match args.remove(1) {
                array @ Expr::Subquery("", _) => Expr::call("COALESCE", vec![array]),
                array => array,
            };
            Expr::Quantified {
                left: args.remove(0).into(),
                operator,
                any: call.useOr,
                right: right.into(),
            }
        });
        Ok(self.typed(expr, types::BOOL, Derived::None))
    }

    pub(super) fn row_comparison(&mut self, rows: RowCompareExpr) -> Lowered<Value> {
        let (mut left, mut right, mut name) = (Vec::new(), Vec::new(), String::new());
        for (index, operator) in rows.operators().iter().enumerate() {
            require(catalog::is_builtin(operator), "a row comparison's operator is not built in")?;
            name = self.site.operator_name(operator)?;
            let function = catalog::function(catalog::operator_function(operator));
            let pair = [rows.left(), rows.right()].map(|side: List<Node>| side.at(index));
            let mut pair = self.arguments(&function, &pair, rows.collations().at(index))?;
            require(!pair.in_local_zone, "a row comparison depends on the time zone")?;
            left.push(pair.values.remove(0).expr);
            right.push(pair.values.remove(0).expr);
        }
        let expr = Expr::call("ROW", left).infix(&name, Expr::call("ROW", right));
        Ok(self.typed(expr, types::BOOL, Derived::None))
    }
}
