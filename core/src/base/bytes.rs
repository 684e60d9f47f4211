//! Looking at many bytes at once. A scan spends most of its time here, and WASM's own routines go byte by byte.
//!
//! The main module is optimised for size, which inlines nothing unless it is told to.

const ONES: u64 = u64::MAX / 255;

/// How many bytes come before the first that a JSON string must escape.
pub(crate) fn plain_length(bytes: &[u8]) -> usize {
    let mut rest = bytes;
    while let Some((block, later)) = rest.split_first_chunk() {
        let length = plain_in_block(block);
        if length < block.len() {
            return bytes.len() - rest.len() + length;
        }
        rest = later;
    }
    bytes.len() - rest.len() + rest.iter().take_while(|byte| !matches!(byte, ..0x20 | b'"' | b'\\')).count()
}

#[cfg(target_feature = "simd128")]
#[inline(always)]
fn plain_in_block(block: &[u8; 16]) -> usize {
    use std::arch::wasm32::*;

    let number = u128::from_le_bytes(*block);
    let bytes = u64x2(number as u64, (number >> 64) as u64);
    let signs = v128_or(u8x16_eq(bytes, u8x16_splat(b'"')), u8x16_eq(bytes, u8x16_splat(b'\\')));
    u8x16_bitmask(v128_or(signs, u8x16_lt(bytes, u8x16_splat(0x20)))).trailing_zeros() as usize
}

#[cfg(not(target_feature = "simd128"))]
#[inline(always)]
fn plain_in_block(block: &[u8; 8]) -> usize {
    let word = u64::from_le_bytes(*block);
    // A byte's top bit is set if it is below the limit. Only a byte after such a one can be set wrongly.
    let below = |word: u64, limit: u64| word.wrapping_sub(ONES * limit) & !word;
    let found = (below(word, 0x20) | below(word ^ (ONES * 0x22), 1) | below(word ^ (ONES * 0x5c), 1)) & (ONES << 7);
    found.trailing_zeros() as usize / 8
}

/// Whether `test` holds for each word of `bytes`, given its place. The last overlaps. `None` if there is no whole one.
#[inline(always)]
fn all_words(bytes: &[u8], test: impl Fn(usize) -> bool) -> Option<bool> {
    let last = bytes.len().checked_sub(8)?;
    let mut at = 0;
    while at < last && test(at) {
        at += 8;
    }
    Some(at >= last && test(last))
}

#[inline(always)]
fn word(bytes: &[u8], at: usize) -> u64 {
    if let Some(&[a, b, c, d, e, f, g, h, ..]) = bytes.get(at..) {
        u64::from_le_bytes([a, b, c, d, e, f, g, h])
    } else {
        0
    }
}

pub(crate) fn is_same(one: &[u8], other: &[u8]) -> bool {
    one.len() == other.len()
        && all_words(
            one,
            #[inline(always)]
            |at| word(one, at) == word(other, at),
        )
        .unwrap_or_else(|| one == other)
}

/// Whether it has at least one digit, and nothing else.
pub(crate) fn is_digits(text: &str) -> bool {
    let bytes = text.as_bytes();
    let words = all_words(
        bytes,
        #[inline(always)]
        |at| {
            let word = word(bytes, at);
            // Of the bytes from 0x30 on, only a digit stays below 0x40 when 6 is added.
            word & (ONES * 0xf0) == ONES * 0x30 && (word + ONES * 6) & (ONES * 0x40) == 0
        },
    );
    words.unwrap_or_else(|| !bytes.is_empty() && bytes.iter().all(u8::is_ascii_digit))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_agrees_with_a_plain_loop_for_every_byte_in_every_place() {
        for length in 0..40 {
            let digits = vec![b'7'; length];
            assert_eq!((plain_length(&digits), is_same(&digits, &digits)), (length, true));
            assert_eq!(is_digits(&"7".repeat(length)), length > 0);
            for (at, byte) in (0..length).flat_map(|at| (0..=255).map(move |byte| (at, byte))) {
                let mut bytes = digits.clone();
                bytes[at] = byte;
                assert_eq!(plain_length(&bytes), if matches!(byte, ..0x20 | b'"' | b'\\') { at } else { length });
                assert_eq!(is_same(&bytes, &digits), byte == b'7');
                assert_eq!(is_digits(&String::from_utf8_lossy(&bytes)), byte.is_ascii_digit());
            }
        }
    }
}
