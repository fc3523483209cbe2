//! The bounds that keep any expression from exhausting the stack, memory or time.

/// The longest expression, in characters.
pub const SOURCE_LENGTH: usize = 100_000;

/// How deeply one expression may nest.
pub const DEPTH: usize = 250;

/// How deeply an expression may nest together with the variables that it reads, and those that they read.
pub const DEPTH_WITH_VARIABLES: usize = 500;

/// How deeply a value may nest when it is compared, formatted or returned.
pub const VALUE_DEPTH: usize = 256;

/// The budget of one activation. A unit is one operation in a loop, 16 bytes read or 8 bytes built.
pub const COST: usize = 10_000_000;
