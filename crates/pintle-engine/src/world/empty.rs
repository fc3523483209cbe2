use jiff::Timestamp;
use pintle_policy::Entry;
use pintle_policy::matcher::{ApiType, Selector};
use pintle_value::Value;

use super::{Error, Names, Options, World};
use crate::Request;

/// A world for benchmarks and fuzz targets. Its time and seed are fixed, it has no namespaces, and every other look-up
/// fails.
#[derive(Debug, Default)]
pub struct Empty(Options);

impl World for Empty {
    fn now(&self) -> Timestamp {
        Timestamp::UNIX_EPOCH
    }

    fn random_seed(&self) -> u64 {
        1
    }

    fn options(&self) -> &Options {
        &self.0
    }

    fn namespace(&self, _: &str) -> Result<Value, Error> {
        Ok(Value::Null)
    }

    fn list_named(&self, _: &ApiType, _: &str, _: &Selector, _: &Names) -> Result<Vec<Value>, Error> {
        Err(Error::Unavailable("the Kubernetes API"))
    }

    fn verifiers(&self, _: &Request) -> Vec<Entry> {
        Vec::new()
    }
}
