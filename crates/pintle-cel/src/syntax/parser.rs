//! Builds the syntax tree by precedence climbing.

use pintle_value::Str;

use super::lexer::{self, Token};
use super::{Expr, Field, Item, Kind, Literal, Operator, Span};
use crate::{CompileError, limits};

type Parsed<T = Box<Expr>> = Result<T, Box<CompileError>>;

/// Parses one expression. The tree is at most [`limits::DEPTH`] deep, so it is safe to walk by recursion.
pub fn parse(source: &str) -> Result<Expr, CompileError> {
    let length = source.chars().count();
    if length > limits::SOURCE_LENGTH {
        let message = format!(
            "expression code point size exceeds limit: size: {length}, limit {}",
            limits::SOURCE_LENGTH
        );
        return Err(CompileError::new(Span::default(), message));
    }
    let mut tokens = lexer::tokens(source)?;
    tokens.reverse();
    let mut parser = Parser {
        source,
        tokens,
        end: 0,
        depth: 0,
    };
    let expr = parser.expr().map_err(|error| *error)?;
    if parser.tokens.is_empty() {
        Ok(*expr)
    } else {
        Err(*parser.unexpected("<EOF>"))
    }
}

struct Parser<'s> {
    source: &'s str,
    /// The tokens that are left, the next one last.
    tokens: Vec<(Token<'s>, Span)>,
    /// Where the last token taken ends.
    end: usize,
    depth: usize,
}

impl<'s> Parser<'s> {
    fn peek(&self) -> &Token<'s> {
        self.tokens.last().map_or(&Token::End, |(token, _)| token)
    }

    fn next_span(&self) -> Span {
        self.tokens.last().map_or(
            Span {
                start: self.end,
                end: self.end,
            },
            |(_, span)| *span,
        )
    }

    fn advance(&mut self) {
        self.end = self.next_span().end;
        self.tokens.pop();
    }

    fn eat(&mut self, symbol: &str) -> bool {
        let found = matches!(self.peek(), Token::Symbol(next) if *next == symbol);
        if found {
            self.advance();
        }
        found
    }

    fn expect(&mut self, symbol: &str) -> Parsed<()> {
        if self.eat(symbol) {
            Ok(())
        } else {
            Err(self.unexpected(&format!("'{symbol}'")))
        }
    }

    fn unexpected(&self, expected: &str) -> Box<CompileError> {
        let span = self.next_span();
        let found = if self.tokens.is_empty() {
            "<EOF>"
        } else {
            span.text(self.source)
        };
        CompileError::syntax(span, format_args!("mismatched input '{found}' expecting {expected}")).into()
    }

    /// A node that reaches from `start` to the last token taken.
    fn node(&self, start: usize, pivot: usize, kind: Kind) -> Parsed {
        sized(Span { start, end: self.end }, pivot, kind)
    }

    /// Parses a part one level further down.
    fn nested(&mut self, parse: impl FnOnce(&mut Self) -> Parsed) -> Parsed {
        if self.depth == limits::DEPTH {
            return Err(too_deep(self.next_span()));
        }
        self.depth += 1;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    fn expr(&mut self) -> Parsed {
        self.nested(|parser| {
            let start = parser.next_span().start;
            let first = parser.binary(0)?;
            if *parser.peek() == Token::Symbol("?") {
                parser.conditional(start, first)
            } else {
                Ok(first)
            }
        })
    }

    fn conditional(&mut self, start: usize, condition: Box<Expr>) -> Parsed {
        let pivot = self.next_span().start;
        self.advance();
        let then = self.expr()?;
        self.expect(":")?;
        let otherwise = self.expr()?;
        self.node(start, pivot, Kind::Conditional(condition, then, otherwise))
    }

    /// Parses operators that bind more tightly than `floor`.
    fn binary(&mut self, floor: u8) -> Parsed {
        let start = self.next_span().start;
        let mut left = self.unary()?;
        while let Some((operator, precedence)) = infix(self.peek()).filter(|(_, precedence)| *precedence > floor) {
            left = self.run(start, left, operator, precedence)?;
        }
        Ok(left)
    }

    /// Applies `operator` to `first` and what follows. A run of `&&` or `||` is balanced, so that it may be long.
    fn run(&mut self, start: usize, first: Box<Expr>, operator: Operator, precedence: u8) -> Parsed {
        let mut terms = vec![Term {
            outer: Span { start, end: self.end },
            pivot: start,
            expr: first,
        }];
        loop {
            let pivot = self.next_span().start;
            self.advance();
            let start = self.next_span().start;
            let expr = self.nested(|parser| parser.binary(precedence))?;
            terms.push(Term {
                outer: Span { start, end: self.end },
                pivot,
                expr,
            });
            if !matches!(operator, Operator::And | Operator::Or) || infix(self.peek()) != Some((operator, precedence)) {
                return balance(operator, terms);
            }
        }
    }

    fn unary(&mut self) -> Parsed {
        let start = self.next_span().start;
        let operator = match self.tokens.as_slice() {
            [.., (Token::Symbol("!"), _)] => Operator::Not,
            [.., (Token::Integer(_), _), (Token::Symbol("-"), _)] => return self.member(),
            [.., (Token::Symbol("-"), _)] => Operator::Negate,
            _ => return self.member(),
        };
        self.advance();
        let operand = self.nested(Self::unary)?;
        self.node(start, start, Kind::Unary(operator, operand))
    }

    fn member(&mut self) -> Parsed {
        let start = self.next_span().start;
        let mut operand = self.primary()?;
        loop {
            operand = match self.peek() {
                Token::Symbol(".") => self.selection(start, operand),
                Token::Symbol("[") => self.index(start, operand),
                Token::Symbol("{") => self.message(start, &operand),
                _ => return Ok(operand),
            }?;
        }
    }

    fn selection(&mut self, start: usize, operand: Box<Expr>) -> Parsed {
        let pivot = self.next_span().start;
        self.advance();
        let optional = self.eat("?");
        // Backquotes are for fields alone. In a function's name they would let one function be spelled in many ways.
        let may_be_call = !optional && matches!(self.peek(), Token::Word(_));
        let field = self.field_name()?;
        if may_be_call && *self.peek() == Token::Symbol("(") {
            return self.call(start, Some(operand), field);
        }
        self.node(
            start,
            pivot,
            Kind::Select {
                operand,
                field,
                optional,
            },
        )
    }

    fn field_name(&mut self) -> Parsed<Str> {
        let (&Token::Word(name) | &Token::Quoted(name)) = self.peek() else {
            return Err(self.unexpected("IDENTIFIER"));
        };
        self.advance();
        Ok(name.into())
    }

    fn index(&mut self, start: usize, operand: Box<Expr>) -> Parsed {
        let pivot = self.next_span().start;
        self.advance();
        let optional = self.eat("?");
        let index = self.expr()?;
        self.expect("]")?;
        self.node(
            start,
            pivot,
            Kind::Index {
                operand,
                index,
                optional,
            },
        )
    }

    fn call(&mut self, start: usize, target: Option<Box<Expr>>, name: Str) -> Parsed {
        let pivot = self.next_span().start;
        let args = self.bracketed(")", |parser, optional| match optional {
            true => Err(parser.unexpected("an expression without '?'")),
            false => Ok(*parser.expr()?),
        })?;
        self.node(start, pivot, Kind::Call { target, name, args })
    }

    fn message(&mut self, start: usize, name: &Expr) -> Parsed {
        let pivot = self.next_span().start;
        let name = name
            .qualified_name()
            .ok_or_else(|| self.unexpected("an operator"))?
            .into();
        let fields = self.bracketed("}", |parser, optional| {
            let name = parser.field_name()?;
            parser.expect(":")?;
            Ok(Field {
                name,
                value: *parser.expr()?,
                optional,
            })
        })?;
        self.node(start, pivot, Kind::Struct { name, fields })
    }

    /// Takes an opening bracket, items between commas, and `close`. `item` is told whether a `?` came before it.
    fn bracketed<T>(&mut self, close: &str, item: impl Fn(&mut Self, bool) -> Parsed<T>) -> Parsed<Vec<T>> {
        self.advance();
        let mut items = Vec::new();
        while !self.eat(close) {
            let optional = self.eat("?");
            items.push(item(self, optional)?);
            if !self.eat(",") {
                self.expect(close)?;
                break;
            }
        }
        Ok(items)
    }

    fn primary(&mut self) -> Parsed {
        let start = self.next_span().start;
        match self.peek() {
            Token::Symbol("(") => {
                self.advance();
                let inner = self.expr()?;
                self.expect(")").map(|()| inner)
            }
            Token::Symbol("[") => self.list(start),
            Token::Symbol("{") => self.map(start),
            Token::Symbol(".") | Token::Word(_) => self.identifier(start),
            _ => self.literal(start),
        }
    }

    fn list(&mut self, start: usize) -> Parsed {
        let items = self.bracketed("]", |parser, optional| {
            Ok(Item {
                value: *parser.expr()?,
                optional,
            })
        })?;
        self.node(start, start, Kind::List(items))
    }

    fn map(&mut self, start: usize) -> Parsed {
        let entries = self.bracketed("}", |parser, optional| {
            let key = parser.expr()?;
            parser.expect(":")?;
            Ok((
                *key,
                Item {
                    value: *parser.expr()?,
                    optional,
                },
            ))
        })?;
        self.node(start, start, Kind::Map(entries))
    }

    fn identifier(&mut self, start: usize) -> Parsed {
        let rooted = self.eat(".");
        let &Token::Word(word) = self.peek() else {
            return Err(self.unexpected("IDENTIFIER"));
        };
        if super::is_keyword(word) {
            return Err(CompileError::new(self.next_span(), format!("reserved identifier: {word}")).into());
        }
        self.advance();
        let name = if rooted { format!(".{word}").into() } else { word.into() };
        if *self.peek() == Token::Symbol("(") {
            return self.call(start, None, name);
        }
        self.node(start, start, Kind::Ident(name))
    }

    fn literal(&mut self, start: usize) -> Parsed {
        let sign = if self.eat("-") { -1 } else { 1 };
        let literal = match self.peek() {
            Token::Literal(literal) => literal.clone(),
            Token::Integer(magnitude) => i64::try_from(sign * i128::from(*magnitude))
                .map(Literal::Int)
                .map_err(|_| CompileError::syntax(self.next_span(), "invalid int literal"))?,
            _ => return Err(self.unexpected("an expression")),
        };
        self.advance();
        self.node(start, start, Kind::Literal(literal))
    }
}

fn infix(token: &Token<'_>) -> Option<(Operator, u8)> {
    let Token::Symbol(symbol) = token else { return None };
    Some(match *symbol {
        "||" => (Operator::Or, 1),
        "&&" => (Operator::And, 2),
        "==" => (Operator::Equal, 3),
        "!=" => (Operator::NotEqual, 3),
        "<" => (Operator::Less, 3),
        "<=" => (Operator::LessOrEqual, 3),
        ">" => (Operator::Greater, 3),
        ">=" => (Operator::GreaterOrEqual, 3),
        "in" => (Operator::In, 3),
        "+" => (Operator::Add, 4),
        "-" => (Operator::Subtract, 4),
        "*" => (Operator::Multiply, 5),
        "/" => (Operator::Divide, 5),
        "%" => (Operator::Remainder, 5),
        _ => return None,
    })
}

/// An operand, with its parentheses and the offset of the operator before it.
struct Term {
    outer: Span,
    pivot: usize,
    expr: Box<Expr>,
}

/// Joins neighbouring terms until one is left.
fn balance(operator: Operator, terms: Vec<Term>) -> Parsed {
    let mut terms = match <[Term; 1]>::try_from(terms) {
        Ok([only]) => return Ok(only.expr),
        Err(terms) => terms.into_iter(),
    };
    let mut joined = Vec::new();
    while let Some(mut left) = terms.next() {
        if let Some(right) = terms.next() {
            left.outer.end = right.outer.end;
            left.expr = sized(left.outer, right.pivot, Kind::Binary(operator, left.expr, right.expr))?;
        }
        joined.push(left);
    }
    balance(operator, joined)
}

fn sized(span: Span, pivot: usize, kind: Kind) -> Parsed {
    let mut expr = Box::new(Expr {
        span,
        kind,
        pivot,
        height: 1,
    });
    expr.height += expr.children().iter().map(|child| child.height).max().unwrap_or(0);
    if expr.height > limits::DEPTH {
        Err(too_deep(span))
    } else {
        Ok(expr)
    }
}

fn too_deep(span: Span) -> Box<CompileError> {
    CompileError::new(span, format!("expression recursion limit exceeded: {}", limits::DEPTH)).into()
}
