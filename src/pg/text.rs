//! Names and messages in any database encoding, held in a `String` without loss.
//!
//! A byte that is not part of valid UTF-8 is kept as one of the last 256 code points, which are
//! for private use. Every server encoding leaves ASCII alone, so quoting works on the result.

use std::{borrow::Cow, ffi::CString};

const ESCAPES: u32 = 0x10_FF00;

fn is_escape(character: char) -> bool {
    u32::from(character) >= ESCAPES
}

pub fn decode(bytes: &[u8]) -> String {
    let escape = |byte: &u8| char::from_u32(ESCAPES + u32::from(*byte)).expect("a code point");
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            if is_escape(character) {
                text.extend(character.encode_utf8(&mut [0; 4]).as_bytes().iter().map(escape));
            } else {
                text.push(character);
            }
        }
        text.extend(chunk.invalid().iter().map(escape));
    }
    text
}

pub fn encode(text: &str) -> Cow<'_, [u8]> {
    if text.is_ascii() {
        return Cow::Borrowed(text.as_bytes());
    }
    let mut bytes = Vec::with_capacity(text.len());
    for character in text.chars() {
        if is_escape(character) {
            bytes.push((u32::from(character) - ESCAPES) as u8);
        } else {
            bytes.extend(character.encode_utf8(&mut [0; 4]).as_bytes());
        }
    }
    Cow::Owned(bytes)
}

/// The text as C would see it, which is up to its first NUL.
pub fn to_c_string(text: &str) -> CString {
    let visible = text.split('\0').next().unwrap_or_default();
    CString::new(encode(visible)).expect("no NUL is left")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_bytes_survive() {
        let samples: [&[u8]; 4] =
            [b"plain", b"d\xe9j\xe0\xc3\xa9", "\u{10FF41}\u{20AC}".as_bytes(), b"\xf4\x8f\xbc"];
        for bytes in samples {
            assert_eq!(encode(&decode(bytes)), bytes);
        }
    }
}
