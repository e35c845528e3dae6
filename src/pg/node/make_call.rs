//! Makes calls and casts as the parser would, in the current memory context.

use pgrx::pg_sys::{self as sys, NodeTag};

use super::*;
use crate::pg::{
    List, Oid, catalog,
    handle::{FromC, Null},
    memory::allocate,
};

impl<'mcx> Node<'mcx> {
    /// A call of a function or an aggregate of `pg_catalog`, with this as its first argument.
    pub fn passed_to(self, function: &str, others: &[Self]) -> Self {
        let arguments: List<_> = [self].into_iter().chain(others.iter().copied()).collect();
        // SAFETY: the arguments have been parsed, so the state needs no range table.
        unsafe {
            let state = call!(make_parsestate(Null));
            (*state).p_expr_kind = sys::ParseExprKind::EXPR_KIND_SELECT_TARGET;
            let part = |part: &str| Node::from_c(call!(makeString(part)));
            let name: List<_> = ["pg_catalog", function].into_iter().map(part).collect();
            let call = call!(ParseFuncOrColumn(state, name, arguments, Null, Null, false, -1));
            call!(assign_expr_collations(state, call));
            Self::from_c(call)
        }
    }

    /// The same for an operator, which must exist, with this as its left operand.
    pub fn operator(self, operator: &str, right: Self) -> Self {
        // SAFETY: the operands have been parsed, so the state needs no range table.
        unsafe {
            let state = call!(make_parsestate(Null));
            let part = |part: &str| Node::from_c(call!(makeString(part)));
            let name: List<_> = ["pg_catalog", operator].into_iter().map(part).collect();
            let call = Self::from_c(call!(make_op(state, name, self, right, Null, -1)));
            call!(assign_expr_collations(state, call));
            call
        }
    }

    /// The same value as another type, if PostgreSQL would convert it unasked.
    pub fn implicitly_as(self, type_id: Oid) -> Option<Self> {
        self.coerced(
            type_id,
            sys::CoercionContext::COERCION_IMPLICIT,
            CoercionForm::COERCE_IMPLICIT_CAST,
        )
    }

    /// `CAST (self AS type)`, which must exist.
    pub fn explicitly_as(self, type_id: Oid) -> Self {
        let cast = self.coerced(
            type_id,
            sys::CoercionContext::COERCION_EXPLICIT,
            CoercionForm::COERCE_EXPLICIT_CAST,
        );
        let cast = cast.expect("the cast exists");
        // SAFETY: only an error's position would need a parse state.
        unsafe { call!(assign_expr_collations(Null, cast)) };
        cast
    }

    fn coerced(
        self,
        type_id: Oid,
        context: sys::CoercionContext::Type,
        form: CoercionForm::Type,
    ) -> Option<Self> {
        let from = self.type_id();
        // SAFETY: only a literal of no type would need a parse state.
        unsafe {
            Option::from_c(call!(coerce_to_target_type(
                Null, self, from, type_id, -1, context, form, -1
            )))
        }
    }

    /// `COALESCE(self, other)`, of one type that has no collation.
    pub fn or_else(self, other: Self) -> Self {
        let args = List::NIL.with(self).with(other).as_ptr();
        let xpr = sys::Expr { type_: NodeTag::T_CoalesceExpr };
        let (coalescetype, coalescecollid) = (self.type_id(), Oid::INVALID);
        // SAFETY: the node is new, and has its tag.
        unsafe {
            Self::from_c(allocate(sys::CoalesceExpr {
                xpr,
                coalescetype,
                coalescecollid,
                args,
                location: -1,
            }))
        }
    }

    /// `CASE WHEN ... END`, of one type that has no collation. There must be an arm.
    pub fn case_when(arms: Vec<(Self, Self)>, otherwise: Option<Self>) -> Self {
        let (model, tagged) = (arms[0].1, |type_| sys::Expr { type_ });
        // SAFETY: the nodes are new, and have their tags.
        unsafe {
            let arm = |(condition, result): (Self, Self)| {
                let (expr, result) = (condition.as_ptr().cast(), result.as_ptr().cast());
                let xpr = tagged(NodeTag::T_CaseWhen);
                Self::from_c(allocate(sys::CaseWhen { xpr, expr, result, location: -1 }))
            };
            Self::from_c(allocate(sys::CaseExpr {
                xpr: tagged(NodeTag::T_CaseExpr),
                casetype: model.type_id(),
                casecollid: model.collation(),
                args: arms.into_iter().map(arm).collect::<List<_>>().as_ptr(),
                defresult: otherwise.unwrap_or_else(|| model.to_null()).as_ptr().cast(),
                location: -1,
                ..Default::default()
            }))
        }
    }

    pub fn negated(self) -> Self {
        // SAFETY: NOT takes one condition.
        unsafe {
            Self::from_c(call!(makeBoolExpr(sys::BoolExprType::NOT_EXPR, List::NIL.with(self), -1)))
        }
    }

    pub fn is_not_true(self) -> Self {
        let xpr = sys::Expr { type_: NodeTag::T_BooleanTest };
        let (arg, booltesttype) = (self.as_ptr().cast(), sys::BoolTestType::IS_NOT_TRUE);
        // SAFETY: the node is new, and has its tag.
        unsafe { Self::from_c(allocate(sys::BooleanTest { xpr, arg, booltesttype, location: -1 })) }
    }

    pub fn boolean(value: bool) -> Self {
        Self::by_value(sys::BOOLOID, 1, value.into())
    }

    pub fn bigint(value: i64) -> Self {
        Self::by_value(sys::INT8OID, 8, value.into())
    }

    pub fn oid(value: Oid) -> Self {
        Self::by_value(sys::OIDOID, 4, value.into())
    }

    fn by_value(type_id: Oid, length: i32, value: sys::Datum) -> Self {
        // SAFETY: the callers' types are of this length, and are passed by value.
        unsafe {
            Self::from_c(call!(makeConst(type_id, -1, Oid::INVALID, length, value, false, true)))
        }
    }
}

impl<'mcx> Aggref<'mcx> {
    /// Another aggregate of one argument, over the rows that pass this one's FILTER.
    pub fn sibling(self, function: &str, argument: Node<'mcx>) -> Node<'mcx> {
        let sibling = argument.passed_to(function, &[]).cast::<Self>().expect("it is an aggregate");
        // SAFETY: the node is new.
        unsafe { (*sibling.as_ptr()).aggfilter = field!(self.aggfilter) };
        sibling.node()
    }
}

impl<'mcx> OpExpr<'mcx> {
    /// A call of another operator, with the same result type and collations.
    pub fn with(self, operator: Oid, operands: [Node<'mcx>; 2]) -> Node<'mcx> {
        let args = operands.into_iter().collect::<List<_>>().as_ptr();
        let opfuncid = catalog::operator_function(operator);
        // SAFETY: the node is new, and has its tag.
        unsafe {
            Node::from_c(allocate(sys::OpExpr { opno: operator, opfuncid, args, ..self.read() }))
        }
    }
}

impl<'mcx> ScalarArrayOpExpr<'mcx> {
    /// Its comparison with one element.
    pub fn with_element(self, element: Node<'mcx>) -> Node<'mcx> {
        let (none, left) = (Oid::INVALID, self.args().at(0));
        // SAFETY: the operator takes these two, and gives a boolean.
        unsafe {
            Node::from_c(call!(make_opclause(
                self.opno(),
                sys::BOOLOID,
                false,
                left,
                element,
                none,
                self.inputcollid()
            )))
        }
    }
}
