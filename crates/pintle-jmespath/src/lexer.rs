//! Splits an expression into tokens, one at a time.

use pintle_value::{Str, Value, json};

use crate::ast::{Comparator, Operator};
use crate::{Dialect, Span, SyntaxError, SyntaxErrorKind};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Token {
    Name(Str),
    QuotedName(Str),
    /// `$name`, or `$` with an empty name.
    Variable(Str),
    Number(i64),
    Literal(Value),
    Compare(Comparator),
    /// Any arithmetic operator but `*`.
    Arithmetic(Operator),
    /// One of `. * @ , : ( ) [ ] { } | & ! =`.
    Symbol(char),
    Or,
    And,
    Flatten,
    Filter,
    End,
}

#[derive(Clone)]
pub(crate) struct Lexer<'s> {
    source: &'s str,
    rest: &'s str,
    dialect: Dialect,
}

impl<'s> Lexer<'s> {
    pub(crate) fn new(source: &'s str, dialect: Dialect) -> Self {
        Self {
            source,
            rest: source,
            dialect,
        }
    }

    pub(crate) fn next(&mut self) -> Result<(Token, Span), SyntaxError> {
        self.rest = self.rest.trim_start_matches([' ', '\t', '\n', '\r']);
        let start = self.source.len() - self.rest.len();
        let token = self.token();
        let span = start..self.source.len() - self.rest.len();
        match token {
            Ok(token) => Ok((token, span)),
            Err(kind) => Err(SyntaxError { kind, span }),
        }
    }

    fn token(&mut self) -> Result<Token, SyntaxErrorKind> {
        let Some(first) = self.rest.chars().next() else {
            return Ok(Token::End);
        };
        if first.is_ascii_alphabetic() || first == '_' {
            return Ok(Token::Name(self.name()));
        }
        if let Some(number) = self.number() {
            return Ok(Token::Number(number));
        }
        self.eat(first);
        let json = |text: &str| json::parse(text).map_err(|error| SyntaxErrorKind::Json(error.to_string()));
        Ok(match first {
            '"' => Token::QuotedName(json(&format!("\"{}\"", self.delimited('"')?))?.text().into()),
            '`' => Token::Literal(json(&self.delimited('`')?.replace("\\`", "`"))?),
            '\'' => Token::Literal(self.delimited('\'')?.replace("\\'", "'").into()),
            '[' if self.eat(']') => Token::Flatten,
            '[' if self.eat('?') => Token::Filter,
            '|' if self.eat('|') => Token::Or,
            '&' if self.eat('&') => Token::And,
            '=' if self.eat('=') => Token::Compare(Comparator::Equal),
            '!' if self.eat('=') => Token::Compare(Comparator::NotEqual),
            '<' if self.eat('=') => Token::Compare(Comparator::LessOrEqual),
            '>' if self.eat('=') => Token::Compare(Comparator::GreaterOrEqual),
            '<' => Token::Compare(Comparator::Less),
            '>' => Token::Compare(Comparator::Greater),
            '.' | '*' | '@' | ',' | ':' | '(' | ')' | '[' | ']' | '{' | '}' | '|' | '&' | '!' => Token::Symbol(first),
            _ if self.dialect == Dialect::Variable => return Err(SyntaxErrorKind::Character(first)),
            '=' => Token::Symbol(first),
            '$' => Token::Variable(self.name()),
            '+' => Token::Arithmetic(Operator::Add),
            '-' | '−' => Token::Arithmetic(Operator::Subtract),
            '×' => Token::Arithmetic(Operator::Multiply),
            '/' if self.eat('/') => Token::Arithmetic(Operator::FloorDivide),
            '/' | '÷' => Token::Arithmetic(Operator::Divide),
            '%' => Token::Arithmetic(Operator::Modulo),
            _ => return Err(SyntaxErrorKind::Character(first)),
        })
    }

    fn eat(&mut self, expected: char) -> bool {
        self.rest.strip_prefix(expected).map(|rest| self.rest = rest).is_some()
    }

    fn take(&mut self, length: usize) -> &'s str {
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest;
        taken
    }

    fn name(&mut self) -> Str {
        self.take(
            self.rest
                .bytes()
                .take_while(|c| c.is_ascii_alphanumeric() || *c == b'_')
                .count(),
        )
        .into()
    }

    /// A number too large for 64 bits is as far out of range as the largest that fits.
    fn number(&mut self) -> Option<i64> {
        let sign = usize::from(self.rest.starts_with('-'));
        let digits = self.rest.bytes().skip(sign).take_while(u8::is_ascii_digit).count();
        (digits > 0).then(|| {
            self.take(sign + digits)
                .parse()
                .unwrap_or(if sign == 0 { i64::MAX } else { -i64::MAX })
        })
    }

    /// The text up to the next `delimiter` that no backslash escapes.
    fn delimited(&mut self, delimiter: char) -> Result<&'s str, SyntaxErrorKind> {
        let mut is_escaped = false;
        let end = self.rest.find(|c| {
            let closes = c == delimiter && !is_escaped;
            is_escaped = c == '\\' && !is_escaped;
            closes
        });
        let text = self.take(end.ok_or(SyntaxErrorKind::Unclosed(delimiter))?);
        self.eat(delimiter);
        Ok(text)
    }
}
