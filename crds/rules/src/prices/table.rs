//! Reads the tables of list prices: the built-in one, and the one that a host may supply.
//!
//! Both are in the format of Pydantic's genai-prices, whose data the built-in one is (MIT).

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
};

use chrono::{DateTime, NaiveDate, Utc};
use genai_prices::{Calculator, PriceCalculation, PriceRequest, Usage, UsageKey};

use super::{AudioPrice, Tokens};

/// This ConfigMap, in the namespace where Cadre is installed, holds the host's table.
pub const CONFIG_MAP: &str = "cadre-prices";
pub const TABLE_KEY: &str = "prices.json";
pub const DATE_KEY: &str = "date";

pub(super) static BUILT_IN: LazyLock<Arc<PriceTable>> = LazyLock::new(|| {
    let table = PriceTable::read(
        include_str!("../../prices/prices.json"),
        include_str!("../../prices/date"),
    );
    table.expect("the tests read this table").into()
});

#[derive(Clone, Debug, thiserror::Error)]
pub enum TableError {
    #[error("it is no price table in the format of genai-prices: {0:.300}")]
    Format(String),
    #[error("its date is not written as YYYY-MM-DD")]
    Date,
}

/// Says what a model is called for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    Chat,
    /// Such a call has no output, and so needs no rate for it.
    Embedding,
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct ModelKey {
    provider: String,
    model: String,
}

#[derive(Debug)]
pub struct PriceTable {
    pub(super) calculator: Calculator,
    /// These are the models' context windows.
    windows: HashMap<ModelKey, u32>,
    date: NaiveDate,
}

impl PriceTable {
    pub fn read(json: &str, date: &str) -> Result<Self, TableError> {
        let calculator =
            Calculator::from_json(json).map_err(|error| TableError::Format(error.to_string()))?;
        let date = date.trim().parse().map_err(|_| TableError::Date)?;
        let mut windows = HashMap::new();
        for provider in calculator.providers() {
            for model in provider.models() {
                let window = model
                    .context_window()
                    .and_then(|window| window.try_into().ok());
                if let Some(window) = window {
                    let key = ModelKey {
                        provider: provider.id().into(),
                        model: model.id().into(),
                    };
                    windows.insert(key, window);
                }
            }
        }
        Ok(Self {
            calculator,
            windows,
            date,
        })
    }

    fn find(self: &Arc<Self>, base_url: &str, model: &str, purpose: Purpose) -> Option<Listing> {
        let provider = self
            .calculator
            .find_provider(None, Some(base_url))
            .ok()??
            .id()
            .to_owned();
        let mut listing = Listing {
            table: self.clone(),
            provider,
            model: model.into(),
            context_window: None,
        };
        let one_of_each = Tokens {
            input: 1,
            output: 1,
            ..Tokens::default()
        };
        let sample = listing.calculate(&one_of_each, DateTime::UNIX_EPOCH)?;
        // The table leaves a rate out both where it is zero and where it is not known.
        let knows_output = sample.output_price > 0.0 || purpose == Purpose::Embedding;
        let is_known = (sample.input_price > 0.0 && knows_output) || model.ends_with(":free");
        let key = ModelKey {
            provider: listing.provider.clone(),
            model: sample.model_id,
        };
        listing.context_window = self.windows.get(&key).copied();
        is_known.then_some(listing)
    }

    fn find_audio(&self, base_url: &str, model: &str, at: DateTime<Utc>) -> Option<AudioPrice> {
        let provider = self.calculator.find_provider(None, Some(base_url)).ok()??;
        let dollars = |usage: Usage| {
            let request = PriceRequest::new(model, &usage)
                .with_provider_id(provider.id())
                .with_timestamp(at);
            Some(self.calculator.calculate(&request).ok()?.total_price)
        };
        let minute = [UsageKey::AUDIO_SECONDS, UsageKey::INPUT_AUDIO_SECONDS];
        // No prompt is sent, so all input is audio, which is often dearer than text.
        let input = [UsageKey::INPUT_TOKENS, UsageKey::INPUT_AUDIO_TOKENS];
        let price = AudioPrice {
            minute: dollars(Usage::from(minute.map(|key| (key, 60.0))))?,
            input: dollars(Usage::from(input.map(|key| (key, 1e6))))?,
            output: dollars(Usage::from([(UsageKey::OUTPUT_TOKENS, 1e6)]))?,
        };
        let is_known = price.bills_time() || (price.input > 0.0 && price.output > 0.0);
        is_known.then_some(price)
    }
}

/// Holds the tables in force. The newer one prices a model, and the other prices what that one
/// lacks.
#[derive(Clone, Debug, Default)]
pub struct Prices {
    hosts: Option<Result<Arc<PriceTable>, TableError>>,
}

impl Prices {
    pub fn with_hosts(table: Result<PriceTable, TableError>) -> Self {
        Self {
            hosts: Some(table.map(Arc::new)),
        }
    }

    fn newest_first(&self) -> Vec<&Arc<PriceTable>> {
        let mut tables = Vec::from_iter(self.hosts.iter().flatten().chain([&*BUILT_IN]));
        tables.sort_by_key(|table| std::cmp::Reverse(table.date));
        tables
    }

    /// Returns the date of the newer table.
    pub fn date(&self) -> NaiveDate {
        self.newest_first()[0].date
    }

    /// Returns why the host's table is not used, if there is one that cannot be read.
    pub fn problem(&self) -> Option<&TableError> {
        self.hosts.as_ref()?.as_ref().err()
    }

    pub(crate) fn find(&self, base_url: &str, model: &str, purpose: Purpose) -> Option<Listing> {
        self.newest_first()
            .into_iter()
            .find_map(|table| table.find(base_url, model, purpose))
    }

    pub(crate) fn find_audio(
        &self,
        base_url: &str,
        model: &str,
        at: DateTime<Utc>,
    ) -> Option<AudioPrice> {
        self.newest_first()
            .into_iter()
            .find_map(|table| table.find_audio(base_url, model, at))
    }
}

/// A listing is a model that a table prices.
#[derive(Clone, Debug)]
pub struct Listing {
    table: Arc<PriceTable>,
    provider: String,
    model: String,
    pub(crate) context_window: Option<u32>,
}

impl Listing {
    pub(super) fn dollars(&self, tokens: &Tokens, at: DateTime<Utc>) -> Option<f64> {
        Some(self.calculate(tokens, at)?.total_price)
    }

    fn calculate(&self, tokens: &Tokens, at: DateTime<Utc>) -> Option<PriceCalculation> {
        let counts = [
            (UsageKey::INPUT_TOKENS, tokens.input),
            (UsageKey::CACHE_READ_TOKENS, tokens.cache_read),
            (UsageKey::CACHE_WRITE_TOKENS, tokens.cache_write),
            (UsageKey::CACHE_WRITE_1H_TOKENS, tokens.cache_write_hour),
            (UsageKey::OUTPUT_TOKENS, tokens.output),
            (UsageKey::OUTPUT_REASONING_TOKENS, tokens.reasoning),
        ];
        let usage = Usage::from(counts.map(|(key, count)| (key, count as f64)));
        let request = PriceRequest::new(&self.model, &usage)
            .with_provider_id(&self.provider)
            .with_timestamp(at);
        self.table.calculator.calculate(&request).ok()
    }
}
