//! Text files as people save them: UTF-8, or UTF-16 with its byte order mark, with any line ends.

use std::{fs::File, io::Read, path::Path};

use encoding_rs::{DecoderResult, Encoding, UTF_8};

/// More than the longest list of the longest keys, in UTF-16.
const MAX_FILE_BYTES: u64 = 256 << 20;

/// Returns the text with `\n` for every line end. An error completes a sentence that starts with the file's name.
pub fn read(path: &Path) -> Result<String, String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("cannot be read: {error}"))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(format!("is larger than {} MiB; check that it is the right file", MAX_FILE_BYTES >> 20));
    }
    decode(bytes)
}

pub fn decode(bytes: Vec<u8>) -> Result<String, String> {
    let (encoding, mark) = Encoding::for_bom(&bytes).unwrap_or((UTF_8, 0));
    let mut decoder = encoding.new_decoder_without_bom_handling();
    let mut text = String::with_capacity(decoder.max_utf8_buffer_length_without_replacement(bytes.len()).unwrap_or(0));
    let (result, _) = decoder.decode_to_string_without_replacement(&bytes[mark..], &mut text, true);
    drop(bytes);
    // DOS tools end a file with Ctrl-Z.
    text.truncate(text.trim_end_matches('\x1a').len());
    if text.contains('\r') {
        text = text.replace("\r\n", "\n");
        text = text.replace('\r', "\n");
    }

    // Control characters are what a binary file, or UTF-16 without its mark, decodes to.
    let control = text.find(|letter: char| letter.is_ascii_control() && !matches!(letter, '\n' | '\t' | '\x7f'));
    match control.or((result != DecoderResult::InputEmpty).then_some(text.len())) {
        None => Ok(text),
        Some(at) => {
            let line = text[..at].matches('\n').count() + 1;
            Err(format!("is not {} text at line {line}; save it as UTF-8", encoding.name()))
        }
    }
}
