//! `GET /metrics`. All but the gateway's own figures are read from the database's counters when
//! they are asked for.

use std::{sync::LazyLock, time::Duration};

use axum::{
    http::{StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
};
use odinn_core::error::{Context, Result};
use prometheus::{GaugeVec, HistogramOpts, HistogramVec, Opts, Registry, TEXT_FORMAT, TextEncoder};
use schemars::SchemaGenerator;
use serde_json::{Value, json};

use super::reply::Reply;
use crate::{
    admin::reports::{Measure, measures},
    services::Services,
};

static REQUESTS: LazyLock<HistogramVec> = LazyLock::new(|| {
    let options = HistogramOpts::new(
        "odinn_http_request_duration_seconds",
        "Until a reply's head is ready.",
    );
    HistogramVec::new(
        options.buckets(vec![0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10.0]),
        &["status"],
    )
    .expect("the names are valid")
});

pub fn observe(status: StatusCode, took: Duration) {
    REQUESTS
        .with_label_values(&[status.as_str()])
        .observe(took.as_secs_f64());
}

pub struct Metrics(String);

impl Metrics {
    pub async fn of(services: &Services) -> Result<Self> {
        let measures = measures(services).await?;
        let encode = || {
            let registry = Registry::new();
            registry.register(Box::new(REQUESTS.clone()))?;
            for Measure {
                name,
                help,
                labels,
                samples,
            } in measures
            {
                let gauge = GaugeVec::new(Opts::new(name, help).namespace("odinn"), labels)?;
                samples
                    .iter()
                    .for_each(|(values, number)| gauge.with_label_values(values).set(*number));
                registry.register(Box::new(gauge))?;
            }
            TextEncoder::new().encode_to_string(&registry.gather())
        };
        encode().map(Self).context("encode the metrics")
    }
}

impl Reply for Metrics {
    fn describe(_: &mut SchemaGenerator) -> Value {
        json!({"text/plain": {"schema": {"type": "string"}}})
    }

    fn respond(self) -> Response {
        ([(CONTENT_TYPE, TEXT_FORMAT)], self.0).into_response()
    }
}
