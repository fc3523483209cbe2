use std::fmt;

/// What a request does to its object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Operation {
    Create,
    Update,
    Delete,
    Connect,
}

impl Operation {
    pub const ALL: [Self; 4] = [Self::Create, Self::Update, Self::Delete, Self::Connect];

    /// Reads the name that Kubernetes uses, such as `CREATE`.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|operation| operation.as_str() == name)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Create => "CREATE",
            Self::Update => "UPDATE",
            Self::Delete => "DELETE",
            Self::Connect => "CONNECT",
        }
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

bitflags::bitflags! {
    /// A set of operations.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
    pub struct Operations: u8 {
        const CREATE = 1 << Operation::Create as u8;
        const UPDATE = 1 << Operation::Update as u8;
        const DELETE = 1 << Operation::Delete as u8;
        const CONNECT = 1 << Operation::Connect as u8;
    }
}

impl Operations {
    /// Reads an operation's name, or `*` for all of them.
    pub fn named(name: &str) -> Option<Self> {
        if name == "*" {
            Some(Self::all())
        } else {
            Operation::named(name).map(Self::from)
        }
    }

    pub fn has(self, operation: Operation) -> bool {
        self.contains(operation.into())
    }

    pub fn members(self) -> impl Iterator<Item = Operation> {
        Operation::ALL.into_iter().filter(move |operation| self.has(*operation))
    }
}

impl From<Operation> for Operations {
    fn from(operation: Operation) -> Self {
        Self::from_bits_retain(1 << operation as u8)
    }
}
