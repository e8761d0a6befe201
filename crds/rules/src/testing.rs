//! Provides builders for the tests of this crate.

use std::sync::Arc;

use proptest::test_runner::{Config, RngSeed};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub(crate) fn seeded() -> Config {
    Config {
        cases: 2000,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Config::default()
    }
}

pub(crate) fn parse<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

pub(crate) fn object<K: DeserializeOwned>(name: &str, spec: Value) -> Arc<K> {
    Arc::new(parse(
        json!({"metadata": {"name": name, "namespace": "acme"}, "spec": spec}),
    ))
}
