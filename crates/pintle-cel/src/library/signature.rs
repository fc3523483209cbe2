//! Signatures as they are written beside functions, such as `<list(T)>.indexOf(T) -> int`.
//!
//! A receiver stands in angle brackets, a capital letter is any one type, `a|b` is either type or either name, a
//! parameter in square brackets may be left out, and `regex` is a string that is compiled early if it is constant.

use crate::Type;

pub(crate) struct Signature {
    pub name: &'static str,
    pub member: bool,
    /// The receiver comes first. Each parameter lists the types that it takes.
    parameters: Vec<Vec<Type>>,
    required: usize,
    /// The position of the `regex` parameter.
    pub pattern: Option<usize>,
    result: Type,
}

impl Signature {
    /// One signature for each of the names.
    pub(super) fn parse(text: &'static str) -> impl Iterator<Item = Self> {
        let mut reader = Reader(text);
        let mut parameters = Vec::new();
        let member = reader.eat("<");
        if member {
            parameters.push(reader.choices());
            reader.eat(">.");
        }
        let (names, rest) = reader.0.split_once('(').unwrap_or_default();
        let mut reader = Reader(rest);
        let mut required = parameters.len();
        let mut pattern = None;
        while !reader.eat(") -> ") && !reader.0.is_empty() {
            required += usize::from(!reader.eat("["));
            pattern = pattern.or(reader.0.starts_with("regex").then_some(parameters.len()));
            parameters.push(reader.choices());
            reader.eat("]");
            reader.eat(", ");
        }
        let result = reader.ty();
        let named = move |name| Self {
            name,
            member,
            parameters: parameters.clone(),
            required,
            pattern,
            result: result.clone(),
        };
        names.split('|').map(named)
    }

    /// The type of the result, if the arguments fit.
    pub(crate) fn result_for(&self, arguments: &[Type]) -> Option<Type> {
        let mut bindings = Bindings(Vec::new());
        let fits = (self.required..=self.parameters.len()).contains(&arguments.len())
            && (self.parameters.iter().zip(arguments))
                .all(|(choices, argument)| choices.iter().any(|choice| bindings.accept(choice, argument)));
        fits.then(|| bindings.substitute(&self.result))
    }
}

struct Reader(&'static str);

impl Reader {
    fn eat(&mut self, prefix: &str) -> bool {
        self.0.strip_prefix(prefix).map(|rest| self.0 = rest).is_some()
    }

    fn choices(&mut self) -> Vec<Type> {
        let mut choices = vec![self.ty()];
        while self.eat("|") {
            choices.push(self.ty());
        }
        choices
    }

    fn ty(&mut self) -> Type {
        let (name, rest) = self
            .0
            .split_at(self.0.find(['(', ')', '>', ']', ',', '|']).unwrap_or(self.0.len()));
        self.0 = rest;
        if self.eat("(") {
            let first = self.ty();
            let ty = match name {
                _ if self.eat(", ") => Type::map(first, self.ty()),
                "list" => Type::list(first),
                _ => Type::optional(first),
            };
            self.eat(")");
            return ty;
        }
        match name {
            "dyn" => Type::Dyn,
            "bool" => Type::Bool,
            "int" => Type::Int,
            "uint" => Type::Uint,
            "double" => Type::Double,
            "string" | "regex" => Type::String,
            "bytes" => Type::Bytes,
            "timestamp" => Type::Timestamp,
            "duration" => Type::Duration,
            "type" => Type::Type,
            _ => name.parse().map_or(Type::Opaque(name), Type::Parameter),
        }
    }
}

/// What each capital letter stands for in one call.
struct Bindings(Vec<(char, Type)>);

impl Bindings {
    fn accept(&mut self, parameter: &Type, argument: &Type) -> bool {
        match (parameter, argument) {
            (Type::Parameter(name), _) => {
                let joined = self.substitute(parameter).join(argument);
                joined.map(|ty| self.0.push((*name, ty))).is_some()
            }
            (_, Type::Dyn | Type::Unknown) => parameter.arguments().all(|inner| self.accept(inner, argument)),
            (Type::List(_), Type::List(_)) | (Type::Map(_), Type::Map(_)) | (Type::Optional(_), Type::Optional(_)) => {
                parameter
                    .arguments()
                    .zip(argument.arguments())
                    .all(|(inner, given)| self.accept(inner, given))
            }
            _ => *parameter == Type::Dyn || parameter == argument,
        }
    }

    fn substitute(&self, ty: &Type) -> Type {
        ty.map_leaves(&|leaf| match leaf {
            Type::Parameter(name) => self
                .0
                .iter()
                .rfind(|(known, _)| known == name)
                .map_or(Type::Unknown, |(_, ty)| ty.clone()),
            known => known.clone(),
        })
    }
}
