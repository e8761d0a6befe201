//! Why a call to a Repository's server failed.

use std::{error::Error, time::Duration};

use chrono::Utc;
use http::{HeaderMap, StatusCode};

use crate::text;

/// GitHub asks for a wait of a minute when it names none.
pub(crate) const USUAL_WAIT: Duration = Duration::from_secs(60);
const MAX_WAIT_SECONDS: i64 = 3600;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ForgeError {
    #[error(
        "the server refused the credential, or it lacks a permission; put a valid one in the \
         Secret that the Repository's secretRef names"
    )]
    AuthFailed,
    #[error(
        "the server does not have this, or hides it from the credential; check the Repository's \
         url and apiUrl, and that the token or App has access to it"
    )]
    NotFound,
    #[error("the server limits the rate of requests; try again in {} seconds", .retry_after.as_secs())]
    RateLimited { retry_after: Duration },
    #[error(
        "the server redirects to another address, where the credential is not sent; put the \
         present address in the Repository's url or apiUrl"
    )]
    Redirected,
    #[error("the server cannot be reached: {0}; check that it is up, and the Repository's url")]
    Unreachable(String),
    #[error("the request was refused: {0}")]
    Refused(String),
}

impl ForgeError {
    pub fn reason(&self) -> &'static str {
        match self {
            Self::AuthFailed => "AuthFailed",
            Self::NotFound => "NotFound",
            Self::RateLimited { .. } => "RateLimited",
            Self::Redirected => "Redirected",
            Self::Unreachable(_) => "Unreachable",
            Self::Refused(_) => "Refused",
        }
    }

    /// Returns the error that the status and the headers tell of, or `None` for a success.
    pub fn of_response(response: &reqwest::Response) -> Option<Self> {
        let now = Utc::now().timestamp();
        Self::of_status(response.status(), response.headers(), now)
    }

    fn of_status(status: StatusCode, headers: &HeaderMap, now: i64) -> Option<Self> {
        let error = match (status.as_u16(), asked_wait(headers, now)) {
            (200..=299, _) => return None,
            (300..=399, _) => Self::Redirected,
            (403 | 429, Some(retry_after)) => Self::RateLimited { retry_after },
            (429, None) => Self::RateLimited {
                retry_after: USUAL_WAIT,
            },
            (401 | 403, _) => Self::AuthFailed,
            (404 | 410, _) => Self::NotFound,
            (408 | 500.., _) => Self::Unreachable(format!("it answered HTTP {status}")),
            _ => Self::Refused(format!("HTTP {status}")),
        };
        Some(error)
    }

    /// The parser's own message is left out, since it quotes the answer, which may hold a token.
    pub(crate) fn unexpected_answer() -> Self {
        Self::Refused(
            "the answer is not one of this kind of forge; check the Repository's forge and apiUrl"
                .into(),
        )
    }
}

/// Returns the wait that the headers ask for, if they say that a limit has been reached.
fn asked_wait(headers: &HeaderMap, now: i64) -> Option<Duration> {
    let number = |name: &str| headers.get(name)?.to_str().ok()?.parse::<i64>().ok();
    // The reset time comes with every answer, so it counts only when nothing remains.
    let until_reset = |prefix: &str| {
        if number(&format!("{prefix}-remaining"))? > 0 {
            return None;
        }
        Some(number(&format!("{prefix}-reset"))?.saturating_sub(now))
    };
    let seconds = number("retry-after")
        .or_else(|| until_reset("x-ratelimit"))
        .or_else(|| until_reset("ratelimit"))?;
    let seconds = seconds.clamp(1, MAX_WAIT_SECONDS);
    Some(Duration::from_secs(seconds.unsigned_abs()))
}

impl From<reqwest::Error> for ForgeError {
    fn from(error: reqwest::Error) -> Self {
        if error.is_timeout() {
            return Self::Unreachable("it did not answer in time".into());
        }
        // The address of a log has a signature in it.
        let error = error.without_url();
        let mut cause: &dyn Error = &error;
        while let Some(deeper) = cause.source() {
            cause = deeper;
        }
        Self::Unreachable(text::cut(&cause.to_string(), text::MAX_ERROR_CHARS))
    }
}

/// Turns `NotFound` into `None`, for a call to which that is an ordinary answer.
pub(crate) fn if_found<T>(result: Result<T, ForgeError>) -> Result<Option<T>, ForgeError> {
    match result {
        Ok(found) => Ok(Some(found)),
        Err(ForgeError::NotFound) => Ok(None),
        Err(error) => Err(error),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn error_of(status: u16, pairs: &[(&'static str, &str)]) -> Option<ForgeError> {
        let mut headers = HeaderMap::new();
        for (name, value) in pairs {
            headers.insert(*name, value.parse().unwrap());
        }
        ForgeError::of_status(StatusCode::from_u16(status).unwrap(), &headers, 1000)
    }

    fn limited(seconds: u64) -> Option<ForgeError> {
        let retry_after = Duration::from_secs(seconds);
        Some(ForgeError::RateLimited { retry_after })
    }

    #[test]
    fn a_403_is_a_rate_limit_only_when_nothing_remains() {
        let reset = ("x-ratelimit-reset", "1090");
        let spent = error_of(403, &[("x-ratelimit-remaining", "0"), reset]);
        assert_eq!(spent, limited(90));
        let unspent = error_of(403, &[("x-ratelimit-remaining", "7"), reset]);
        assert_eq!(unspent, Some(ForgeError::AuthFailed));
    }

    #[test]
    fn a_wait_is_between_a_second_and_an_hour() {
        assert_eq!(error_of(429, &[]), limited(60));
        assert_eq!(error_of(429, &[("retry-after", "-5")]), limited(1));
        assert_eq!(error_of(403, &[("retry-after", "999999")]), limited(3600));
    }

    #[test]
    fn each_status_has_its_reason() {
        assert_eq!(error_of(204, &[]), None);
        let reasons = [301, 401, 404, 422, 503].map(|code| error_of(code, &[]).unwrap().reason());
        assert_eq!(
            reasons.join(" "),
            "Redirected AuthFailed NotFound Refused Unreachable"
        );
    }
}
