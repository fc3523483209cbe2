//! Reads every CEL expression in the spec of a policy or of an exception, or in a classic rule.

use pintle_cel::syntax::{self, Expr, Kind, Literal, Operator};
use pintle_value::{Str, Value};

use super::{Hints, Origins};
use crate::case::DEFAULT_TEXT;

/// The macros whose first argument, or first two, are variables.
const MACROS: &str = "all exists exists_one existsOne filter map sortBy transformList transformMap transformMapEntry \
    optMap optFlatMap";

pub(super) fn spec(hints: &mut Hints, source: &Value) {
    // In the mutation of a stored object, `object` is that one.
    let targets = source["targetMatchConstraints"]["resourceRules"]
        .items()
        .iter()
        .flat_map(|it| it["resources"].items());
    let objects = targets
        .map(|plural| Origins::at(&["stored", plural.text()]))
        .chain([Origins::at(&["object"])]);
    let names = [
        ("object", Origins::join(objects)),
        ("oldObject", Origins::at(&["oldObject"])),
        ("request", Origins::at(&["request"])),
        ("namespaceObject", Origins::at(&["request", "namespaceObject"])),
    ];
    Reader {
        hints,
        names: names.map(|(name, origins)| (name.into(), origins)).into(),
    }
    .value(source);
}

struct Reader<'a> {
    hints: &'a mut Hints,
    names: Vec<(Str, Origins)>,
}

impl Reader<'_> {
    fn value(&mut self, value: &Value) {
        for variable in value["variables"].items() {
            let origins = self.text(variable["expression"].text());
            self.names
                .push((format!("variables.{}", variable["name"].text()).into(), origins));
        }
        self.text(value["expression"].text());
        let members = value
            .entries()
            .filter(|(key, _)| *key != "variables")
            .map(|(_, member)| member);
        value
            .items()
            .iter()
            .chain(members)
            .for_each(|member| self.value(member));
    }

    fn text(&mut self, source: &str) -> Origins {
        syntax::parse(source).map(|tree| self.node(&tree)).unwrap_or_default()
    }

    fn name(&self, name: &str) -> Origins {
        self.names
            .iter()
            .rfind(|(own, _)| own == name)
            .map(|(_, origins)| origins.clone())
            .unwrap_or_default()
    }

    fn node(&mut self, node: &Expr) -> Origins {
        match &node.kind {
            Kind::Literal(Literal::String(text)) => Origins::constant(&text.into()),
            Kind::Literal(Literal::Int(number)) => Origins::constant(&(*number).into()),
            Kind::Literal(Literal::Double(number)) => Origins::constant(&(*number).into()),
            Kind::Literal(Literal::Bool(truth)) => Origins::constant(&(*truth).into()),
            Kind::Ident(name) => self.name(name),
            Kind::Select { operand, field, .. } if matches!(&operand.kind, Kind::Ident(it) if it == "variables") => {
                self.name(&format!("variables.{field}"))
            }
            Kind::Select { operand, field, .. } => {
                let operand = self.node(operand);
                self.hints.member(&operand, field)
            }
            Kind::Index { operand, index, .. } => {
                let operand = self.node(operand);
                let _ = self.node(index);
                match &index.kind {
                    Kind::Literal(Literal::String(key)) => self.hints.member(&operand, key),
                    Kind::Literal(_) => self.hints.items(operand),
                    _ => self.hints.member(&operand, DEFAULT_TEXT),
                }
            }
            Kind::Call { target, name, args } => self.call(target.as_deref(), name, args),
            Kind::Conditional(condition, then, otherwise) => {
                self.node(condition);
                Origins::join([self.node(then), self.node(otherwise)])
            }
            Kind::Binary(Operator::In, item, whole) => {
                // The right side is a list or a map, and the schema will say which.
                let item = self.node(item);
                let whole = self.node(whole);

                let keys_of = whole.fields.iter().filter(|field| is_map(field)).cloned().collect();
                self.hints.link([
                    item,
                    whole,
                    Origins {
                        keys_of,
                        ..Origins::default()
                    },
                ]);
                Origins::default()
            }
            kind => {
                let operands: Vec<_> = node.children().into_iter().map(|child| self.node(child)).collect();
                match kind {
                    Kind::Binary(Operator::And | Operator::Or, ..) | Kind::Struct { .. } => Origins::default(),
                    Kind::List(_) | Kind::Map(_) => Origins::join(operands).collected(true),
                    Kind::Binary(Operator::Add, ..) | Kind::Unary(..) => Origins::join(operands),
                    _ => {
                        self.hints.link(operands);
                        Origins::default()
                    }
                }
            }
        }
    }

    fn call(&mut self, target: Option<&Expr>, name: &str, args: &[Expr]) -> Origins {
        let library = target.and_then(Expr::path).unwrap_or_default();
        let receiver = target.map(|target| self.node(target)).unwrap_or_default();
        if target.is_some() && MACROS.split_whitespace().any(|own| own == name) {
            return self.iterate(receiver, name, args);
        }
        let arguments: Vec<_> = args.iter().map(|arg| self.node(arg)).collect();
        match (library.as_slice(), name) {
            (["resource"], "Get" | "get" | "List" | "list") => {
                let plural = arguments.get(1).and_then(|plural| plural.constants.first());
                Origins::at(&["stored", plural.map_or("", Value::text)])
            }
            (["resource" | "http"], _) => Origins::at(&["response"]),
            (["globalContext"], _) => Origins::at(&["global"]),
            (["image"], "GetMetadata" | "getMetadata") => Origins::at(&["image"]),
            (_, "orValue" | "dyn") => Origins::join(arguments.into_iter().chain([receiver])),
            (_, "size") => Origins::default(),
            (_, "int" | "sum") => {
                self.hints
                    .link(arguments.into_iter().chain([receiver, Origins::constant(&1.into())]));
                Origins::default()
            }
            (_, "matches") => {
                let regexes = arguments.iter().flat_map(|argument| &argument.constants);
                let constants = regexes
                    .flat_map(|regex| crate::values::matching(regex.text()))
                    .collect();
                self.hints.link([
                    receiver,
                    Origins {
                        constants,
                        ..Origins::default()
                    },
                ]);
                Origins::default()
            }
            _ => self.hints.link(arguments.into_iter().chain([receiver])),
        }
    }

    fn iterate(&mut self, whole: Origins, name: &str, args: &[Expr]) -> Origins {
        let is_key = args
            .first()
            .and_then(Expr::path)
            .is_some_and(|name| name == ["key"] || name == ["k"]);
        let item = match name {
            "optMap" | "optFlatMap" => whole,
            _ if is_key || whole.fields.iter().any(is_map) => whole.keys(),
            _ => self.hints.items(whole),
        };
        let outer = self.names.len();
        let variables = args.iter().take(args.len().saturating_sub(1).min(2));
        let variables: Vec<_> = variables
            .map_while(|arg| {
                if let Kind::Ident(name) = &arg.kind {
                    Some(name)
                } else {
                    None
                }
            })
            .collect();
        self.names
            .extend(variables.last().map(|name| (Str::clone(name), item.clone())));
        let results: Vec<_> = args.iter().skip(variables.len()).map(|arg| self.node(arg)).collect();
        self.names.truncate(outer);
        match name {
            "filter" | "sortBy" => item.collected(true),
            _ => results.into_iter().next_back().unwrap_or_default().collected(true),
        }
    }
}

/// CEL treats lists and maps alike, so the field's name must tell.
fn is_map(field: &super::Field) -> bool {
    const ENDINGS: [&str; 6] = ["abels", "annotations", "data", "elector", "limits", "requests"];
    field
        .last()
        .is_some_and(|key| ENDINGS.iter().any(|ending| key.ends_with(ending)))
}
