//! Which types can travel in binary.

use postgres_types::{Kind, Type};

use crate::pg::Oid;

/// Types whose binary form is the same in every version and means the same on every server.
///
/// Left out are those that hold OIDs (`reg*`), depend on a setting (`money`, `xml`), or whose
/// receive function refuses some value that their input function accepts (`tsquery`, vectors).
#[rustfmt::skip]
const PORTABLE: &[Type] = &[
    Type::BOOL, Type::INT2, Type::INT4, Type::INT8, Type::FLOAT4, Type::FLOAT8, Type::NUMERIC,
    Type::TEXT, Type::VARCHAR, Type::BPCHAR, Type::NAME, Type::CHAR, Type::BYTEA,
    Type::DATE, Type::TIME, Type::TIMETZ, Type::TIMESTAMP, Type::TIMESTAMPTZ, Type::INTERVAL,
    Type::UUID, Type::JSON, Type::JSONB, Type::BIT, Type::VARBIT, Type::OID, Type::TID,
    Type::INET, Type::CIDR, Type::MACADDR, Type::MACADDR8, Type::PG_LSN,
    Type::POINT, Type::LSEG, Type::BOX, Type::PATH, Type::POLYGON,
];

fn is_portable(wire_type: &Type) -> bool {
    match wire_type.kind() {
        Kind::Array(_) if [Type::INT2_VECTOR, Type::OID_VECTOR].contains(wire_type) => false,
        Kind::Array(member) | Kind::Range(member) | Kind::Multirange(member) => is_portable(member),
        _ => PORTABLE.contains(wire_type),
    }
}

pub fn has_binary_form(type_id: Oid) -> bool {
    Type::from_oid(type_id.into()).is_some_and(|wire_type| is_portable(&wire_type))
}

fn is_among(type_id: Oid, types: &[Type]) -> bool {
    types.iter().any(|candidate| candidate.oid() == u32::from(type_id))
}

pub fn is_integer(type_id: Oid) -> bool {
    is_among(type_id, &[Type::INT2, Type::INT4, Type::INT8])
}

/// Whether the type's binary form is its text.
pub fn is_string(type_id: Oid) -> bool {
    is_among(type_id, &[Type::TEXT, Type::VARCHAR, Type::BPCHAR, Type::NAME, Type::UNKNOWN])
}

/// Whether a remote value is best fetched in binary to be read as the `local` base type.
pub fn reads_from_binary(remote: Oid, local: Oid) -> bool {
    remote == local && has_binary_form(local)
        || is_string(remote)
        || is_integer(remote) && is_integer(local)
}
