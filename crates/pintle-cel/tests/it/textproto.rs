//! Enough of protobuf's text format to read the conformance suite.

use std::iter::Peekable;

/// A message's fields, or the bytes of a scalar.
#[derive(Debug, Default)]
pub(crate) struct Node {
    pub fields: Vec<(String, Node)>,
    pub bytes: Vec<u8>,
}

type Input<'t> = Peekable<std::str::Bytes<'t>>;

impl Node {
    pub(crate) fn parse(text: &str) -> Self {
        message(&mut text.bytes().peekable())
    }

    pub(crate) fn all(&self, name: &str) -> impl Iterator<Item = &Node> {
        self.fields
            .iter()
            .filter(move |(known, _)| known == name)
            .map(|(_, node)| node)
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Node> {
        self.all(name).next()
    }

    pub(crate) fn at(&self, name: &str) -> &Node {
        self.get(name).unwrap()
    }

    pub(crate) fn text(&self) -> &str {
        str::from_utf8(&self.bytes).unwrap()
    }
}

/// Skips blanks, separators and comments.
fn peek(input: &mut Input<'_>) -> Option<u8> {
    loop {
        match input.peek().copied()? {
            b'#' => drop(input.find(|byte| *byte == b'\n')),
            byte if byte.is_ascii_whitespace() || b":,;".contains(&byte) => drop(input.next()),
            byte => return Some(byte),
        }
    }
}

fn word(input: &mut Input<'_>) -> Vec<u8> {
    std::iter::from_fn(|| input.next_if(|byte| byte.is_ascii_alphanumeric() || b"_-+./[]".contains(byte))).collect()
}

fn message(input: &mut Input<'_>) -> Node {
    let mut node = Node::default();
    while peek(input).is_some() && input.next_if_eq(&b'}').is_none() {
        let name = String::from_utf8(word(input)).unwrap();
        assert!(!name.is_empty(), "expected a field");
        let mut value = Node::default();
        match peek(input).unwrap() {
            b'{' => value = input.next().map(|_| message(input)).unwrap(),
            b'"' | b'\'' => {
                while matches!(peek(input), Some(b'"' | b'\'')) {
                    string(input, &mut value.bytes);
                }
            }
            _ => value.bytes = word(input),
        }
        node.fields.push((name, value));
    }
    node
}

fn string(input: &mut Input<'_>, bytes: &mut Vec<u8>) {
    let number = |input: &mut Input<'_>, radix, most| {
        let digits = std::iter::from_fn(|| input.next_if(|byte| char::from(*byte).is_digit(radix))).take(most);
        digits.fold(0, |number, digit| {
            number * radix + char::from(digit).to_digit(radix).unwrap()
        })
    };
    let quote = input.next();
    while let Some(byte) = input.next().filter(|byte| Some(*byte) != quote) {
        if byte != b'\\' {
            bytes.push(byte);
        } else if input.peek().unwrap().is_ascii_digit() {
            bytes.push(number(input, 8, 3) as u8);
        } else {
            match input.next().unwrap() {
                b'x' | b'X' => bytes.push(number(input, 16, 2) as u8),
                kind @ (b'u' | b'U') => {
                    let character = char::from_u32(number(input, 16, if kind == b'u' { 4 } else { 8 }));
                    bytes.extend(character.unwrap().to_string().bytes());
                }
                letter => bytes.push(
                    b"abtnvfr"
                        .iter()
                        .position(|known| *known == letter)
                        .map_or(letter, |at| 7 + at as u8),
                ),
            }
        }
    }
}
