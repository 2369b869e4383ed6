//! Percent-encodes the bytes of an HTTP/1 request's target that clients send raw and the crate `http` refuses.
//!
//! It reads no more than the first line, and never decides where a request begins or ends.

use std::io::Write;

/// How far a request line has been read.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum RequestLine {
    #[default]
    Start,
    Method,
    BeforeTarget,
    Path,
    Query,
    /// Past the target, or no request line at all.
    Done,
}

impl RequestLine {
    /// Takes the next bytes of the head. Returns their replacement, if any of them must be encoded.
    pub fn encode(&mut self, bytes: &[u8]) -> Option<Vec<u8>> {
        let (mut encoded, mut copied, mut text_ends) = (Vec::new(), 0, 0);
        for (index, &byte) in bytes.iter().enumerate() {
            *self = self.after(byte);
            let is_refused = match (*self, byte) {
                (Self::Done, _) => break,
                (Self::Path, b'<' | b'>' | b'`') | (Self::Query, b'<' | b'>' | b'"') => true,
                (_, 0x80..) if index >= text_ends => {
                    let text = bytes[index..].utf8_chunks().next().map_or("", |chunk| chunk.valid());
                    text_ends = index + text.len();
                    text.is_empty()
                }
                _ => false,
            };
            if is_refused {
                encoded.extend(&bytes[copied..index]);
                write!(encoded, "%{byte:02X}").ok()?;
                copied = index + 1;
            }
        }
        (copied > 0).then(|| [&encoded, &bytes[copied..]].concat())
    }

    fn after(self, byte: u8) -> Self {
        match (self, byte) {
            (Self::Start, b'\r' | b'\n') => Self::Start,
            (Self::Start | Self::Method, b'A'..=b'Z' | b'-') => Self::Method,
            (Self::Method, b' ') => Self::BeforeTarget,
            (Self::BeforeTarget, b'/' | b'h') => Self::Path,
            (Self::Path, b'?') => Self::Query,
            (Self::Path | Self::Query, b'!'..) => self,
            _ => Self::Done,
        }
    }
}
