//! A person finds their own Issues, and works on them.

use cadre_harness::Company;
use serde_json::json;

use super::{API, page, signed_in};
use crate::issues::await_phase;

#[tokio::test]
async fn mine_has_only_my_issues_and_i_can_finish_one() {
    let (company, _model) = Company::staffed(API, json!({})).await;
    let mine = json!({"title": "Sign the lease", "assigneeUser": "admin"});
    let kims = json!({"title": "Call the bank", "assigneeUser": "kim@example.com"});
    company
        .put(&[("Issue", "lease", mine), ("Issue", "bank", kims)])
        .await;
    await_phase(&company, "lease", "todo").await;
    await_phase(&company, "bank", "todo").await;
    let browser = signed_in(&company).await;

    browser.open(&page(&company, "issues")).await;
    browser.sees(".board", "kim@example.com").await;
    browser.click("Mine").await;
    browser.sees("main", "assigned to you").await;
    assert!(!browser.text(".board").await.contains("Call the bank"));
    browser.click("Sign the lease").await;
    browser.click("Mark as done").await;
    await_phase(&company, "lease", "done").await;
}
