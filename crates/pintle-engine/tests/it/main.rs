#![expect(clippy::unwrap_used, reason = "tests")]

mod cel;
mod classic;
mod story;
