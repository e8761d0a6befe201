//! A setting of another system. Reading one uses it up, and whatever is dropped unread is reported,
//! so nothing is left behind in silence. The report has its path, and never its value.

use std::{fmt::Display, rc::Rc};

use serde_json::Value;

use super::report::{Report, Secret};

pub(super) type Variables = Box<dyn Fn(&str) -> Option<String>>;

/// What all the settings of one source share.
pub(super) struct Source {
    pub(super) report: Report,
    /// What to do about the setting with this path, if it is left behind.
    pub(super) advice: fn(&str) -> &'static str,
    /// Gives the value of `${NAME}`, where the source has such a thing.
    pub(super) variables: Option<Variables>,
}

#[derive(Clone)]
pub(super) struct Setting {
    pub(super) path: String,
    value: Value,
    source: Rc<Source>,
}

fn is_blank(value: &Value) -> bool {
    value.is_null()
        || value
            .as_object()
            .is_some_and(|fields| fields.values().all(is_blank))
}

fn is_variable(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name
            .chars()
            .all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
}

impl Drop for Setting {
    fn drop(&mut self) {
        match self.value.take() {
            Value::Object(fields) => {
                for (name, _) in fields.iter().filter(|(_, value)| !is_blank(value)) {
                    let path = self.path_of(name);
                    self.source.report.left(&path, (self.source.advice)(&path));
                }
            }
            Value::Null => (),
            _ => self
                .source
                .report
                .left(&self.path, (self.source.advice)(&self.path)),
        }
    }
}

impl Setting {
    pub(super) fn new(path: impl Into<String>, value: Value, source: &Rc<Source>) -> Self {
        Self {
            path: path.into(),
            value,
            source: source.clone(),
        }
    }

    fn path_of(&self, name: &str) -> String {
        if self.path.is_empty() || self.path.ends_with(' ') {
            format!("{}{name}", self.path)
        } else {
            format!("{}.{name}", self.path)
        }
    }

    pub(super) fn report(&self) -> &Report {
        &self.source.report
    }

    pub(super) fn is_given(&self) -> bool {
        !self.value.is_null()
    }

    pub(super) fn is_object(&self) -> bool {
        self.value.is_object()
    }

    pub(super) fn peek(&self, name: &str) -> &Value {
        &self.value[name]
    }

    /// One of its fields, which may be missing.
    pub(super) fn take(&mut self, name: &str) -> Self {
        Self::new(
            self.path_of(name),
            self.value
                .get_mut(name)
                .map(Value::take)
                .unwrap_or_default(),
            &self.source,
        )
    }

    /// This if it is given, and then the other is overridden.
    pub(super) fn or(self, other: Self) -> Self {
        let (kept, overridden) = if self.is_given() {
            (self, other)
        } else {
            (other, self)
        };
        overridden.ignore();
        kept
    }

    /// For what needs no counterpart.
    pub(super) fn ignore(mut self) {
        self.value = Value::Null;
    }

    pub(super) fn leave(self, advice: impl Display) {
        if self.is_given() {
            self.report().left(&self.path, advice);
        }
        self.ignore();
    }

    /// A list that cannot be read may be one that shuts someone out, so no wrong type is passed over.
    fn wrong<T>(self, wanted: &str) -> Option<T> {
        if self.is_given() {
            self.report()
                .error(format_args!("{} must be {wanted}", self.path));
        }
        self.ignore();
        None
    }

    pub(super) fn entries(mut self) -> Vec<(String, Self)> {
        let Some(fields) = self.value.as_object_mut().map(std::mem::take) else {
            return self.wrong("an object").unwrap_or_default();
        };
        fields
            .into_iter()
            .map(|(name, value)| {
                (
                    name.clone(),
                    Self::new(self.path_of(&name), value, &self.source),
                )
            })
            .collect()
    }

    /// One item may stand without its brackets.
    pub(super) fn items(mut self) -> Vec<Self> {
        match self.value.take() {
            Value::Null => Vec::new(),
            Value::Array(items) => items
                .into_iter()
                .enumerate()
                .map(|(place, item)| {
                    Self::new(format!("{}[{place}]", self.path), item, &self.source)
                })
                .collect(),
            one => vec![Self::new(&self.path, one, &self.source)],
        }
    }

    /// A whole number is text too, since ids are often written so.
    pub(super) fn text(mut self) -> Option<String> {
        let text = match &self.value {
            Value::String(text) => self.expand(text),
            Value::Number(number) if !number.is_f64() => number.to_string(),
            _ => return self.wrong("text; put it in quotes"),
        };
        self.value = Value::Null;
        Some(text).filter(|text| !text.trim().is_empty())
    }

    pub(super) fn texts(self) -> Option<Vec<String>> {
        self.is_given()
            .then(|| self.items().into_iter().filter_map(Self::text).collect())
    }

    pub(super) fn flag(mut self) -> Option<bool> {
        let Some(flag) = self
            .value
            .as_bool()
            .or_else(|| self.value.as_str()?.to_lowercase().parse().ok())
        else {
            return self.wrong("true or false");
        };
        self.value = Value::Null;
        Some(flag)
    }

    pub(super) fn number(mut self) -> Option<f64> {
        let Some(number) = self
            .value
            .as_f64()
            .or_else(|| self.value.as_str()?.trim().parse().ok())
        else {
            return self.wrong("a number");
        };
        self.value = Value::Null;
        Some(number)
    }

    /// One that is out of range becomes the nearest that is not.
    pub(super) fn count(self, least: i64, most: i64) -> Option<i64> {
        let path = self.path.clone();
        let report = self.report().clone();
        let given = self.number()?.round() as i64;
        if !(least..=most).contains(&given) {
            report.note(format_args!(
                "{path} is now {}, the nearest that Cadre takes.",
                given.clamp(least, most)
            ));
        }
        Some(given.clamp(least, most))
    }

    /// Each choice is a word, or `theirs=ours`.
    pub(super) fn choice(self, choices: &[&'static str]) -> Option<&'static str> {
        let path = self.path.clone();
        let report = self.report().clone();
        let word = self.text()?;
        let pairs = Vec::from_iter(
            choices
                .iter()
                .map(|choice| choice.split_once('=').unwrap_or((choice, choice))),
        );
        let found = pairs
            .iter()
            .find(|(theirs, _)| theirs.eq_ignore_ascii_case(word.trim()))
            .map(|(_, ours)| *ours);
        if found.is_none() {
            report.left(
                &path,
                format_args!(
                    "Cadre knows only {}; choose one",
                    Vec::from_iter(pairs.iter().map(|(theirs, _)| *theirs)).join(", ")
                ),
            );
        }
        found
    }

    pub(super) fn secret(mut self) -> Option<Secret> {
        let value = self.value.take();
        let reference = value["id"].as_str().filter(|_| value["source"] == "env");
        match value
            .as_str()
            .and_then(|text| text.trim().strip_prefix("${")?.strip_suffix('}'))
            .or(reference)
        {
            Some(name) if is_variable(name) => Some(Secret::Variable(name.into())),
            _ => (!value.is_null() && value != "").then(|| Secret::Elsewhere(self.path.clone())),
        }
    }

    fn expand(&self, text: &str) -> String {
        let Some(variables) = &self.source.variables else {
            return text.into();
        };
        let mut done = String::new();
        let mut rest = text;
        while let Some((before, after)) = rest.split_once("${") {
            done += before;
            let name = after.split_once('}').filter(|(name, _)| is_variable(name));
            rest = match name {
                Some(_) if before.ends_with('$') => {
                    done.push('{');
                    after
                }
                Some((name, after)) => {
                    let value = variables(name).filter(|value| !value.is_empty());
                    if value.is_none() {
                        self.report().error(format_args!(
                            "{} needs the variable {name}, which is not set; export it",
                            self.path
                        ));
                    }
                    done.extend(value);
                    after
                }
                None => {
                    done += "${";
                    after
                }
            };
        }
        done + rest
    }
}
