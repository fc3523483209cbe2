//! Cuts the JSON text of a list into its items as it arrives. Their syntax is left to the parser.

use std::io;

use bytes::{Buf, BytesMut};
use tokio_util::codec::Decoder;

/// Far above what etcd stores.
pub(super) const MAX_PIECE_BYTES: usize = 64 << 20;

#[derive(Debug, PartialEq)]
pub(super) enum Piece {
    Item(BytesMut),
    /// The whole list with its `items` emptied. It comes last.
    Envelope(BytesMut),
}

#[derive(Default)]
pub(super) struct ListDecoder {
    /// How much of the buffer has been scanned.
    position: usize,
    /// The brackets that are open there.
    depth: usize,
    in_string: bool,
    in_items: bool,
    envelope: BytesMut,
}

impl ListDecoder {
    /// Moves past the next bracket that is outside a string, and gives it.
    fn next_bracket(&mut self, buffer: &[u8]) -> Option<u8> {
        loop {
            let rest = buffer.get(self.position..)?;
            let found = match self.in_string {
                true => memchr::memchr2(b'"', b'\\', rest),
                false => rest
                    .iter()
                    .position(|byte| matches!(byte, b'"' | b'{' | b'}' | b'[' | b']')),
            };
            self.position += found.map_or(rest.len(), |offset| offset + 1);
            match *rest.get(found?)? {
                b'"' => self.in_string = !self.in_string,
                // The escaped byte may not have arrived yet.
                b'\\' => self.position += 1,
                bracket => return Some(bracket),
            }
        }
    }

    /// Takes what has been scanned out of the buffer.
    fn take(&mut self, buffer: &mut BytesMut) -> BytesMut {
        buffer.split_to(std::mem::take(&mut self.position))
    }

    /// Drops what stands before the bracket that was just found.
    fn skip_separator(&mut self, buffer: &mut BytesMut) {
        buffer.advance(self.position - 1);
        self.position = 1;
    }
}

impl Decoder for ListDecoder {
    type Item = Piece;
    type Error = io::Error;

    fn decode(&mut self, buffer: &mut BytesMut) -> io::Result<Option<Piece>> {
        while let Some(bracket) = self.next_bracket(buffer) {
            let opens = matches!(bracket, b'{' | b'[');
            self.depth = if opens {
                self.depth + 1
            } else {
                self.depth.saturating_sub(1)
            };
            match (self.in_items, opens, self.depth) {
                (false, true, 2) if bracket == b'[' => {
                    let scanned = self.take(buffer);
                    self.in_items = follows_items_key(&scanned);
                    self.envelope.extend_from_slice(&scanned);
                }
                (true, true, 3) => self.skip_separator(buffer),
                (true, false, 2) => return Ok(Some(Piece::Item(self.take(buffer)))),
                (true, false, 1) => {
                    self.skip_separator(buffer);
                    self.in_items = false;
                }
                (_, false, 0) => {
                    let scanned = self.take(buffer);
                    self.envelope.extend_from_slice(&scanned);
                    return Ok(Some(Piece::Envelope(self.envelope.split())));
                }
                _ => {}
            }
        }
        if buffer.len() + self.envelope.len() > MAX_PIECE_BYTES {
            return Err(io::Error::other(format!(
                "an object in the list is larger than {MAX_PIECE_BYTES} bytes"
            )));
        }
        Ok(None)
    }

    /// A list that was cut short has no envelope, which is for the reader to notice.
    fn decode_eof(&mut self, buffer: &mut BytesMut) -> io::Result<Option<Piece>> {
        self.decode(buffer)
    }
}

/// Whether text that ends with `[` has `"items":` before that.
fn follows_items_key(text: &[u8]) -> bool {
    let key = text
        .strip_suffix(b"[")
        .and_then(|text| text.trim_ascii_end().strip_suffix(b":"));
    key.is_some_and(|key| key.trim_ascii_end().ends_with(b"\"items\""))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cut(text: &str, chunk_size: usize) -> Vec<String> {
        let mut decoder = ListDecoder::default();
        let mut buffer = BytesMut::new();
        let mut pieces = Vec::new();
        for chunk in text.as_bytes().chunks(chunk_size) {
            buffer.extend_from_slice(chunk);
            while let Some(Piece::Item(text) | Piece::Envelope(text)) = decoder.decode(&mut buffer).unwrap() {
                pieces.push(String::from_utf8(text.to_vec()).unwrap());
            }
        }
        pieces
    }

    #[test]
    fn gives_the_same_pieces_however_the_text_arrives() {
        let items = [r#"{"a":"}]\"\\","items":[{"b":[]}]}"#, "{}", r#"{"é":"\u005b"}"#];
        let list = |items: &str| format!(r#"{{"other":[{{}}],"items" : [{items}],"metadata":{{"continue":"]"}}}}"#);
        let text = list(&format!("\n{}\n", items.join(" ,\n"))) + "\n";
        for chunk_size in 1..=text.len() {
            assert_eq!(
                cut(&text, chunk_size),
                [items[0], items[1], items[2], &list("")],
                "{chunk_size}"
            );
        }
    }

    #[test]
    fn only_a_whole_list_has_an_envelope() {
        assert_eq!(
            cut(r#"{"metadata":{},"items":null}"#, 7),
            [r#"{"metadata":{},"items":null}"#]
        );
        assert_eq!(cut(r#"{"metadata":{},"items":[{},{"a"#, 7), ["{}"]);
    }
}
