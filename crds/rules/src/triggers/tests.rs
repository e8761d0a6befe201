use proptest::prelude::*;

use super::*;
use crate::{Objects, testing::parse};

fn trigger(webhook: Value, issue: Value) -> Trigger {
    let mut spec = json!({"webhook": webhook, "issue": issue});
    spec["webhook"]["secretRef"] = json!({"name": "hook"});
    Trigger::new("alerts", parse(spec))
}

#[test]
fn a_template_is_filled_in_one_pass() {
    let issue = json!({
        "title": "{{ body.labels.app.kubernetes.io/name }}: {{body.alerts.0.text}}{{body.none}}",
        "description": "See {{body.count}} and {{ .Values }}.",
    });
    let body = json!({
        "labels": {"app.kubernetes.io/name": "shop"},
        "alerts": [{"text": "is\n{{body.count}}"}],
        "count": 3,
    });
    let issue = Filing::of_webhook(&trigger(json!({}), issue), &body).issue;
    assert_eq!(issue.title, "shop: is {{body.count}}");
    let description = issue.description.unwrap();
    assert!(description.starts_with("See 3 and {{ .Values }}.\n\nThe trigger alerts"));
}

#[test]
fn the_usual_title_is_the_events_own_or_else_names_the_trigger() {
    let title = |body| {
        let filing = Filing::of_webhook(&trigger(json!({}), json!({})), &body);
        filing.issue.title
    };
    assert_eq!(title(json!({"title": "Disk full"})), "Disk full");
    assert_eq!(title(json!([])), "An event of the trigger alerts");
}

#[test]
fn match_compares_texts_and_a_missing_field_never_matches() {
    let wanted = json!({"match": {"status": "firing", "issue.draft": "false"}});
    let webhook = trigger(wanted, json!({})).spec.webhook.unwrap();
    let firing = json!({"status": "firing", "issue": {"draft": false}});
    assert_eq!(mismatch(&webhook, &firing), None);
    let partial = json!({"status": "firing"});
    assert_eq!(mismatch(&webhook, &partial), Some("issue.draft"));
}

#[test]
fn events_are_one_matter_only_with_the_whole_key_and_the_same_trust() {
    let mut spec = trigger(json!({"key": "{{body.a}}{{body.b}}"}), json!({})).spec;
    let body = json!({"a": "x", "b": "yz"});
    let first = matter(&spec, &body);
    assert!(first.is_some());
    assert_eq!(matter(&spec, &json!({"a": "x", "b": "yz", "c": 1})), first);
    assert_ne!(matter(&spec, &json!({"a": "xy", "b": "z"})), first);
    assert_eq!(matter(&spec, &json!({"a": "x"})), None);
    spec.trusted = Some(true);
    assert_ne!(matter(&spec, &body), first);
}

#[test]
fn hidden_text_is_removed_however_it_is_hidden() {
    for (given, shown) in [
        ("a<!-- x -->b", "ab"),
        ("a<!\u{200b}-- x -->b", "ab"),
        ("a<!<!-- x -->-- y -->b", "ab"),
        ("a<!-- never closed", "a"),
        ("a\u{e0041}\u{202e}\u{fe0f}\0\r\nb\té", "a\nb\té"),
    ] {
        assert_eq!(text::visible(given), shown);
    }
}

#[test]
fn a_misspelt_placeholder_and_a_missing_object_are_named() {
    let view = CompanyView::new(Objects::default());
    let problem = |issue| {
        let spec = trigger(json!({}), issue).spec;
        check(&view, &spec).unwrap_err().to_string()
    };
    assert!(problem(json!({"title": "{{status}}"})).starts_with("issue.title has {{status}},"));
    assert!(problem(json!({"assignee": "sre"})).starts_with("agent sre does not exist"));
    assert!(problem(json!({"repository": "web"})).starts_with("Repository web does not exist"));
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn any_event_makes_an_issue_that_fits_and_a_payload_that_is_all_quoted(
        piece in "(<!--|-->|<!|--|é|\u{200b}|\u{2028}|\n| |\"|a){0,12}",
        times in prop::sample::select(vec![1, 2, 3000]),
    ) {
        let text = piece.repeat(times);
        let issue = json!({"description": "{{body.title}}"});
        let body = json!({"title": text, "body": text});
        let forge_issue = ForgeIssueRef { repository: "web".into(), number: 1 };
        let trigger = trigger(json!({}), issue);
        for filing in [
            Filing::of_webhook(&trigger, &body),
            Filing::of_label(&trigger, &body, forge_issue),
        ] {
            let title = filing.issue.title;
            prop_assert!(!title.trim().is_empty() && title.chars().count() <= 256);
            let description = filing.issue.description.unwrap();
            prop_assert!(description.len() <= 65_536);
            let hides_text = description.contains("<!--") || description.contains('\u{200b}');
            prop_assert!(!hides_text);
            let (_, payload) = filing.comment.split_once('\n').unwrap();
            prop_assert!(payload.len() <= 16 << 10);
            prop_assert!(payload.lines().all(|line| line.starts_with('>')));
        }
    }
}
