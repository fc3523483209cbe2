//! Evaluates a syntax tree, borrowing from the document wherever it can.

use std::borrow::Cow;
use std::cell::RefCell;

use pintle_value::{Str, Value};
use smallvec::SmallVec;

use crate::ast::{Call, Comparator, Kind, Node};
use crate::budget::Budget;
use crate::{Dialect, Environment, Error, Scope, functions};

/// The current node. `None` stands for the scope's names, which are not one value until something needs them all.
type Input<'a> = Option<&'a Value>;
type Output<'a> = Result<Cow<'a, Value>, Error>;

const NULL: Cow<'static, Value> = Cow::Borrowed(Value::NULL);

pub(crate) struct Interpreter<'s> {
    dialect: Dialect,
    root: Input<'s>,
    scope: Option<&'s dyn Scope>,
    /// The bindings of the enclosing `let` expressions, innermost last.
    locals: RefCell<Vec<(Str, Value)>>,
    /// The top-level name that was read last, and the one under which something was last found absent.
    last_name: RefCell<Str>,
    absent_under: RefCell<Str>,
    pub(crate) environment: &'s dyn Environment,
    pub(crate) budget: &'s Budget,
}

impl<'s> Interpreter<'s> {
    pub(crate) fn new(
        dialect: Dialect,
        root: Input<'s>,
        scope: Option<&'s dyn Scope>,
        environment: &'s dyn Environment,
        budget: &'s Budget,
    ) -> Self {
        let (locals, last_name, absent_under) = Default::default();
        Self {
            dialect,
            root,
            scope,
            locals,
            last_name,
            absent_under,
            environment,
            budget,
        }
    }

    pub(crate) fn evaluate<'a>(&'a self, node: &'a Node, input: Input<'a>) -> Output<'a> {
        self.budget.step(1)?;
        match &node.kind {
            Kind::Field(key) => self.field(key, input),
            Kind::Child(pair) | Kind::Pipe(pair) if matches!(pair.left().kind, Kind::Current) => {
                self.evaluate(pair.right(), input)
            }
            Kind::Child(pair) => self.then(self.evaluate(pair.left(), input)?, pair.right()),
            Kind::Pipe(pair) => missing_as_null(self.then(self.or_null(pair.left(), input)?, pair.right())),
            Kind::Current | Kind::Identity => self.whole(input),
            Kind::Literal(value) => self.repeated(Cow::Borrowed(value)),
            Kind::Index(index) => {
                Ok(item(input.map(Value::items).unwrap_or_default(), *index).map_or(NULL, Cow::Borrowed))
            }
            Kind::Or(pair) => match self.or_null(pair.left(), input)? {
                left if is_true(&left) => Ok(left),
                _ => self.or_null(pair.right(), input),
            },
            Kind::And(pair) => match self.or_null(pair.left(), input)? {
                left if is_true(&left) => self.evaluate(pair.right(), input),
                left => Ok(left),
            },
            Kind::Root => self.repeated(self.whole(self.root)?),
            Kind::Variable(name) => self.repeated(self.variable(name)?),
            kind => self.compute(kind, input).map(Cow::Owned),
        }
    }

    /// Evaluates the kinds that make a new value.
    fn compute(&self, kind: &Kind, input: Input) -> Result<Value, Error> {
        match kind {
            Kind::Not(operand) => Ok((!is_true(&*self.or_null(operand, input)?)).into()),
            Kind::Compare(comparator, pair) => self.compare(*comparator, &pair.0, input),
            Kind::Arithmetic(operator, pair) => functions::calculate(
                *operator,
                &*self.or_null(pair.left(), input)?,
                &*self.or_null(pair.right(), input)?,
            ),
            Kind::Slice(slice) => match input {
                Some(Value::Array(items)) => self.array(slice.positions(items.len()).filter_map(|at| items.get(at))),
                _ => Ok(Value::Null),
            },
            Kind::Flatten(array) => self.flatten(array, input),
            Kind::Projection(pair) => match &*self.or_null(pair.left(), input)? {
                Value::Array(items) => self.project(items.iter(), None, pair.right()),
                _ => Ok(Value::Null),
            },
            Kind::ValueProjection(pair) => match &*self.or_nothing(pair.left(), input)? {
                Value::Object(entries) => self.project(entries.values(), None, pair.right()),
                _ => Ok(Value::Null),
            },
            Kind::Filter(nodes) => self.filter(nodes, input),
            Kind::List(_) | Kind::Hash(..) if input.is_some_and(Value::is_null) => Ok(Value::Null),
            Kind::List(nodes) => self.members(nodes, input).map(Value::from),
            Kind::Hash(keys, nodes) => Ok(Value::object(keys.iter().cloned().zip(self.members(nodes, input)?))),
            Kind::Call(call) => self.call(call, input),
            Kind::Let(names, nodes) => self.bind(names, nodes, input),
            // A reference has no value: the function that takes it reads its node.
            _ => Ok(Value::Null),
        }
    }

    fn field<'a>(&'a self, key: &Str, input: Input<'a>) -> Output<'a> {
        let found = match input {
            Some(Value::Object(entries)) => entries.get(key).map(Cow::Borrowed),
            Some(_) => Some(NULL),
            None => {
                self.last_name.replace(key.clone());
                self.load(key)?
            }
        };
        if found.as_deref().is_none_or(Value::is_null) {
            self.absent_under.replace(self.last_name.borrow().clone());
        }
        match found {
            Some(value) => Ok(value),
            None if self.dialect == Dialect::Assertion => Ok(NULL),
            None => Err(Error::UnknownKey(key.clone())),
        }
    }

    fn load(&self, name: &str) -> Result<Option<Cow<'s, Value>>, Error> {
        self.scope
            .map_or(Ok(None), |scope| scope.get(name).map_err(Error::Load))
    }

    fn whole<'a>(&self, input: Input<'a>) -> Output<'a> {
        match (input, self.scope) {
            (None, Some(scope)) => scope.root().map(Cow::Owned).map_err(Error::Load),
            _ => Ok(input.map_or(NULL, Cow::Borrowed)),
        }
    }

    fn variable(&self, name: &Str) -> Output<'s> {
        match self.locals.borrow().iter().rfind(|(bound, _)| bound == name) {
            Some((_, value)) => Ok(Cow::Owned(value.clone())),
            None => self.load(name)?.ok_or_else(|| Error::UnknownVariable(name.clone())),
        }
    }

    /// Accounts for a value that does not come from the input, and so may be used once for each item of it.
    fn repeated<'a>(&self, value: Cow<'a, Value>) -> Output<'a> {
        self.budget.walk(&value).map(|()| value)
    }

    fn then<'a>(&'a self, left: Cow<'a, Value>, right: &'a Node) -> Output<'a> {
        match left {
            Cow::Borrowed(left) => self.evaluate(right, Some(left)),
            Cow::Owned(left) => Ok(Cow::Owned(self.evaluate(right, Some(&left))?.into_owned())),
        }
    }

    /// Evaluates `node`, reading a missing key as null.
    pub(crate) fn or_null<'a>(&'a self, node: &'a Node, input: Input<'a>) -> Output<'a> {
        missing_as_null(self.evaluate(node, input))
    }

    /// For the left of `[]`, `[?..]` and `.*`: also reads a call on something optional as null, as in `keys(labels)[]`.
    /// Any other failed call stays an error, or text that does not parse would count as an empty list.
    fn or_nothing<'a>(&'a self, node: &'a Node, input: Input<'a>) -> Output<'a> {
        match self.or_null(node, input) {
            Err(Error::Type { found: "null", .. }) if self.environment.is_optional(&self.absent_under.borrow()) => {
                Ok(NULL)
            }
            other => other,
        }
    }

    fn compare(&self, comparator: Comparator, [left, right]: &[Node; 2], input: Input) -> Result<Value, Error> {
        let (left, right) = (self.or_null(left, input)?, self.or_null(right, input)?);
        let order = || left.as_f64()?.partial_cmp(&right.as_f64()?);
        Ok(match comparator {
            Comparator::Equal => self.equal(&left, &right)?.into(),
            Comparator::NotEqual => (!self.equal(&left, &right)?).into(),
            Comparator::Less => order().map(|order| order.is_lt()).into(),
            Comparator::LessOrEqual => order().map(|order| order.is_le()).into(),
            Comparator::Greater => order().map(|order| order.is_gt()).into(),
            Comparator::GreaterOrEqual => order().map(|order| order.is_ge()).into(),
        })
    }

    pub(crate) fn equal(&self, left: &Value, right: &Value) -> Result<bool, Error> {
        self.budget.walk(right).map(|()| left == right)
    }

    fn array<'a>(&self, items: impl Iterator<Item = &'a Value>) -> Result<Value, Error> {
        let mut array = Vec::with_capacity(items.size_hint().0);
        for item in items {
            self.budget.allocate_items(1)?;
            array.push(item.clone());
        }
        Ok(array.into())
    }

    fn project<'a>(
        &self,
        items: impl Iterator<Item = &'a Value>,
        condition: Option<&Node>,
        each: &Node,
    ) -> Result<Value, Error> {
        let mut results = Vec::new();
        for item in items {
            if let Some(condition) = condition
                && !is_true(&*self.or_null(condition, Some(item))?)
            {
                continue;
            }
            let result = self.or_null(each, Some(item))?;
            if !result.is_null() {
                self.budget.allocate_items(1)?;
                results.push(result.into_owned());
            }
        }
        Ok(results.into())
    }

    fn flatten(&self, array: &Node, input: Input) -> Result<Value, Error> {
        // `spec.[containers, initContainers][]` neither repeats nor nests anything, so it need not be walked.
        if let Kind::Child(pair) = &array.kind
            && !matches!(pair.left().kind, Kind::Current)
            && let Kind::List(members) = &pair.right().kind
            && are_distinct_fields(members)
        {
            let parent = self.or_nothing(pair.left(), input)?;
            let fields = members
                .iter()
                .filter_map(field_name)
                .flat_map(|key| spread(&parent[key.as_str()]));
            return if parent.is_null() {
                Ok(Value::Null)
            } else {
                self.array(fields)
            };
        }
        match &*self.or_nothing(array, input)? {
            Value::Array(items) => self.array(items.iter().flat_map(spread)),
            _ => Ok(Value::Null),
        }
    }

    fn filter(&self, [array, each, condition]: &[Node; 3], input: Input) -> Result<Value, Error> {
        match &*self.or_nothing(array, input)? {
            Value::Array(items) => self.project(items.iter(), Some(condition), each),
            _ => Ok(Value::Null),
        }
    }

    fn members(&self, nodes: &[Node], input: Input) -> Result<Vec<Value>, Error> {
        self.budget.allocate_items(2 * nodes.len())?;
        nodes
            .iter()
            .map(|node| self.repeated(self.or_null(node, input)?).map(Cow::into_owned))
            .collect()
    }

    fn call(&self, call: &Call, input: Input) -> Result<Value, Error> {
        let mut values = SmallVec::<[_; 4]>::new();
        for argument in &call.arguments {
            values.push(self.or_null(argument, input)?);
        }
        functions::invoke(call, &values, self)
    }

    fn bind(&self, names: &[Str], nodes: &[Node], input: Input) -> Result<Value, Error> {
        let Some((body, values)) = nodes.split_last() else {
            return Ok(Value::Null);
        };
        let values = self.members(values, input)?;
        let outer = self.locals.borrow().len();
        self.locals.borrow_mut().extend(names.iter().cloned().zip(values));
        let result = self.evaluate(body, input).map(Cow::into_owned);
        self.locals.borrow_mut().truncate(outer);
        result
    }
}

fn missing_as_null(output: Output) -> Output {
    if let Err(Error::UnknownKey(_)) = output {
        Ok(NULL)
    } else {
        output
    }
}

/// The item at `index`, which counts from the end if negative.
fn item(items: &[Value], index: i64) -> Option<&Value> {
    items.get(usize::try_from(if index < 0 { index + items.len() as i64 } else { index }).ok()?)
}

fn is_true(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(value) => *value,
        Value::Int(_) | Value::Float(_) => true,
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(entries) => !entries.is_empty(),
    }
}

fn spread(item: &Value) -> &[Value] {
    item.as_array().map_or(std::slice::from_ref(item), |items| items)
}

fn field_name(node: &Node) -> Option<&Str> {
    if let Kind::Field(key) = &node.kind {
        Some(key)
    } else {
        None
    }
}

/// Gives up on a long list, so that the answer is always cheap.
fn are_distinct_fields(nodes: &[Node]) -> bool {
    let names = nodes.iter().map(field_name);
    let is_new =
        |(index, name): (usize, Option<&Str>)| name.is_some() && names.clone().take(index).all(|it| it != name);
    nodes.len() <= 8 && names.clone().enumerate().all(is_new)
}
