//! Filters, sorts, pages and trims a list, as its request's query asks.
//!
//! Items are rendered one at a time, so a long list is never held as a tree of JSON.

use std::cmp::Ordering;

use axum::extract::FromRequestParts;
use axum::http::header::CONTENT_TYPE;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use crossdock_engine::NamePattern;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Map, Value};

use super::lenient::flag;
use crate::http::App;
use crate::http::error::{Failure, Result};
use crate::http::extract::Query;

const DEFAULT_PAGE_SIZE: usize = 100;
const MAX_PAGE_SIZE: usize = 500;
const MAX_COLUMNS: usize = 100;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Listing {
    name: String,
    #[serde(deserialize_with = "flag")]
    use_regex: bool,
    /// This and each column is a field's name, or a path such as `message_stats.publish`.
    sort: String,
    #[serde(deserialize_with = "flag")]
    sort_reverse: bool,
    columns: String,
    page: Option<usize>,
    page_size: Option<usize>,
}

impl FromRequestParts<App> for Listing {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let Query(listing) = Query::<Self>::from_request_parts(parts, app).await?;
        if listing.page == Some(0) || listing.page_size.is_some_and(|size| !(1..=MAX_PAGE_SIZE).contains(&size)) {
            return Err(Failure::bad_request(format!("page counts from 1, and page_size is 1 to {MAX_PAGE_SIZE}")));
        }
        if listing.columns.split(',').count() > MAX_COLUMNS {
            return Err(Failure::bad_request(format!("ask for at most {MAX_COLUMNS} columns")));
        }
        Ok(listing)
    }
}

impl Listing {
    pub(super) fn one(&self, item: Value) -> Response {
        axum::Json(self.trim(item)).into_response()
    }

    /// For a short list, whose items have a `name` if any.
    pub(super) fn of(&self, items: impl IntoIterator<Item = Value>) -> Result<Response> {
        self.many(items.into_iter().collect(), |item| item["name"].as_str().unwrap_or_default(), Value::clone)
    }

    pub(super) fn many<T>(
        &self,
        mut items: Vec<T>,
        name_of: impl Fn(&T) -> &str,
        render: impl Fn(&T) -> Value,
    ) -> Result<Response> {
        let total_count = items.len();
        if let Some(filter) = self.filter()? {
            items.retain(|item| filter.matches(name_of(item)));
        }
        if !self.sort.is_empty() {
            let key_of = |item: &T| field(&render(item), &self.sort).cloned().unwrap_or_default();
            let mut keyed: Vec<_> = items.into_iter().map(|item| (key_of(&item), item)).collect();
            keyed.sort_by(|a, b| compare(&a.0, &b.0));
            items = keyed.into_iter().map(|(_, item)| item).collect();
        }
        if self.sort_reverse {
            items.reverse();
        }
        let render = |item: &T| self.trim(render(item));
        let Some(page) = self.page else { return Ok(json(&Rendered(&items, &render))) };

        let (filtered_count, page_size) = (items.len(), self.page_size.unwrap_or(DEFAULT_PAGE_SIZE));
        let page_count = filtered_count.div_ceil(page_size);
        if page > page_count.max(1) {
            return Err(Failure::bad_request(format!("page_out_of_range: there is no page {page} of {page_count}")));
        }
        let items = items.chunks(page_size).nth(page - 1).unwrap_or_default();
        let (item_count, items) = (items.len(), Rendered(items, &render));
        Ok(json(&Page { items, item_count, filtered_count, total_count, page, page_count, page_size }))
    }

    fn filter(&self) -> Result<Option<NamePattern>> {
        if self.name.is_empty() {
            return Ok(None);
        }
        let pattern = if self.use_regex { self.name.clone() } else { regex::escape(&self.name) };
        let built = NamePattern::ignoring_case(&pattern);
        built.map(Some).map_err(|error| Failure::bad_request(format!("name is no regular expression: {error}")))
    }

    fn trim(&self, item: Value) -> Value {
        if self.columns.is_empty() {
            return item;
        }
        let mut kept = Value::Object(Map::new());
        for column in self.columns.split(',') {
            if let Some(value) = field(&item, column) {
                // Every step of the path is an object in `item`, so it is one or missing in `kept`.
                *column.split('.').fold(&mut kept, |place, key| &mut place[key]) = value.clone();
            }
        }
        kept
    }
}

pub(super) fn json(value: &impl Serialize) -> Response {
    let body = serde_json::to_vec(value).expect("every key is text");
    ([(CONTENT_TYPE, "application/json")], body).into_response()
}

#[derive(Serialize)]
struct Page<I> {
    items: I,
    item_count: usize,
    filtered_count: usize,
    total_count: usize,
    page: usize,
    page_count: usize,
    page_size: usize,
}

struct Rendered<'a, T>(&'a [T], &'a dyn Fn(&T) -> Value);

impl<T> Serialize for Rendered<'_, T> {
    fn serialize<S: Serializer>(&self, output: S) -> std::result::Result<S::Ok, S::Error> {
        output.collect_seq(self.0.iter().map(self.1))
    }
}

fn field<'a>(item: &'a Value, path: &str) -> Option<&'a Value> {
    path.split('.').try_fold(item, |value, key| value.get(key))
}

/// What is missing comes first, then flags, numbers and text.
fn compare(a: &Value, b: &Value) -> Ordering {
    let number = |value: &Value| value.as_f64().unwrap_or(f64::NEG_INFINITY);
    (a.as_str().cmp(&b.as_str())).then(number(a).total_cmp(&number(b))).then(a.as_bool().cmp(&b.as_bool()))
}
