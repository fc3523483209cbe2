//! Compiles JMESPath.

mod functions;
mod projection;
mod text_functions;

use std::rc::Rc;

use pintle_jmespath::Expression;
use pintle_jmespath::ast::{Comparator, Kind, Node, Pair};
use pintle_policy::classic::template::Query;
use pintle_schema::Type;
use pintle_value::{Step, Value};

use crate::cel::{Expr, Var};
use crate::findings::{Result, unsupported};
use crate::operator::same;
use crate::placeholders::{MARK, Placeholders};
use crate::query_value::QueryValue;
use crate::scope::{Scope, request};
use crate::term::Term;

/// The most nodes that one expression may become. Each `||` can double them.
const MAX_SIZE: usize = 20_000;

/// Starts a string that stands for a JSON literal with a variable in it.
const JSON: char = '\u{E001}';

pub(crate) fn compile(query: &Query, document: Option<&QueryValue>, scope: &Scope<'_>) -> Result<QueryValue> {
    let mut placeholders = Placeholders::new(scope);
    let assembled;
    let expression = match query {
        Query::Fixed(expression) => expression,
        Query::Assembled(template) => {
            assembled = assemble(&placeholders.mark(template)?)?;
            &assembled
        }
        Query::Field(path) => {
            let root = scope
                .look_up("target")
                .or_else(|_| Ok(request::object_or_old(scope).into()))?
                .term()?;
            let field = path.steps().iter().fold(root, |term, step| match step {
                Step::Key(key) => term.field(key),
                Step::Index(index) => term.member(Expr::literal(*index)),
            });
            return Ok(field.into());
        }
    };
    Compiler { placeholders }.node(expression.ast(), document)
}

/// Parses an expression whose variables are marked. They can stand in strings and quoted keys, or be a whole literal.
fn assemble(marked: &str) -> Result<Expression> {
    let runs = marked.split('`').enumerate().map(|(position, run)| match run.trim() {
        _ if position % 2 == 0 => run.to_owned(),
        whole if whole.starts_with(MARK) && whole.ends_with(MARK) => format!("'{JSON}{whole}'"),
        _ => format!("`{run}`"),
    });
    Expression::compile(&runs.collect::<String>())
        .or_else(|_| unsupported("a variable gives a part of a JMESPath expression, and not just a value in it"))
}

struct Compiler<'a> {
    placeholders: Placeholders<'a>,
}

impl Compiler<'_> {
    /// `current` is `None` for the rule's variables.
    fn node(&self, node: &Node, current: Option<&QueryValue>) -> Result<QueryValue> {
        let value = self.evaluate(&node.kind, current)?;
        let size = match &value {
            QueryValue::Term(term) | QueryValue::Or(term, _) => term.value.size().saturating_add(term.present().size()),
            _ => 0,
        };
        if size > MAX_SIZE {
            unsupported("the expression would be too large in CEL")
        } else {
            Ok(value)
        }
    }

    /// Reads a missing key as null.
    fn term(&self, node: &Node, current: Option<&QueryValue>) -> Result<Term> {
        self.node(node, current)?.missing_as_null().term()
    }

    fn evaluate(&self, kind: &Kind, current: Option<&QueryValue>) -> Result<QueryValue> {
        let here = || current.map_or_else(|| unsupported("CEL has no value for all of a rule's variables"), Ok);
        Ok(match kind {
            Kind::Field(key) => match current {
                Some(current) => self.field(current, key)?,
                None => self.placeholders.scope.look_up(key)?,
            },
            Kind::Current | Kind::Identity => here()?.clone(),
            Kind::Literal(value) => self.literal(value)?,
            Kind::Index(index) => index_into(&here()?.term()?, *index)?.into(),
            Kind::Slice(slice) => projection::slice(&here()?.term()?, *slice)?.into(),
            Kind::Child(pair) | Kind::Pipe(pair) if matches!(pair.left().kind, Kind::Current) => {
                self.node(pair.right(), current)?
            }
            Kind::Child(pair) => self.child(&self.node(pair.left(), current)?, pair.right())?,
            Kind::Pipe(pair) => self
                .node(pair.right(), Some(&self.node(pair.left(), current)?.missing_as_null()))?
                .missing_as_null(),
            Kind::Or(pair) => or(
                self.node(pair.left(), current)?.missing_as_null(),
                self.node(pair.right(), current)?.missing_as_null(),
            )?,
            Kind::And(pair) => and(
                self.node(pair.left(), current)?.missing_as_null(),
                self.node(pair.right(), current)?,
            )?,
            Kind::Not(operand) => Term::boolean(self.truth(operand, current)?.not()).into(),
            Kind::Compare(comparator, pair) => self.compare(*comparator, pair, current)?.into(),
            Kind::Flatten(list) => projection::flatten(self, list, current)?.into(),
            Kind::Projection(pair) => {
                projection::project(self, &self.term(pair.left(), current)?, None, pair.right())?.into()
            }
            Kind::ValueProjection(pair) => {
                projection::project_values(self, &self.node(pair.left(), current)?, pair.right())?.into()
            }
            Kind::Filter(nodes) => {
                let [list, each, condition] = &**nodes;
                projection::project(
                    self,
                    &self.node(list, current)?.term()?.as_projected(),
                    Some(condition),
                    each,
                )?
                .into()
            }
            Kind::List(nodes) => self
                .collect(nodes, current, |items| Ok(Expr::list(items)), Type::list)?
                .into(),
            Kind::Hash(keys, nodes) => {
                let build = |values| Ok(Expr::map(keys.iter().map(Expr::literal).zip::<Vec<_>>(values)));
                self.collect(nodes, current, build, Type::map)?.into()
            }
            Kind::Call(call) => functions::call(self, call, current)?,
            _ => return unsupported("this form of JMESPath is not converted"),
        })
    }

    /// Whether a node is true, where nothing else about its value matters.
    fn truth(&self, node: &Node, current: Option<&QueryValue>) -> Result<Expr> {
        match &node.kind {
            Kind::And(pair) => Ok(self
                .truth(pair.left(), current)?
                .and_then(&self.truth(pair.right(), current)?)),
            Kind::Or(pair) => Ok(self
                .truth(pair.left(), current)?
                .or_else(&self.truth(pair.right(), current)?)),
            _ => self.node(node, current)?.missing_as_null().is_true(),
        }
    }

    fn literal(&self, value: &Value) -> Result<QueryValue> {
        let Some(text) = value.as_str().filter(|text| text.contains(MARK)) else {
            return self.placeholders.fill(value);
        };
        match text
            .strip_prefix(JSON)
            .map(|marked| self.placeholders.fill_text(marked))
            .transpose()?
            .flatten()
        {
            Some(whole) if whole.term()?.ty.is_text() => unsupported("a string is read as JSON at run time"),
            Some(whole) => Ok(whole),
            None => Ok(self.placeholders.string(text)?.into()),
        }
    }

    fn field(&self, current: &QueryValue, key: &str) -> Result<QueryValue> {
        match current {
            QueryValue::Record(name, members) => match members.iter().find(|(own, _)| *own == key) {
                Some((_, member)) => Ok(member.clone()),
                None if key.is_empty() => Ok(Term::missing().into()),
                None => unsupported(format_args!("CEL has no `{key}` of {name}")),
            },
            QueryValue::Images(containers) => {
                let wanted = self.placeholders.string(key)?.value;
                let own = self.placeholders.scope.elements.iter().find(|element| {
                    let is_same_list = element.list.value.without_errors() == containers.value.without_errors();
                    is_same_list && element.item.expr().get("name") == wanted
                });
                match own {
                    Some(element) => Ok(crate::scope::image_parts(&element.item.expr().get("image"))),
                    None => unsupported("an image is converted only by the name of a loop's own container"),
                }
            }
            // Policies write these for null.
            _ if ["", "null", "true", "false"].contains(&key) => Ok(Term::missing().into()),
            _ => Ok(self.placeholders.member(&current.term()?, key)?.into()),
        }
    }

    /// A missing key on the left ends the expression, so the right is compiled for a value that is there.
    fn child(&self, left: &QueryValue, right: &Node) -> Result<QueryValue> {
        let base = match left {
            QueryValue::Term(base)
                if !base.present().is(true) && !matches!(right.kind, Kind::Field(_) | Kind::Index(_)) =>
            {
                base
            }
            _ => return self.node(right, Some(left)),
        };
        let stand_in = Var::new("item");
        let inner = self.node(right, Some(&Term::new(stand_in.expr(), base.ty.clone()).into()))?;
        Ok(inner.term()?.rebased(&stand_in, base).into())
    }

    fn compare(&self, comparator: Comparator, pair: &Pair, current: Option<&QueryValue>) -> Result<Term> {
        let left = self.node(pair.left(), current)?.missing_as_null();
        let right = self.node(pair.right(), current)?.missing_as_null();
        let symbol = match comparator {
            Comparator::Equal => return Ok(Term::boolean(are_equal(&left, &right)?)),
            Comparator::NotEqual => return Ok(Term::boolean(are_equal(&left, &right)?.not())),
            Comparator::Less => "<",
            Comparator::LessOrEqual => "<=",
            Comparator::Greater => ">",
            Comparator::GreaterOrEqual => ">=",
        };
        let left = left.term()?;
        let right = right.term()?;
        if [&left, &right]
            .iter()
            .any(|side| !side.ty.is_number() && side.ty != Type::Unknown)
        {
            return Ok(Term::missing());
        }
        let are_present = Expr::and([left.present(), right.present()]);
        Ok(Term::nullable(
            left.value.binary(symbol, &right.value),
            Type::Bool,
            are_present,
        ))
    }

    /// `[a, b]` or `{a: a, b: b}`, which is null for null.
    fn collect(
        &self,
        nodes: &[Node],
        current: Option<&QueryValue>,
        build: impl Fn(Vec<Expr>) -> Result<Expr>,
        ty: fn(Type) -> Type,
    ) -> Result<Term> {
        let members = nodes
            .iter()
            .map(|node| self.term(node, current))
            .collect::<Result<Vec<_>>>()?;
        let common = members
            .iter()
            .map(|member| member.ty.clone())
            .reduce(Type::union)
            .unwrap_or(Type::Unknown);
        let value = build(members.iter().map(|member| member.or_value(&Expr::null())).collect())?;
        let guard = if let Some(QueryValue::Term(current)) = current {
            current.present()
        } else {
            Expr::literal(true)
        };
        Ok(Term::nullable(value, ty(common), guard))
    }
}

fn are_equal(left: &QueryValue, right: &QueryValue) -> Result<Expr> {
    left.decide(&|left| {
        right.decide(&|right| {
            if [left, right].iter().all(|side| side.present().constant().is_none()) {
                return Ok(left
                    .or_value(&Expr::null())
                    .binary("==", &right.or_value(&Expr::null())));
            }
            left.test(&right.present().not(), &|left| {
                right.test(&Expr::literal(false), &|right| Ok(same(left, right)))
            })
        })
    })
}

fn or(left: QueryValue, right: QueryValue) -> Result<QueryValue> {
    Ok(match (left, right) {
        (QueryValue::Operation(invocations, existing), QueryValue::Term(ref default))
            if let Some(name) = default.value.as_str() =>
        {
            QueryValue::Operation(invocations, if existing.is_empty() { name.into() } else { existing })
        }
        (QueryValue::Term(left), QueryValue::Term(right))
            if [&left, &right]
                .iter()
                .all(|it| it.ty == Type::Bool && it.present().is(true)) =>
        {
            Term::boolean(left.value.or_else(&right.value)).into()
        }
        (QueryValue::Term(left), right) if left.present().is(false) => right,
        (QueryValue::Term(left), right) => QueryValue::Or(left, right.into()),
        (QueryValue::Or(first, second), right) => QueryValue::Or(first, or(Rc::unwrap_or_clone(second), right)?.into()),
        (QueryValue::If(condition, then, otherwise), right) => {
            let then = Rc::unwrap_or_clone(then);
            let otherwise = Rc::unwrap_or_clone(otherwise);
            QueryValue::If(condition, or(then, right.clone())?.into(), or(otherwise, right)?.into())
        }
        (left, _) => left,
    })
}

fn and(left: QueryValue, right: QueryValue) -> Result<QueryValue> {
    let condition = left.is_true()?;
    let right = right.map(Term::strict);
    Ok(match (&left, &right) {
        (QueryValue::Term(own), QueryValue::Term(other)) if own.ty == Type::Bool && own.present().is(true) => {
            if other.ty == Type::Bool && other.present().is(true) {
                Term::boolean(condition.and_then(&other.value)).into()
            } else {
                QueryValue::If(condition, right.into(), Rc::new(Term::constant(false).into()))
            }
        }
        _ if condition.is(true) => right,
        _ => QueryValue::If(condition, right.into(), left.into()),
    })
}

fn index_into(list: &Term, index: i64) -> Result<Term> {
    match (&list.ty, list.value.constant()) {
        (_, Some(constant)) if let Ok(index) = usize::try_from(index) => Ok(Term::constant(&constant[index])),
        (Type::List(_) | Type::Unknown, _) if index >= 0 => Ok(list.item(Expr::literal(index))),
        (Type::List(_) | Type::Unknown, _) => {
            let reversed = Term::nullable(list.value.method("reverse", []), list.ty.clone(), list.present());
            Ok(reversed.item(Expr::literal(-1 - index)))
        }
        _ => Ok(Term::missing()),
    }
}
