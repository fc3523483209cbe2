//! What a JMESPath expression stands for while it is being compiled.

use std::rc::Rc;

use pintle_schema::Type;
use pintle_value::Str;

use crate::cel::Expr;
use crate::findings::{Result, unsupported};
use crate::invocation::{Invocation, Invocations};
use crate::term::{Term, defaults};

#[derive(Clone, Debug)]
pub(crate) enum QueryValue {
    Term(Term),
    /// `first || second`. The two often differ in type, so each is tested by itself.
    Or(Term, Rc<QueryValue>),
    /// The second if the condition holds, and else the third.
    If(Expr, Rc<QueryValue>, Rc<QueryValue>),
    /// `request.operation`, with what it is for an existing object.
    Operation(Invocations, Str),
    /// Something that has no CEL value as a whole, such as `request`, with its members.
    Record(&'static str, Rc<[(&'static str, QueryValue)]>),
    /// The images of a list of containers, by the containers' names.
    Images(Term),
}

impl From<Term> for QueryValue {
    fn from(term: Term) -> Self {
        Self::Term(term)
    }
}

impl QueryValue {
    pub(crate) fn map(&self, change: impl Fn(&Term) -> Term) -> Self {
        if let Self::Term(term) = self {
            change(term).into()
        } else {
            self.clone()
        }
    }

    pub(crate) fn missing_as_null(&self) -> Self {
        self.map(Term::missing_as_null)
    }

    /// One term for all its alternatives.
    pub(crate) fn term(&self) -> Result<Term> {
        match self {
            Self::Term(term) => Ok(term.clone()),
            Self::Or(first, second) => {
                let second = second.term()?;
                let empty = second
                    .value
                    .constant()
                    .filter(|constant| defaults(&first.ty).contains(constant));
                if empty.is_some() && second.is_true()?.is(false) {
                    // A field of a custom resource is taken to have the type of its default.
                    let ty = match (&first.ty, second.ty) {
                        (Type::Unknown, list @ Type::List(_)) => list,
                        _ => first.type_or_empty(),
                    };
                    return Ok(Term::new(first.or_value(&second.value), ty));
                }
                if first.ty.is_number() && second.ty == first.ty && second.present().is(true) {
                    return Ok(Term::new(first.or_value(&second.value), second.ty));
                }
                Ok(either(&first.is_true()?, &first.assume_present(), &second))
            }
            Self::If(condition, then, otherwise) => Ok(either(condition, &then.term()?, &otherwise.term()?)),
            Self::Operation(invocations, existing) => {
                let sent = Expr::ident("request").get("operation");
                let is_existing = invocations.test(|invocation| invocation == Invocation::Existing);
                Ok(Term::new(
                    is_existing.choose(&Expr::literal(existing), &sent),
                    Type::Name,
                ))
            }
            Self::Record(name, _) => unsupported(format_args!("CEL has no value for {name} as a whole")),
            Self::Images(_) => unsupported("CEL has no value for a group of images as a whole"),
        }
    }

    /// Applies `test` to each alternative, and picks the result of the one that holds at run time.
    pub(crate) fn decide(&self, test: &dyn Fn(&Term) -> Result<Expr>) -> Result<Expr> {
        match self {
            Self::Or(first, second) => {
                let otherwise = second.decide(test)?;
                // If the test says the same of an empty value, only an absent one needs the alternative.
                let empty = if first.ty.is_number() {
                    None
                } else {
                    defaults(&first.ty).into_iter().next()
                };
                let of_empty = empty.and_then(|empty| test(&Term::new(Expr::literal(empty), first.ty.clone())).ok());
                let defaults_to_empty =
                    first.ty.is_text() && matches!(&**second, Self::Term(term) if term.value.as_str() == Some(""));
                if otherwise.constant().is_none() && (defaults_to_empty || of_empty.as_ref() == Some(&otherwise)) {
                    return test(&self.term()?);
                }
                let is_alike = of_empty.is_some_and(|it| it.constant().is_some() && it == otherwise);
                if is_alike || first.assume_present().is_true()?.is(true) {
                    return first.test(&otherwise, test);
                }
                Ok(first.is_true()?.choose(&test(&first.assume_present())?, &otherwise))
            }
            Self::If(condition, then, otherwise) => Ok(condition.choose(&then.decide(test)?, &otherwise.decide(test)?)),
            Self::Operation(invocations, existing) => {
                let answer = |invocation: Invocation| {
                    let name = if invocation == Invocation::Existing {
                        existing
                    } else {
                        invocation.operation().as_str()
                    };
                    test(&Term::constant(name)).ok().and_then(|answer| answer.as_bool())
                };
                if invocations.iter().all(|invocation| answer(invocation).is_some()) {
                    return Ok(invocations.test(|invocation| answer(invocation) == Some(true)));
                }
                test(&self.term()?)
            }
            _ => test(&self.term()?),
        }
    }

    pub(crate) fn is_true(&self) -> Result<Expr> {
        match self {
            Self::Record(..) => Ok(Expr::literal(true)),
            _ => self.decide(&Term::is_true),
        }
    }
}

fn either(condition: &Expr, then: &Term, otherwise: &Term) -> Term {
    let [is_never_first, is_never_second] = [then, otherwise].map(|term| term.present().is(false));
    let ty = match (
        is_never_first || condition.is(false),
        is_never_second || condition.is(true),
    ) {
        (true, _) => otherwise.ty.clone(),
        (_, true) => then.ty.clone(),
        _ if otherwise.value.is_empty_list() && then.ty.is_list() => then.ty.clone(),
        _ => then.ty.clone().union(otherwise.ty.clone()),
    };
    let are_alike = then.ty == otherwise.ty || (then.ty.is_text() && otherwise.ty.is_text());
    let [first, second] = [then, otherwise].map(|it| if are_alike { it.value.clone() } else { it.value.as_dyn() });
    let value = match (is_never_first, is_never_second) {
        (false, true) => then.value.clone(),
        (true, false) => otherwise.value.clone(),
        _ => condition.choose(&first, &second),
    };
    Term::nullable(value, ty, condition.choose(&then.present(), &otherwise.present()))
}
