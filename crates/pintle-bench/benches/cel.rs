//! The policy library's Pod Security ValidatingPolicies on a parsed Pod with three containers, which passes them all.

#![expect(clippy::unwrap_used, reason = "benchmarks")]

use std::hint::black_box;
use std::path::Path;
use std::sync::Arc;

use criterion::Criterion;
use pintle_cel::{Activation, Arena, Env, Libraries, Offline, Program, Slot, Type, syntax};
use pintle_engine::world::Empty;
use pintle_engine::{Request, Status};
use pintle_policy::matcher::{ApiType, Operation};
use pintle_policy::{Phase, Policy, PolicySet};
use pintle_value::{Value, yaml};

fn main() {
    let library = Path::new(&std::env::var("PINTLE_SUITES").unwrap()).join("policies/pod-security-vpol");
    assert!(
        library.exists(),
        "{} is absent: run `cargo xtask suites`",
        library.display()
    );
    let files = walkdir::WalkDir::new(library)
        .sort_by_file_name()
        .into_iter()
        .map(|entry| entry.unwrap().into_path());
    let policies: Vec<_> = files
        .filter(|path| path.is_file() && path.file_stem() == path.parent().and_then(Path::file_name))
        .map(|path| yaml::parse(&std::fs::read_to_string(path).unwrap()).unwrap())
        .collect();
    assert_eq!(policies.len(), 16);
    let pod = yaml::parse(include_str!("pod.yaml")).unwrap();
    let mut criterion = Criterion::default().configure_from_args();
    expressions_alone(&mut criterion, &policies, &pod);
    beside_the_cel_crate(&mut criterion, &policies, &pod);
    through_the_engine(&mut criterion, &policies, &pod);
}

/// Selecting, matching and evaluating the policies, and building their outcomes.
fn through_the_engine(criterion: &mut Criterion, policies: &[Value], pod: &Value) {
    let set = PolicySet::new(
        policies
            .iter()
            .map(|policy| Arc::new(Policy::compile(policy).unwrap()))
            .collect(),
        Vec::new(),
    );
    let request = Request::new(Operation::Create, ApiType::new("v1", "Pod", "pods", true), pod.clone());
    let world = Empty::default();
    let run = || pintle_engine::evaluate(request.candidates(&set, Phase::Validate), black_box(&request), &world);
    assert_eq!(
        run()
            .outcomes
            .iter()
            .filter(|outcome| outcome.status() == Status::Pass)
            .count(),
        16
    );
    criterion.bench_function("16 policies/engine", |bencher| bencher.iter(run));
}

fn environment() -> (Env, Slot) {
    let mut env = Env::new(Libraries::KYVERNO);
    let object = env.declare("object", Type::Dyn);
    (env, object)
}

fn holds(programs: &[Program], object: Slot, pod: &Value) -> bool {
    let arena = Arena::new();
    let mut activation = Activation::new(&arena, &Offline);
    activation.bind(object, black_box(pod));
    programs.iter().all(|program| activation.eval_bool(program) == Ok(true))
}

fn expressions_alone(criterion: &mut Criterion, policies: &[Value], pod: &Value) {
    let (base, object) = environment();
    let compile = |policy: &Value| {
        let mut env = base.clone();
        for variable in policy["spec"]["variables"].items() {
            env.define(
                "variables",
                variable["name"].text(),
                &env.compile(variable["expression"].text()).unwrap(),
            );
        }
        let validations = policy["spec"]["validations"].items().iter();
        validations
            .map(|validation| env.compile(validation["expression"].text()).unwrap())
            .collect::<Vec<_>>()
    };
    let compiled: Vec<_> = policies.iter().map(compile).collect();
    let run = || compiled.iter().all(|programs| holds(programs, object, pod));
    assert!(run());
    criterion.bench_function("16 policies/expressions", |bencher| bencher.iter(run));
    criterion.bench_function("16 policies/compiling", |bencher| {
        bencher.iter(|| policies.iter().map(compile).collect::<Vec<_>>())
    });
}

/// The other crate has no lazy variables, so both get each validation with its variables written out.
fn written_out(source: &str, variables: &Value) -> String {
    syntax::rewrite(source, &syntax::parse(source).unwrap(), &mut |expr| {
        let ["variables", name] = expr.path()?[..] else {
            return None;
        };
        let variable = variables.items().iter().find(|variable| variable["name"] == name)?;
        Some(format!("({})", written_out(variable["expression"].text(), variables)))
    })
}

/// The other crate gets the Pod already converted to its own values.
fn beside_the_cel_crate(criterion: &mut Criterion, policies: &[Value], pod: &Value) {
    let (env, object) = environment();
    let their_env = Arc::new(cel::Env::stdlib().with_optional_support(true));
    let mut context = cel::Context::with_env(Arc::clone(&their_env));
    context.add_variable("object", pod).unwrap();
    let they_hold = |program: &cel::Program| program.execute(black_box(&context)) == Ok(cel::Value::Bool(true));

    let sources = policies.iter().map(|policy| &policy["spec"]).flat_map(|spec| {
        spec["validations"]
            .items()
            .iter()
            .map(|validation| written_out(validation["expression"].text(), &spec["variables"]))
    });
    let (ours, theirs): (Vec<_>, Vec<_>) = sources
        .filter_map(|source| {
            Some((
                [env.compile(&source).unwrap()],
                their_env.compile(&source).ok().filter(they_hold)?,
            ))
        })
        .unzip();
    let run = || ours.iter().all(|program| holds(program, object, pod));
    assert!(run() && !ours.is_empty());
    let mut group = criterion.benchmark_group(format!("{} validations that both can run", ours.len()));
    group.bench_function("pintle", |bencher| bencher.iter(run));
    group.bench_function("cel crate", |bencher| bencher.iter(|| theirs.iter().all(they_hold)));
}
