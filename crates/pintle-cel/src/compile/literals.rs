//! Literals: scalars, lists, maps, and the objects that patches are made of.

use pintle_value::{Str, Value};

use super::access::unescape;
use super::names::{self, undefined_field};
use super::{Checked, Compiler, Typed, error, mismatch};
use crate::program::{Element, Node};
use crate::syntax::{Expr, Field, Item, Literal};
use crate::val::{Constant, Val};
use crate::{Libraries, Type};

pub(super) fn scalar(literal: &Literal) -> Typed {
    let (constant, ty) = match literal {
        Literal::Null => (Constant::Plain(Val::Null), Type::Null),
        Literal::Bool(value) => (Constant::Plain(Val::Bool(*value)), Type::Bool),
        Literal::Int(number) => (Constant::Plain(Val::Int(*number)), Type::Int),
        Literal::Uint(number) => (Constant::Plain(Val::Uint(*number)), Type::Uint),
        Literal::Double(number) => (Constant::Plain(Val::Double(*number)), Type::Double),
        Literal::String(text) => (Constant::Document(Value::String(text.clone())), Type::String),
        Literal::Bytes(bytes) => (Constant::Bytes(bytes.as_slice().into()), Type::Bytes),
    };
    Typed::constant(constant, ty)
}

/// The one type of a literal's members so far.
struct CommonType {
    ty: Type,
    mixed: bool,
}

impl CommonType {
    fn new(mixed: bool) -> Self {
        Self {
            ty: Type::Unknown,
            mixed,
        }
    }

    fn add(&mut self, expr: &Expr, ty: &Type) -> Checked<()> {
        self.ty = self
            .ty
            .join(ty)
            .or(self.mixed.then_some(Type::Dyn))
            .ok_or_else(|| mismatch(expr, &self.ty, ty))?;
        Ok(())
    }
}

fn compile_element(compiler: &mut Compiler<'_>, expr: &Expr, optional: bool) -> Checked<(Element, Type)> {
    let Typed { node, ty } = compiler.expr(expr)?;
    let ty = match ty {
        Type::Optional(inner) if optional => Type::clone(&inner),
        ty if optional && !ty.is_dynamic() => return Err(mismatch(expr, &Type::optional(ty.clone()), &ty)),
        ty => ty,
    };
    Ok((Element { value: node, optional }, ty))
}

pub(super) fn list(compiler: &mut Compiler<'_>, items: &[Item], mixed: bool) -> Checked {
    let mut common = CommonType::new(mixed);
    let mut elements = Vec::with_capacity(items.len());
    for item in items {
        let (element, ty) = compile_element(compiler, &item.value, item.optional)?;
        common.add(&item.value, &ty)?;
        elements.push(element);
    }
    Ok(Typed {
        node: Node::List(elements),
        ty: Type::list(common.ty),
    })
}

pub(super) fn map(compiler: &mut Compiler<'_>, pairs: &[(Expr, Item)]) -> Checked {
    let mixed = compiler.has(Libraries::MIXED_LITERALS);
    let (mut keys, mut values) = (CommonType::new(mixed), CommonType::new(mixed));
    let mut entries = Vec::with_capacity(pairs.len());
    for (key, item) in pairs {
        let Typed { node, ty } = compiler.expr(key)?;
        keys.add(key, &ty)?;
        let (element, ty) = compile_element(compiler, &item.value, item.optional)?;
        values.add(&item.value, &ty)?;
        entries.push((node, element));
    }
    let node = Node::Map {
        entries,
        strict: compiler.has(Libraries::SPECIFICATION),
    };
    Ok(Typed {
        node,
        ty: Type::map(keys.ty, values.ty),
    })
}

/// At run time such an object is a map.
pub(super) fn message(compiler: &mut Compiler<'_>, expr: &Expr, name: &Str, fields: &[Field]) -> Checked {
    let has_patches = compiler.has(Libraries::PATCH);
    let ty = match name.split('.').next() {
        Some("Object") if has_patches => Type::Object(name.clone(), None),
        _ if has_patches && name == "JSONPatch" => Type::json_patch(),
        _ => {
            return Err(names::undeclared(compiler, expr, name)
                .suggesting(name, ["Object", "JSONPatch"].into_iter())
                .into());
        }
    };
    let mut entries = Vec::with_capacity(fields.len());
    for field in fields {
        let (element, given) = compile_element(compiler, &field.value, field.optional)?;
        if let Type::Object(_, Some(declared)) = &ty {
            check_field(declared, field, &given)?;
        }
        let key = unescape(&field.name).map_or_else(|| field.name.clone(), Str::from);
        entries.push((Node::Constant(Constant::Document(Value::String(key))), element));
    }
    Ok(Typed {
        node: Node::Map { entries, strict: false },
        ty,
    })
}

fn check_field(declared: &[(Str, Type)], Field { name, value, .. }: &Field, given: &Type) -> Checked<()> {
    match declared.iter().find(|(known, _)| known == name) {
        None => Err(undefined_field(
            value,
            name,
            declared.iter().map(|(known, _)| known.as_str()),
        )),
        Some((_, expected)) if expected.join(given).is_none() => Err(error(
            value,
            format!("expected type of field '{name}' is '{expected}' but provided type is '{given}'"),
        )),
        Some(_) => Ok(()),
    }
}
