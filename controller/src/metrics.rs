//! Registers the controller's Prometheus metrics.

use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};

type Labels = [(&'static str, String); 2];

pub(crate) struct Metrics {
    pub(crate) reconciles: Family<Labels, Counter>,
    pub(crate) writes: Counter,
    pub(crate) leading: Gauge,
}

impl Metrics {
    pub(crate) fn register(registry: &mut Registry) -> Self {
        let metrics = Self {
            reconciles: Family::default(),
            writes: Counter::default(),
            leading: Gauge::default(),
        };
        registry.register(
            "reconciles",
            "Reconciles by kind and result",
            metrics.reconciles.clone(),
        );
        registry.register(
            "writes",
            "Writes to statuses and workloads",
            metrics.writes.clone(),
        );
        registry.register(
            "leading",
            "1 while this replica holds the Lease",
            metrics.leading.clone(),
        );
        metrics
    }
}
