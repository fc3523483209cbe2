//! The names and libraries that expressions may use.

use pintle_value::{Path, Str};

use crate::{CompileError, Program, Span, Type, compile};

bitflags::bitflags! {
    /// The libraries and dialect of an [`Env`].
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Libraries: u16 {
        /// The standard functions, their extensions and Kubernetes' libraries. Always on.
        const KUBERNETES = 1;
        /// `authorizer`, and `authorizer.requestResource` if `request` is declared.
        const AUTHORIZER = 1 << 1;
        /// `Object{}`, `JSONPatch{}` and `jsonpatch.escapeKey`.
        const PATCH = 1 << 2;
        /// The libraries that all of Kyverno's policy kinds have.
        const KYVERNO = 1 << 3;
        const X509 = 1 << 4;
        const USER = 1 << 5;
        const GENERATOR = 1 << 6;
        const IMAGE_VERIFY = 1 << 7;
        /// Responses to Envoy's authorization requests.
        const ENVOY = 1 << 8;
        /// Responses to HTTP authorization requests.
        const HTTP_AUTHORIZATION = 1 << 9;
        /// `resource` and `generator` take no namespace argument.
        const NAMESPACED = 1 << 10;
        /// List and map literals may mix types.
        const MIXED_LITERALS = 1 << 11;
        /// Every type is `dyn`, and an unknown name is an error only when it is evaluated.
        const UNCHECKED = 1 << 12;
        /// Follows the language's specification where Kubernetes departs from it.
        const SPECIFICATION = 1 << 13;
        /// `jwt.Decode`.
        const TOKENS = 1 << 14;
    }
}

/// A declared variable. Slots are numbered in order of declaration.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Slot(pub(crate) usize);

#[derive(Clone, Debug)]
pub(crate) enum Declaration {
    Input(Slot, Type),
    /// Programs that are evaluated on first use, such as the members of `variables`.
    Group(Vec<(Str, Program)>),
}

/// Compiles expressions. Cloning costs one small allocation per group, and one more.
#[derive(Clone, Debug)]
pub struct Env {
    pub(crate) libraries: Libraries,
    pub(crate) container: Str,
    pub(crate) declarations: Vec<(Str, Declaration)>,
    pub(crate) watched: Option<Path>,
}

impl Env {
    pub fn new(libraries: Libraries) -> Self {
        let libraries = libraries | Libraries::KUBERNETES;
        Self {
            libraries,
            container: Str::default(),
            declarations: Vec::new(),
            watched: None,
        }
    }

    /// With a place, what is compiled from now on tells the host's [`Watcher`](crate::Watcher) of each of its parts, as
    /// being at that place. It gives the same results, more slowly.
    pub fn watch(&mut self, place: Option<&Path>) {
        self.watched = place.cloned();
    }

    /// Looks names up under `container` first: in `a.b`, the name `x` is `a.b.x`, `a.x` or `x`.
    pub fn set_container(&mut self, container: &str) {
        self.container = container.into();
    }

    /// Declares a variable, hiding any earlier one of that name.
    pub fn declare(&mut self, name: &str, ty: Type) -> Slot {
        let inputs = self
            .declarations
            .iter()
            .filter(|(_, known)| matches!(known, Declaration::Input(..)));
        let slot = Slot(inputs.count());
        self.declarations.push((name.into(), Declaration::Input(slot, ty)));
        slot
    }

    /// Declares a group with no members yet.
    pub fn declare_group(&mut self, group: &str) {
        if !matches!(self.find(group), Some(Declaration::Group(_))) {
            self.declarations.push((group.into(), Declaration::Group(Vec::new())));
        }
    }

    /// Makes `program` the value of `group.name` in expressions that are compiled from now on. It is evaluated on
    /// first use, at most once per activation.
    pub fn define(&mut self, group: &str, name: &str, program: &Program) {
        self.declare_group(group);
        if let Some((_, Declaration::Group(members))) = self.declarations.iter_mut().rfind(|(known, _)| known == group)
        {
            members.retain(|(known, _)| known != name);
            members.push((name.into(), program.clone()));
        }
    }

    pub fn compile(&self, source: &str) -> Result<Program, CompileError> {
        compile::program(self, source)
    }

    /// Compiles an expression that must give one of the `expected` types. One of type `dyn` is accepted.
    pub fn compile_as(&self, source: &str, expected: &[Type]) -> Result<Program, CompileError> {
        let program = self.compile(source)?;
        if expected.iter().any(|ty| ty.join(program.result_type()).is_some()) {
            return Ok(program);
        }
        let expected = expected.iter().map(Type::to_string).collect::<Vec<_>>().join(" or ");
        let message = format!(
            "output is expected to be of type {expected}, but is {}",
            program.result_type()
        );
        Err(CompileError::new(
            Span {
                start: 0,
                end: source.trim_end().len(),
            },
            message,
        ))
    }

    pub(crate) fn find(&self, name: &str) -> Option<&Declaration> {
        self.declarations
            .iter()
            .rfind(|(known, _)| known == name)
            .map(|(_, declaration)| declaration)
    }
}
