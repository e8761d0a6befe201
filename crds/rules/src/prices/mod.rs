//! Computes what tokens cost, in nanodollars: from the `genai-prices` table, or at a Provider's own
//! rates.

mod audio;
mod table;

pub(crate) use audio::AudioPrice;
use chrono::{DateTime, Utc};
pub(crate) use table::Purpose;
pub use table::{CONFIG_MAP, DATE_KEY, Listing, PriceTable, Prices, TABLE_KEY, TableError};

/// No model reaches this count. Larger counts are clamped to it, so that sums cannot overflow.
const MOST_TOKENS: i64 = 100_000_000;
const NANOS_A_DOLLAR: f64 = 1e9;

/// Counts the tokens that one call used.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tokens {
    /// This counts all input, cached or not.
    pub input: i64,
    pub cache_read: i64,
    pub cache_write: i64,
    /// This part of `cache_write` is kept for an hour.
    pub cache_write_hour: i64,
    /// This counts all output, reasoning included.
    pub output: i64,
    pub reasoning: i64,
}

impl Tokens {
    /// Clamps the counts, so that none is out of range and no part is larger than its whole.
    pub fn consistent(self) -> Self {
        let input = self.input.clamp(0, MOST_TOKENS);
        let output = self.output.clamp(0, MOST_TOKENS);
        let cache_write = self.cache_write.clamp(0, input);
        Self {
            input,
            output,
            cache_write,
            cache_read: self.cache_read.clamp(0, input - cache_write),
            cache_write_hour: self.cache_write_hour.clamp(0, cache_write),
            reasoning: self.reasoning.clamp(0, output),
        }
    }

    pub fn total(&self) -> i64 {
        self.input + self.output
    }
}

#[derive(Clone, Debug)]
pub enum Tariff {
    Own(cadre_crds::Price),
    Listed(Listing),
}

impl Tariff {
    /// Returns the cost of a call that began `at`, or `None` if the table cannot price it.
    pub fn cost(&self, tokens: Tokens, at: DateTime<Utc>) -> Option<i64> {
        let tokens = tokens.consistent();
        let price = match self {
            Self::Own(price) => price,
            Self::Listed(listing) => return Some(nanos(listing.dollars(&tokens, at)?)),
        };
        let cache_write = price.cache_write.unwrap_or(price.input);
        let items = [
            (
                tokens.input - tokens.cache_read - tokens.cache_write,
                price.input,
            ),
            (tokens.cache_read, price.cache_read.unwrap_or(price.input)),
            (tokens.cache_write - tokens.cache_write_hour, cache_write),
            (
                tokens.cache_write_hour,
                price.cache_write_hour.unwrap_or(cache_write),
            ),
            (tokens.output, price.output),
        ];
        let millionths: u128 = items
            .iter()
            .map(|(count, rate)| *count as u128 * nanos(*rate) as u128)
            .sum();
        millionths.div_ceil(1_000_000).try_into().ok()
    }

    /// Returns the most that up to so many tokens can cost, however the provider classes them.
    pub fn worst(
        &self,
        input: i64,
        output: i64,
        hour_cache: bool,
        at: DateTime<Utc>,
    ) -> Option<i64> {
        let plain = Tokens {
            input,
            output,
            ..Tokens::default()
        };
        let written = Tokens {
            cache_write: input,
            ..plain
        };
        let shapes = [
            plain,
            Tokens {
                reasoning: output,
                ..plain
            },
            Tokens {
                cache_read: input,
                ..plain
            },
            written,
            Tokens {
                cache_write_hour: if hour_cache { input } else { 0 },
                ..written
            },
        ];
        shapes
            .into_iter()
            .try_fold(0, |most, tokens| Some(self.cost(tokens, at)?.max(most)))
    }

    /// Returns the rates of input and of output in the worst case of so much input, in dollars a
    /// million tokens.
    pub fn rates(&self, input: i64, at: DateTime<Utc>) -> Option<(f64, f64)> {
        const MILLION: i64 = 1_000_000;
        let input_nanos = self.worst(input, 0, false, at)?;
        let output_nanos = self.worst(input, MILLION, false, at)? - input_nanos;
        let rate = |nanos: i64, tokens: i64| {
            (nanos as f64 * MILLION as f64 / tokens as f64 / 1e3).ceil() / 1e6
        };
        Some((rate(input_nanos, input), rate(output_nanos, MILLION)))
    }
}

pub fn nanos(dollars: f64) -> i64 {
    (dollars * NANOS_A_DOLLAR).round() as i64
}

#[cfg(test)]
mod tests {
    use std::sync::LazyLock;

    use proptest::{array::uniform6, prelude::*};
    use serde_json::json;

    use super::*;
    use crate::{
        builtin::BUILTINS,
        testing::{parse, seeded},
    };

    fn at() -> DateTime<Utc> {
        "2026-12-01T12:00:00Z".parse().unwrap()
    }

    fn listed(url: &str, model: &str) -> Tariff {
        Tariff::Listed(Prices::default().find(url, model, Purpose::Chat).unwrap())
    }

    #[test]
    fn each_class_of_token_has_its_own_rate() {
        let tokens = Tokens {
            input: 10_000,
            cache_read: 4000,
            cache_write: 3000,
            cache_write_hour: 1000,
            output: 500,
            reasoning: 100,
        };
        // The rates are $3, $0.30, $3.75, $6 and $15 a million.
        let expected = 3000 * 3000 + 4000 * 300 + 2000 * 3750 + 1000 * 6000 + 500 * 15_000;
        assert_eq!(
            listed("https://api.anthropic.com", "claude-sonnet-4-6").cost(tokens, at()),
            Some(expected)
        );
        let own = json!({"input": 3, "cacheRead": 0.3, "cacheWrite": 3.75, "cacheWriteHour": 6, "output": 15});
        assert_eq!(Tariff::Own(parse(own)).cost(tokens, at()), Some(expected));
    }

    #[test]
    fn the_built_in_table_is_current() {
        let million = Tokens {
            input: 1_000_000,
            ..Tokens::default()
        };
        let groq = listed("https://api.groq.com/openai/v1", "openai/gpt-oss-120b");
        assert_eq!(
            groq.cost(million, "2026-12-30T00:00:00Z".parse().unwrap()),
            Some(330_000_000)
        );
        for (url, model) in [
            ("https://api.anthropic.com", "claude-opus-5-6"),
            ("https://api.openai.com/v1", "gpt-6.3-astra"),
            (
                "https://generativelanguage.googleapis.com/v1beta",
                "gemini-4-neon",
            ),
        ] {
            assert!(
                Prices::default().find(url, model, Purpose::Chat).is_some(),
                "{model}"
            );
        }
    }

    #[test]
    fn the_newer_table_wins_and_the_other_has_the_rest() {
        let model = json!({"id": "claude-sonnet-4-6", "match": {"equals": "claude-sonnet-4-6"}, "prices": {"input_mtok": 7, "output_mtok": 7}});
        let table = json!([{"id": "anthropic", "name": "A", "api_pattern": "https://api.anthropic.com", "models": [model]}]);
        let rates = |date: &str| {
            let prices = Prices::with_hosts(PriceTable::read(&table.to_string(), date));
            ["claude-sonnet-4-6", "claude-haiku-4-5"].map(|model| {
                let tariff = Tariff::Listed(
                    prices
                        .find("https://api.anthropic.com", model, Purpose::Chat)
                        .unwrap(),
                );
                tariff.worst(0, 1, false, at()).unwrap()
            })
        };
        assert_eq!(rates("2999-01-01"), [7000, 5000]);
        assert_eq!(rates("2020-01-01"), [15_000, 5000]);
        assert_eq!(rates("soon"), [15_000, 5000]);
    }

    #[test]
    fn a_long_prompt_is_bounded_at_its_dearer_tier() {
        let tariff = listed("https://api.openai.com/v1", "gpt-5.4");
        assert_eq!(
            tariff.worst(272_000, 10, false, at()),
            Some(272_000 * 2500 + 10 * 15_000)
        );
        assert_eq!(
            tariff.worst(272_001, 10, false, at()),
            Some(272_001 * 5000 + 10 * 22_500)
        );
    }

    #[test]
    fn a_missing_rate_is_not_a_free_one() {
        assert!(
            Prices::default()
                .find(
                    "https://generativelanguage.googleapis.com/v1beta",
                    "gemma-3",
                    Purpose::Chat
                )
                .is_none()
        );
        assert!(
            Prices::default()
                .find(
                    "https://openrouter.ai/api/v1",
                    "openrouter/auto",
                    Purpose::Chat
                )
                .is_none()
        );
        assert!(
            Prices::default()
                .find("http://vllm:8000/v1", "gpt-5.4", Purpose::Chat)
                .is_none()
        );
        assert_eq!(
            listed("https://openrouter.ai/api/v1", "deepseek-r1:free").worst(9, 9, true, at()),
            Some(0)
        );
    }

    static TARIFFS: LazyLock<Vec<Tariff>> = LazyLock::new(|| {
        let of = |url: &'static str| {
            let provider = table::BUILT_IN
                .calculator
                .find_provider(None, Some(url))
                .unwrap();
            let models = provider.into_iter().flat_map(|provider| provider.models());
            models.filter_map(move |model| Prices::default().find(url, model.id(), Purpose::Chat))
        };
        let own = Tariff::Own(parse(
            json!({"input": 0.0001, "cacheRead": 7, "output": 1_000_000}),
        ));
        BUILTINS
            .iter()
            .flat_map(|row| of(&row.base_url))
            .map(Tariff::Listed)
            .chain([own])
            .collect()
    });

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn no_use_within_the_bounds_costs_more_than_the_worst_case(
            which: prop::sample::Index, counts in uniform6(0..400_000i64), spare in (0..300_000i64, 0..9i64),
        ) {
            let [input, cache_read, cache_write, cache_write_hour, output, reasoning] = counts;
            let tariff = which.get(&TARIFFS);
            let cost = tariff.cost(Tokens { input, cache_read, cache_write, cache_write_hour, output, reasoning }, at());
            let worst = tariff.worst(input + spare.0, output + spare.1, true, at());
            prop_assert!(cost.is_some() && cost <= worst, "{tariff:?}: {cost:?} > {worst:?}");
        }
    }
}
