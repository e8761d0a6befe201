//! Calls one repository's part of a forge's API, with the token, pages and ETags.

use std::{sync::Arc, time::Duration};

use cadre_crds::ForgeKind;
use cadre_egress::Egress;
use cadre_rules::repositories::Location;
use http::{HeaderMap, HeaderValue, StatusCode, header};
use moka::sync::Cache;
use reqwest::{Method, Response};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{
    ForgeError, body,
    credential::{Purpose, Tokens},
    text,
};

const MAX_LIST_ITEMS: usize = 3000;
const MAX_LIST_PAGES: usize = 100;
const MAX_LIST_BYTES: usize = 16 << 20;
const MAX_CACHED_BYTES: u64 = 4 << 20;
const CACHE_IDLE_TIME: Duration = Duration::from_secs(3600);
/// Later versions leave `merge_commit_sha` out of a pull request.
const GITHUB_VERSION: &str = "2022-11-28";

pub(crate) struct Api {
    forge: ForgeKind,
    /// Every path is appended to this address.
    repository_url: String,
    egress: Egress,
    tokens: Arc<Tokens>,
    /// GitHub does not count a request whose answer is unchanged. The key is the path.
    cached_pages: Cache<String, Arc<Page>>,
}

/// This is an answer of any status. It keeps the token in order to hide it in the forge's words.
pub(crate) struct Answer {
    response: Response,
    token: String,
}

struct Page {
    json: Vec<u8>,
    etag: Option<HeaderValue>,
    names_next_page: bool,
    /// Some of Gitea's lists have this count, and no link to the next page.
    total_items: usize,
}

pub(crate) struct Listing<T> {
    pub(crate) items: Vec<T>,
    pub(crate) is_whole: bool,
}

impl Answer {
    pub(crate) fn status(&self) -> StatusCode {
        self.response.status()
    }

    pub(crate) fn error(&self) -> Option<ForgeError> {
        ForgeError::of_response(&self.response)
    }

    pub(crate) async fn words(self) -> String {
        body::words(self.response, &self.token).await
    }

    pub(crate) async fn successful(self) -> Result<Response, ForgeError> {
        body::successful(self.response, &self.token).await
    }

    pub(crate) async fn json<T: DeserializeOwned>(self) -> Result<T, ForgeError> {
        let response = self.successful().await?;
        body::parse(&body::whole(response).await?)
    }
}

impl Page {
    async fn read(response: Response) -> Result<Self, ForgeError> {
        let headers = response.headers();
        let etag = headers.get(header::ETAG).cloned();
        let names_next_page = text::header(headers, "link").contains(r#"rel="next""#)
            || !text::header(headers, "x-next-page").is_empty();
        let total_items = text::header(headers, "x-total-count").parse().unwrap_or(0);
        Ok(Self {
            json: body::whole(response).await?,
            etag,
            names_next_page,
            total_items,
        })
    }

    /// Returns the list at a JSON pointer. Gitea writes an empty list as null.
    fn items<T: DeserializeOwned>(&self, pointer: &str) -> Result<Vec<T>, ForgeError> {
        let mut json: Value = body::parse(&self.json)?;
        let list = json.pointer_mut(pointer).map(Value::take);
        let list = list.ok_or_else(ForgeError::unexpected_answer)?;
        let items: Option<Vec<T>> =
            serde_json::from_value(list).map_err(|_| ForgeError::unexpected_answer())?;
        Ok(items.unwrap_or_default())
    }
}

impl Api {
    pub(crate) fn new(location: &Location, tokens: Arc<Tokens>, egress: Egress) -> Self {
        let Location { api_url, path, .. } = location;
        let repository_url = match location.forge {
            ForgeKind::Gitlab => format!("{api_url}/projects/{}", text::encode(path)),
            _ => format!("{api_url}/repos/{path}"),
        };
        let cached_pages = Cache::builder()
            .max_capacity(MAX_CACHED_BYTES)
            .weigher(|path: &String, page: &Arc<Page>| (path.len() + page.json.len()) as u32)
            .time_to_idle(CACHE_IDLE_TIME)
            .build();
        Self {
            forge: location.forge,
            repository_url,
            egress,
            tokens,
            cached_pages,
        }
    }

    /// Proves that the credential can see the repository.
    pub(crate) async fn check(&self) -> Result<(), ForgeError> {
        let _: serde_json::Map<String, Value> = self.get("").await?;
        Ok(())
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, ForgeError> {
        body::parse(&self.page(path).await?.json)
    }

    /// Returns all the items of a list, which is at the JSON pointer `pointer` in each page. A list
    /// that is too long is an error, because the part that is left out could hold a failed check.
    pub(crate) async fn list<T: DeserializeOwned>(
        &self,
        path: &str,
        pointer: &str,
    ) -> Result<Vec<T>, ForgeError> {
        let listing = self.start_of_list(path, pointer).await?;
        if !listing.is_whole {
            return Err(ForgeError::Refused(format!(
                "a list on the forge has more than {MAX_LIST_ITEMS} items or {} MiB; finish this \
                 pull request on the forge itself",
                MAX_LIST_BYTES >> 20
            )));
        }
        Ok(listing.items)
    }

    /// Pages are asked for by number, so that no link can lead the token to another address.
    pub(crate) async fn start_of_list<T: DeserializeOwned>(
        &self,
        path: &str,
        pointer: &str,
    ) -> Result<Listing<T>, ForgeError> {
        let (size_name, size) = match self.forge {
            ForgeKind::Gitea => ("limit", 50),
            _ => ("per_page", 100),
        };
        let separator = if path.contains('?') { '&' } else { '?' };
        let mut items = Vec::new();
        let mut bytes_read = 0;
        let mut is_whole = false;
        for number in 1..=MAX_LIST_PAGES {
            let page_path = format!("{path}{separator}{size_name}={size}&page={number}");
            let page = self.page(&page_path).await?;
            let found: Vec<T> = page.items(pointer)?;
            let count = found.len();
            items.extend(found);
            bytes_read += page.json.len();

            // A full page keeps its ETag when the list grows, so its cached links may be old.
            let has_more = page.names_next_page || count == size || items.len() < page.total_items;
            is_whole = count == 0 || !has_more;
            if is_whole || items.len() > MAX_LIST_ITEMS || bytes_read > MAX_LIST_BYTES {
                break;
            }
        }
        Ok(Listing { items, is_whole })
    }

    async fn page(&self, path: &str) -> Result<Arc<Page>, ForgeError> {
        let cached = self.cached_pages.get(path);
        let mut headers = HeaderMap::new();
        if let Some(etag) = cached.as_ref().and_then(|page| page.etag.clone()) {
            headers.insert(header::IF_NONE_MATCH, etag);
        }
        let answer = self.read(path, headers).await?;
        if let Some(page) = cached
            && answer.status() == StatusCode::NOT_MODIFIED
        {
            return Ok(page);
        }
        let response = answer.successful().await?;
        let page = Arc::new(Page::read(response).await?);
        if self.forge == ForgeKind::Github && page.etag.is_some() {
            self.cached_pages.insert(path.into(), page.clone());
        }
        Ok(page)
    }

    pub(crate) async fn log_tail(&self, path: &str) -> Result<String, ForgeError> {
        let Answer {
            mut response,
            token,
        } = self.read(path, HeaderMap::new()).await?;
        if response.status().is_redirection() {
            // The log is in storage on another host, which must not get the token.
            let target = text::header(response.headers(), "location");
            let url = response.url().join(target);
            let url = url.map_err(|_| ForgeError::unexpected_answer())?;
            let request = self.egress.file(Method::GET, url).timeout(body::TIMEOUT);
            response = request.send().await?;
        }
        let response = body::successful(response, &token).await?;
        let log = body::end_of_log(response).await?;
        Ok(text::log_tail(&log, &token))
    }

    pub(crate) async fn read(&self, path: &str, headers: HeaderMap) -> Result<Answer, ForgeError> {
        self.send(Method::GET, path, Purpose::PullRequests, headers, None)
            .await
    }

    pub(crate) async fn post(&self, path: &str, json: &Value) -> Result<Answer, ForgeError> {
        self.write(Method::POST, path, Purpose::PullRequests, json)
            .await
    }

    pub(crate) async fn write(
        &self,
        method: Method,
        path: &str,
        purpose: Purpose,
        json: &Value,
    ) -> Result<Answer, ForgeError> {
        self.send(method, path, purpose, HeaderMap::new(), Some(json))
            .await
    }

    async fn send(
        &self,
        method: Method,
        path: &str,
        purpose: Purpose,
        mut headers: HeaderMap,
        json: Option<&Value>,
    ) -> Result<Answer, ForgeError> {
        let token = self.tokens.get(purpose).await?;
        if let Some(token) = &token {
            let (name, value) = self.token_header(token)?;
            headers.insert(name, value);
        }
        if self.forge == ForgeKind::Github {
            let version = HeaderValue::from_static(GITHUB_VERSION);
            headers.insert("x-github-api-version", version);
        }
        let url = format!("{}{path}", self.repository_url);
        let mut request = self.egress.request(method, url).headers(headers);
        if let Some(json) = json {
            request = request.json(json);
        }
        let response = request.timeout(body::TIMEOUT).send().await?;
        self.tokens.forget_if_refused(&response);
        Ok(Answer {
            response,
            token: token.unwrap_or_default(),
        })
    }

    fn token_header(&self, token: &str) -> Result<(&'static str, HeaderValue), ForgeError> {
        let (name, value) = match self.forge {
            ForgeKind::Gitlab => ("private-token", token.to_owned()),
            ForgeKind::Gitea => ("authorization", format!("token {token}")),
            _ => ("authorization", format!("Bearer {token}")),
        };
        let mut value = HeaderValue::from_str(&value).map_err(|_| ForgeError::AuthFailed)?;
        value.set_sensitive(true);
        Ok((name, value))
    }
}
