//! Projections, filters and flattening.

use pintle_jmespath::ast::{Kind, Node, Slice};
use pintle_schema::Type;

use super::Compiler;
use crate::cel::{Expr, Op};
use crate::findings::{Result, unsupported};
use crate::query_value::QueryValue;
use crate::term::Term;

/// Something made from a list, which is null if that is.
fn derived(list: &Term, value: Expr, item: Type) -> Term {
    Term::nullable(value, Type::list(item), list.present())
}

/// The results of `each` that are not null, for the items that meet the condition.
pub(super) fn project(compiler: &Compiler<'_>, list: &Term, condition: Option<&Node>, each: &Node) -> Result<Term> {
    if !list.ty.is_list() && list.ty != Type::Unknown {
        return Ok(Term::missing());
    }
    // The API server leaves nulls out of lists, but `[a, b]` does not.
    let has_null = |node: &Expr| matches!(node.parts().0, Op::List) && node.any(&|it| *it == Expr::null());
    let is_set = |item: &Expr| {
        Expr::or([
            Expr::literal(!list.value.any(&has_null)),
            item.as_dyn().binary("!=", &Expr::null()),
        ])
    };
    project_as(compiler, list, condition, each, |item| {
        Term::nullable(item.clone(), list.ty.item(), is_set(&item)).into()
    })
}

fn project_as(
    compiler: &Compiler<'_>,
    list: &Term,
    condition: Option<&Node>,
    each: &Node,
    view: impl Fn(Expr) -> QueryValue,
) -> Result<Term> {
    let var = list.value.item_var();
    let item = view(var.expr());
    let passes = condition.map_or(Ok(Expr::literal(true)), |condition| {
        compiler.truth(condition, Some(&item))
    })?;
    let result = compiler.term(each, Some(&item))?;
    let value = list
        .value
        .project(&var, passes.and_then(&result.present()), result.assume_present().value);
    Ok(derived(list, value, result.ty))
}

pub(super) fn project_values(compiler: &Compiler<'_>, map: &QueryValue, each: &Node) -> Result<Term> {
    if let QueryValue::Images(containers) = map {
        // An empty group is left out of `images`.
        let containers = Term::nullable(containers.value.clone(), containers.ty.clone(), containers.is_true()?);
        return project_as(compiler, &containers, None, each, |container| {
            crate::scope::image_parts(&container.get("image"))
        });
    }
    let map = map.term()?.as_projected();
    if !map.ty.is_object() && map.ty != Type::Unknown {
        return Ok(Term::missing());
    }
    project(compiler, &derived(&map, values(&map), map.ty.item()), None, each)
}

pub(super) fn flatten(compiler: &Compiler<'_>, node: &Node, current: Option<&QueryValue>) -> Result<Term> {
    match &node.kind {
        Kind::List(members) => return join_members(compiler, members, current),
        Kind::Child(pair) if let Kind::List(members) = &pair.right().kind => {
            let parent = compiler.node(pair.left(), current)?.term()?.as_projected();
            return join_members(compiler, members, Some(&parent.into()));
        }
        _ => {}
    }
    let list = compiler.node(node, current)?.term()?.as_projected();
    Ok(match (&list.ty, list.ty.item()) {
        (Type::List(_), item @ Type::List(_)) => derived(&list, list.value.flatten(), item.item()),
        (Type::List(_), Type::Unknown)
            if matches!(
                node.kind,
                Kind::Projection(_) | Kind::Filter(_) | Kind::ValueProjection(_)
            ) =>
        {
            let var = list.value.item_var();
            let each = list
                .value
                .project(&var, Expr::literal(true), spread(&Term::new(var.expr(), Type::Unknown)));
            derived(&list, each.flatten(), Type::Unknown)
        }
        (Type::List(_) | Type::Unknown, item) => derived(&list, list.value.clone(), item),
        _ => Term::missing(),
    })
}

/// `[a, b][]`, less the nulls that the projection after it would drop.
fn join_members(compiler: &Compiler<'_>, nodes: &[Node], current: Option<&QueryValue>) -> Result<Term> {
    let members = nodes
        .iter()
        .map(|node| compiler.term(node, current))
        .collect::<Result<Vec<_>>>()?;
    let items = |member: &Term| match member.ty {
        Type::List(_) => member.items(),
        _ => member
            .present()
            .choose(&spread(&member.assume_present()), &Expr::list([])),
    };
    let item_type = |member: &Term| {
        if member.ty.is_list() {
            member.ty.item()
        } else {
            member.ty.clone()
        }
    };
    let ty = members
        .iter()
        .map(item_type)
        .reduce(Type::union)
        .unwrap_or(Type::Unknown);
    let mut joined = Expr::concat(members.iter().map(items));
    let name = |node: &Node| {
        if let Kind::Field(name) = &node.kind {
            name.to_ascii_lowercase()
        } else {
            String::new()
        }
    };
    let guard = if let Some(QueryValue::Term(current)) = current {
        current.present()
    } else {
        Expr::literal(true)
    };
    if nodes.len() > 1 && !guard.is(false) && nodes.iter().all(|node| name(node).ends_with("containers")) {
        joined = joined.named("containers");
    }
    Ok(Term::nullable(joined, Type::list(ty), guard))
}

/// A list as it is, and any other value as the only item of one.
pub(super) fn spread(term: &Term) -> Expr {
    let alone = Expr::list([term.value.clone()]);
    match term.ty {
        Type::List(_) => term.value.clone(),
        Type::Unknown => term.value.has_type("list").choose(&term.value, &alone.as_dyn()),
        _ => alone,
    }
}

pub(super) fn values(map: &Term) -> Expr {
    let keys = map.value.keys();
    let key = keys.item_var();
    keys.project(&key, Expr::literal(true), map.member(key.expr()).assume_present().value)
}

pub(super) fn slice(list: &Term, Slice { start, stop, step }: Slice) -> Result<Term> {
    if step.is_some_and(|step| step != 1) || start.into_iter().chain(stop).any(|bound| bound < 0) {
        return unsupported("a slice with a step or a negative bound is not converted");
    }
    let size = list.value.len();
    let bound = |at: i64| size.binary("<", &Expr::literal(at)).choose(&size, &Expr::literal(at));
    let start = start.unwrap_or_default();
    let bounds = [
        if start == 0 { Expr::literal(0) } else { bound(start) },
        stop.map_or(size.clone(), |stop| bound(stop.max(start))),
    ];
    Ok(derived(list, list.value.method("slice", bounds), list.ty.item()))
}
