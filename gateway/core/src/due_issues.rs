//! Holds the Issues that a worker has yet to look at, company by company.

use std::{
    collections::{BTreeSet, HashMap},
    time::Instant,
};

use indexmap::IndexMap;
use parking_lot::Mutex;
use tokio::sync::Notify;
use uuid::Uuid;

/// A longer selection becomes one of all Issues. That bounds the memory of a replica that does not
/// lead, and so never takes any.
const MOST_ENTRIES: usize = 1000;

/// Selects some of a company's Issues.
#[derive(Debug, Default, PartialEq)]
pub struct Selection {
    pub is_all: bool,
    /// This stays true when the names give way to `is_all`. It shows that the company has had an
    /// Issue, even if all are deleted by now.
    pub has_named_any: bool,
    pub names: BTreeSet<String>,
    /// These messages have settled, which selects the Issues that they were for.
    pub messages: Vec<Uuid>,
}

impl Selection {
    pub fn all() -> Self {
        Self {
            is_all: true,
            ..Self::default()
        }
    }

    pub fn named(names: impl IntoIterator<Item = String>) -> Self {
        let names = BTreeSet::from_iter(names);
        Self {
            has_named_any: !names.is_empty(),
            names,
            ..Self::default()
        }
    }

    pub fn of_messages(messages: Vec<Uuid>) -> Self {
        Self {
            messages,
            ..Self::default()
        }
    }

    fn add(&mut self, other: Self) {
        self.has_named_any |= other.has_named_any;
        self.names.extend(other.names);
        self.messages.extend(other.messages);
        self.is_all |= other.is_all || self.names.len() + self.messages.len() > MOST_ENTRIES;
        if self.is_all {
            self.messages.clear();
            self.names.clear();
        }
    }
}

/// The key is a namespace. The company that has waited longest comes first.
#[derive(Default)]
pub struct DueIssues {
    companies: Mutex<IndexMap<String, Selection>>,
    added: Notify,
}

impl DueIssues {
    pub fn add(&self, namespace: &str, selection: Selection) {
        let mut companies = self.companies.lock();
        let due = companies.entry(namespace.into()).or_default();
        due.add(selection);
        self.added.notify_one();
    }

    /// Takes the first company whose namespace is not busy.
    pub fn take_next(&self, is_busy: impl Fn(&str) -> bool) -> Option<(String, Selection)> {
        let mut companies = self.companies.lock();
        let place = companies.keys().position(|namespace| !is_busy(namespace))?;
        companies.shift_remove_index(place)
    }

    pub fn take(&self) -> IndexMap<String, Selection> {
        std::mem::take(&mut self.companies.lock())
    }

    pub async fn added(&self) {
        self.added.notified().await;
    }
}

/// Holds the Issues that are to be looked at later, each with its time.
#[derive(Default)]
pub struct IssueAlarms {
    /// The key is a namespace and an Issue's name.
    times: Mutex<HashMap<(String, String), Instant>>,
}

impl IssueAlarms {
    /// Sets the Issue's alarm, unless it has an earlier one.
    pub fn set(&self, namespace: &str, name: &str, when: Instant) {
        let mut times = self.times.lock();
        let time = times.entry((namespace.into(), name.into())).or_insert(when);
        *time = when.min(*time);
    }

    /// Takes the namespace and the name of each Issue whose time has come.
    pub fn take_due(&self, now: Instant) -> Vec<(String, String)> {
        let mut times = self.times.lock();
        let due = times.extract_if(|_, when| *when <= now);
        due.map(|(issue, _)| issue).collect()
    }
}

#[test]
fn an_alarm_goes_off_once_at_the_earliest_of_its_times() {
    let alarms = IssueAlarms::default();
    let start = Instant::now();
    let after = |seconds| start + std::time::Duration::from_secs(seconds);
    for seconds in [60, 5, 3600] {
        alarms.set("acme", "soon", after(seconds));
    }
    alarms.set("acme", "late", after(7200));

    assert!(alarms.take_due(after(4)).is_empty());
    assert_eq!(alarms.take_due(after(5)), [("acme".into(), "soon".into())]);
    assert!(alarms.take_due(after(3600)).is_empty());
}

#[test]
fn companies_keep_their_order_and_a_long_selection_becomes_all() {
    let due = DueIssues::default();
    let named = |name: &str| Selection::named([name.into()]);
    for number in 0..=MOST_ENTRIES {
        due.add("large", named(&format!("issue-{number}")));
        due.add("small", named("one"));
        due.add("late", named("two"));
    }
    let next = due.take_next(|namespace| namespace == "large");
    assert_eq!(next, Some(("small".into(), named("one"))));
    let (namespace, selection) = due.take_next(|_| false).unwrap();
    assert_eq!(namespace, "large");
    assert!(selection.is_all && selection.has_named_any && selection.names.is_empty());
}
