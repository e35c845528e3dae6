//! Values that fit in a datum, converted without a call into PostgreSQL.

use postgres_types::{FromSql, Type};

use crate::pg::{Datum, Oid};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fixed {
    Bool,
    Int2,
    /// Any 32 bits are a value: `int4`, `oid` and `float4`.
    Word,
    /// Any 64 bits are a value: `int8` and `float8`.
    DoubleWord,
    Date,
    Timestamp,
}

/// Days and microseconds from 2000 that are certainly in range. PostgreSQL judges the others.
const USUAL_DAYS: std::ops::Range<i32> = -2_000_000..100_000_000;
const USUAL_MICROSECONDS: std::ops::Range<i64> =
    -200_000_000_000_000_000..9_000_000_000_000_000_000;

impl Fixed {
    pub fn of(type_id: Oid, typmod: i32) -> Option<Self> {
        Some(match Type::from_oid(type_id.into())? {
            Type::BOOL => Self::Bool,
            Type::INT2 => Self::Int2,
            Type::INT4 | Type::OID | Type::FLOAT4 => Self::Word,
            Type::INT8 | Type::FLOAT8 => Self::DoubleWord,
            Type::DATE => Self::Date,
            Type::TIMESTAMP | Type::TIMESTAMPTZ if matches!(typmod, -1 | 6) => Self::Timestamp,
            _ => return None,
        })
    }

    /// `None` leaves the value to its receive function, which accepts it or says what is wrong.
    #[inline]
    pub fn decode(self, bytes: &[u8]) -> Option<Datum> {
        let word = || i32::from_sql(&Type::INT4, bytes).ok();
        let double_word = || i64::from_sql(&Type::INT8, bytes).ok();
        match self {
            Self::Bool => bool::from_sql(&Type::BOOL, bytes).ok().map(Datum::from),
            Self::Int2 => i16::from_sql(&Type::INT2, bytes).ok().map(Datum::from),
            Self::Word => word().map(Datum::from),
            Self::DoubleWord => double_word().map(Datum::from),
            Self::Date => word().filter(|days| USUAL_DAYS.contains(days)).map(Datum::from),
            Self::Timestamp => {
                double_word().filter(|time| USUAL_MICROSECONDS.contains(time)).map(Datum::from)
            }
        }
    }

    #[inline]
    pub fn encode(self, datum: Datum, out: &mut Vec<u8>) {
        let width = match self {
            Self::Bool => 1,
            Self::Int2 => 2,
            Self::Word | Self::Date => 4,
            Self::DoubleWord | Self::Timestamp => 8,
        };
        out.extend_from_slice(&(datum.value() as u64).to_be_bytes()[8 - width..]);
    }
}

#[cfg(test)]
mod tests {
    use bytes::BytesMut;
    use postgres_types::ToSql;

    use super::*;

    fn agrees(fixed: Fixed, value: impl ToSql, wire_type: Type) {
        let mut expected = BytesMut::new();
        value.to_sql(&wire_type, &mut expected).unwrap();
        let mut encoded = Vec::new();
        fixed.encode(fixed.decode(&expected).unwrap(), &mut encoded);
        assert_eq!(encoded, expected);
    }

    #[test]
    fn agrees_with_postgres_types() {
        agrees(Fixed::Bool, true, Type::BOOL);
        agrees(Fixed::Int2, i16::MIN, Type::INT2);
        agrees(Fixed::Word, -7_i32, Type::INT4);
        agrees(Fixed::Word, -0.0_f32, Type::FLOAT4);
        agrees(Fixed::DoubleWord, f64::NAN, Type::FLOAT8);
        agrees(Fixed::Timestamp, std::time::UNIX_EPOCH, Type::TIMESTAMP);
    }

    #[test]
    fn a_wrong_length_is_refused() {
        for length in [0, 3, 5, 7, 9] {
            for fixed in [Fixed::Bool, Fixed::Int2, Fixed::Word, Fixed::DoubleWord, Fixed::Date] {
                assert!(fixed.decode(&vec![0; length]).is_none());
            }
        }
    }
}
