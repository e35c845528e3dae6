//! Strings that are stored just as they arrive.

use postgres_types::Type;

use crate::pg::Oid;

/// When the input function would leave a string as it is.
#[derive(Clone, Copy, Debug)]
pub enum Verbatim {
    /// `text` and `varchar(n)`.
    AtMost(usize),
    /// `char(n)`.
    Exactly(usize),
}

impl Verbatim {
    pub fn of(type_id: Oid, typmod: i32) -> Option<Self> {
        let length = usize::try_from(typmod - 4).ok();
        match (Type::from_oid(type_id.into())?, length) {
            (Type::BPCHAR, Some(length)) => Some(Self::Exactly(length)),
            (Type::TEXT | Type::VARCHAR | Type::BPCHAR, _) => {
                Some(Self::AtMost(length.unwrap_or(usize::MAX)))
            }
            _ => None,
        }
    }

    #[inline]
    pub fn fits(self, bytes: usize, ascii: bool) -> bool {
        match self {
            Self::AtMost(limit) => bytes <= limit,
            Self::Exactly(length) => ascii && bytes == length,
        }
    }
}

/// ASCII with no NUL is valid in every encoding. The fold has no early exit, so it vectorizes.
#[inline]
pub fn is_plain_ascii(bytes: &[u8]) -> bool {
    bytes.iter().fold(0, |seen, byte| seen | byte | byte.wrapping_sub(1)) < 0x80
}

#[cfg(test)]
mod tests {
    use super::is_plain_ascii;

    #[test]
    fn only_ascii_without_nul_skips_verification() {
        for byte in 0..=u8::MAX {
            assert_eq!(is_plain_ascii(&[b'a', byte]), (1..0x80).contains(&byte));
        }
    }
}
