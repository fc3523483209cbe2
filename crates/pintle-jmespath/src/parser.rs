//! A precedence-climbing parser.

use pintle_value::{Str, Value};

use crate::ast::{Kind, Node, Operator, Pair, Slice};
use crate::lexer::{Lexer, Token};
use crate::{Dialect, Span, SyntaxError, SyntaxErrorKind, functions};

/// Bounds the parser's recursion: brackets, calls and projections within each other.
const MAX_DEPTH: usize = 110;
/// Bounds the height of the tree, which also grows with each link of `a.b.c` or `a || b || c`.
const MAX_HEIGHT: usize = 200;
/// A token that binds less tightly than this ends a projection.
const PROJECTS: u8 = 10;
const SIGN: u8 = 8;
const STAR: u8 = 20;

type Parsed<T = Node> = Result<T, SyntaxError>;

pub(crate) fn parse(source: &str, dialect: Dialect) -> Parsed {
    let mut lexer = Lexer::new(source, dialect);
    let (token, span) = lexer.next()?;
    let mut parser = Parser {
        source,
        dialect,
        lexer,
        token,
        span,
        consumed: 0,
        depth: 0,
    };
    let node = parser.expression(0)?;
    if parser.token == Token::End {
        Ok(node)
    } else {
        Err(parser.unexpected("an operator or the end"))
    }
}

struct Parser<'s> {
    source: &'s str,
    dialect: Dialect,
    lexer: Lexer<'s>,
    /// The next token, and where it is.
    token: Token,
    span: Span,
    /// Where the token before it ends.
    consumed: usize,
    depth: usize,
}

impl Parser<'_> {
    /// How tightly the next token binds to what stands on its left.
    fn power(&self) -> u8 {
        match self.token {
            Token::Symbol('|') => 1,
            Token::Or => 2,
            Token::And => 3,
            Token::Compare(_) => 5,
            Token::Arithmetic(Operator::Add | Operator::Subtract) => 6,
            Token::Arithmetic(_) => 7,
            Token::Symbol('*') if self.dialect == Dialect::Assertion => 7,
            Token::Flatten => 9,
            Token::Filter => 21,
            Token::Symbol('.') => 40,
            Token::Symbol('!') => 45,
            Token::Symbol('[') => 55,
            _ => 0,
        }
    }

    fn expression(&mut self, floor: u8) -> Parsed {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(SyntaxError {
                kind: SyntaxErrorKind::TooDeep(MAX_DEPTH),
                span: self.span.clone(),
            });
        }
        let mut left = self.prefix()?;
        while self.power() > floor {
            left = self.suffix(left)?;
        }
        self.depth -= 1;
        Ok(left)
    }

    // This and `suffix` only dispatch, which keeps the frames of a deep recursion small even when unoptimized.
    fn prefix(&mut self) -> Parsed {
        let start = self.span.start;
        let power = self.power();
        let is_list = self.token == Token::Symbol('[') && !self.opens_index();
        if !is_list && matches!(self.token, Token::Flatten | Token::Filter | Token::Symbol('[')) {
            return self.suffix(self.identity());
        }
        let error = self.unexpected("an expression");
        let kind = match self.advance()? {
            Token::Name(name) if self.token == Token::Symbol('(') => self.call(&name, start),
            Token::Name(name) if name == "let" && matches!(self.token, Token::Variable(_)) => self.bindings(),
            Token::Name(name) | Token::QuotedName(name) => Ok(Kind::Field(name)),
            Token::Literal(value) => Ok(Kind::Literal(value)),
            Token::Variable(name) => Ok(if name.is_empty() {
                Kind::Root
            } else {
                Kind::Variable(name)
            }),
            Token::Symbol('@') => Ok(Kind::Current),
            Token::Symbol('*') => self.projection(Kind::ValueProjection, self.identity(), STAR),
            Token::Symbol('!') => self.expression(power).map(|operand| Kind::Not(operand.into())),
            Token::Symbol('&') => self.expression(0).map(|operand| Kind::Reference(operand.into())),
            Token::Symbol('[') => self.list(),
            Token::Symbol('{') => self.hash(),
            Token::Symbol('(') => return self.enclosed(')'),
            Token::Arithmetic(sign @ (Operator::Add | Operator::Subtract)) => {
                let zero = Node {
                    kind: Kind::Literal(Value::Int(0)),
                    ..self.identity()
                };
                self.binary(|pair| Kind::Arithmetic(sign, pair), zero, SIGN)
            }
            _ => Err(error),
        };
        self.node(kind?, start)
    }

    fn suffix(&mut self, left: Node) -> Parsed {
        let start = left.span.start;
        let power = self.power();
        let error = self.unexpected("an operator");
        let kind = match self.advance()? {
            Token::Symbol('.') if self.eat('*')? => self.projection(Kind::ValueProjection, left, power),
            Token::Symbol('.') => self.member(power).map(|right| Kind::Child([left, right].into())),
            Token::Symbol('[') if self.eat('*')? => self
                .expect(']')
                .and_then(|()| self.projection(Kind::Projection, left, STAR)),
            Token::Symbol('[') => self.index(left),
            Token::Symbol('|') => self.binary(Kind::Pipe, left, power),
            Token::Symbol('*') => self.binary(|pair| Kind::Arithmetic(Operator::Multiply, pair), left, power),
            Token::Arithmetic(operator) => self.binary(|pair| Kind::Arithmetic(operator, pair), left, power),
            Token::Or => self.binary(Kind::Or, left, power),
            Token::And => self.binary(Kind::And, left, power),
            Token::Compare(comparator) => self.binary(|pair| Kind::Compare(comparator, pair), left, power),
            Token::Flatten => self.flatten(left, power),
            Token::Filter => self.filter(left, power),
            _ => Err(error),
        };
        self.node(kind?, start)
    }

    fn binary(&mut self, kind: impl FnOnce(Pair) -> Kind, left: Node, floor: u8) -> Parsed<Kind> {
        self.expression(floor).map(|right| kind([left, right].into()))
    }

    fn projection(&mut self, kind: fn(Pair) -> Kind, left: Node, floor: u8) -> Parsed<Kind> {
        self.projected(floor).map(|each| kind([left, each].into()))
    }

    fn flatten(&mut self, left: Node, floor: u8) -> Parsed<Kind> {
        let start = left.span.start;
        self.projection(Kind::Projection, self.node(Kind::Flatten(left.into()), start)?, floor)
    }

    fn filter(&mut self, left: Node, floor: u8) -> Parsed<Kind> {
        let condition = self.enclosed(']')?;
        self.projected(floor)
            .map(|each| Kind::Filter([left, each, condition].into()))
    }

    /// What follows a dot.
    fn member(&mut self, floor: u8) -> Parsed {
        let start = self.span.start;
        let select = match self.token {
            Token::Name(_) | Token::QuotedName(_) | Token::Symbol('*') => return self.expression(floor),
            Token::Symbol('[') => Self::list,
            Token::Symbol('{') => Self::hash,
            _ => return Err(self.unexpected("a key, `*`, `[` or `{`")),
        };
        self.advance()?;
        select(self).and_then(|kind| self.node(kind, start))
    }

    /// What a projection applies to each item.
    fn projected(&mut self, floor: u8) -> Parsed {
        if self.power() < PROJECTS {
            Ok(self.identity())
        } else if self.eat('.')? {
            self.member(floor)
        } else if self.token == Token::Symbol('!') {
            Err(self.unexpected("`.` or `[`"))
        } else {
            self.expression(floor)
        }
    }

    /// Whether the `[` that comes next opens an index, a slice or `[*]`, rather than a list.
    fn opens_index(&self) -> bool {
        let mut ahead = self.lexer.clone();
        match ahead.next() {
            Ok((Token::Number(_) | Token::Symbol(':'), _)) => true,
            Ok((Token::Symbol('*'), _)) => matches!(ahead.next(), Ok((Token::Symbol(']'), _))),
            _ => false,
        }
    }

    /// What follows the `[` of `left[0]` or `left[1:2]`.
    fn index(&mut self, left: Node) -> Parsed<Kind> {
        let start = left.span.start;
        let subscript = self.subscript()?;
        let is_slice = matches!(subscript.kind, Kind::Slice(_));
        let kind = Kind::Child([left, subscript].into());
        if is_slice {
            self.projection(Kind::Projection, self.node(kind, start)?, STAR)
        } else {
            Ok(kind)
        }
    }

    fn subscript(&mut self) -> Parsed {
        let start = self.span.start;
        let first = self.number()?;
        let kind = if self.eat(':')? {
            let stop = self.number()?;
            Kind::Slice(Slice {
                start: first,
                stop,
                step: if self.eat(':')? { self.number()? } else { None },
            })
        } else {
            Kind::Index(first.ok_or_else(|| self.unexpected("an index, a slice or `*`"))?)
        };
        self.expect(']')?;
        if let Kind::Slice(Slice { step: Some(0), .. }) = kind {
            return Err(SyntaxError {
                kind: SyntaxErrorKind::ZeroStep,
                span: start..self.consumed,
            });
        }
        self.node(kind, start)
    }

    fn list(&mut self) -> Parsed<Kind> {
        let mut items = vec![self.expression(0)?];
        while self.eat(',')? {
            items.push(self.expression(0)?);
        }
        self.expect(']')?;
        Ok(Kind::List(items))
    }

    /// As between arguments, a comma may be missing.
    fn hash(&mut self) -> Parsed<Kind> {
        let (mut keys, mut values) = (Vec::new(), Vec::new());
        while keys.is_empty() || self.eat(',')? || matches!(self.token, Token::Name(_) | Token::QuotedName(_)) {
            let error = self.unexpected("a key");
            let (Token::Name(key) | Token::QuotedName(key)) = self.advance()? else {
                return Err(error);
            };
            self.expect(':')?;
            keys.push(key);
            values.push(self.expression(0)?);
        }
        self.expect('}')?;
        Ok(Kind::Hash(keys, values))
    }

    /// Kyverno does not insist on the commas between arguments, so policies exist that lack one or have one too many.
    fn call(&mut self, name: &Str, start: usize) -> Parsed<Kind> {
        let mut arguments = Vec::new();
        self.expect('(')?;
        while !self.eat(')')? {
            if self.token == Token::End {
                return Err(self.unexpected("`)`"));
            }
            arguments.push(self.expression(0)?);
            self.eat(',')?;
        }
        let call = functions::bind(name, arguments, self.dialect);
        call.map(Kind::Call).map_err(|kind| SyntaxError {
            kind,
            span: start..start + name.len(),
        })
    }

    /// What follows `let`.
    fn bindings(&mut self) -> Parsed<Kind> {
        let mut names = Vec::new();
        let mut nodes = Vec::new();
        while names.is_empty() || self.eat(',')? {
            let error = self.unexpected("a `$name`");
            let Token::Variable(name) = self.advance()? else {
                return Err(error);
            };
            self.expect('=')?;
            names.push(name);
            nodes.push(self.expression(0)?);
        }
        if !matches!(&self.token, Token::Name(word) if word == "in") {
            return Err(self.unexpected("`in`"));
        }
        self.advance()?;
        nodes.push(self.expression(0)?);
        Ok(Kind::Let(names, nodes))
    }

    fn enclosed(&mut self, closer: char) -> Parsed {
        let node = self.expression(0)?;
        self.expect(closer)?;
        Ok(node)
    }

    fn number(&mut self) -> Parsed<Option<i64>> {
        let Token::Number(number) = self.token else {
            return Ok(None);
        };
        self.advance().map(|_| Some(number))
    }

    fn identity(&self) -> Node {
        Node {
            kind: Kind::Identity,
            span: self.span.start..self.span.start,
            height: 1,
        }
    }

    fn node(&self, kind: Kind, start: usize) -> Parsed {
        let height = 1 + kind.children().iter().map(|child| child.height).max().unwrap_or(0);
        let span = start..self.consumed;
        if height > MAX_HEIGHT {
            Err(SyntaxError {
                kind: SyntaxErrorKind::TooDeep(MAX_HEIGHT),
                span,
            })
        } else {
            Ok(Node { kind, span, height })
        }
    }

    fn advance(&mut self) -> Parsed<Token> {
        let (token, span) = self.lexer.next()?;
        self.consumed = std::mem::replace(&mut self.span, span).end;
        Ok(std::mem::replace(&mut self.token, token))
    }

    fn eat(&mut self, symbol: char) -> Parsed<bool> {
        if self.token == Token::Symbol(symbol) {
            self.advance().map(|_| true)
        } else {
            Ok(false)
        }
    }

    fn expect(&mut self, symbol: char) -> Parsed<()> {
        let quoted = ["`(`", "`)`", "`]`", "`}`", "`:`", "`=`"]
            .into_iter()
            .find(|quoted| quoted.contains(symbol));
        if self.eat(symbol)? {
            Ok(())
        } else {
            Err(self.unexpected(quoted.unwrap_or("a symbol")))
        }
    }

    /// An error about the next token. It allocates nothing, so it may be made in case it is needed.
    fn unexpected(&self, expected: &'static str) -> SyntaxError {
        let text = self.source.get(self.span.clone()).unwrap_or_default();
        let kind = match text.split_at(text.floor_char_boundary(23)).0 {
            "" => SyntaxErrorKind::Incomplete(expected),
            found => SyntaxErrorKind::Unexpected {
                expected,
                found: found.into(),
            },
        };
        SyntaxError {
            kind,
            span: self.span.clone(),
        }
    }
}
