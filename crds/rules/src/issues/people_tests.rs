use IssuePhase::*;
use proptest::{collection::vec, prelude::*};
use serde_json::{Value, json};

use super::*;
use crate::{
    Assignee, NameError, Objects, PeopleProblem,
    testing::{object, parse, seeded},
};

const SAM: &str = "sam@example.com";
const CEO: Actor = Actor::Agent {
    name: "ceo",
    run: "run",
};

fn company(spec: Value) -> CompanyView {
    let shown = |name: &str| json!({"reportsTo": "ceo", "identity": {"name": name}});
    CompanyView::new(Objects {
        company: Some(object("default", spec)),
        agents: vec![
            object("ceo", json!({"role": "ceo"})),
            object("cto", shown("Ada")),
            object("cfo", shown("Ada  Lovelace")),
            object("dev", shown("José")),
            object("dev-2", shown("하루")),
            object("engineer", shown("Νίκος")),
            object("qa", shown("Alex")),
            object("ops", shown("alex")),
            object("mimic", shown("CTO")),
            object("gone", json!({"state": "terminated"})),
        ],
        ..Objects::default()
    })
}

fn view() -> CompanyView {
    company(json!({"people": [{"name": "sam", "user": SAM}]}))
}

fn mentioned(view: &CompanyView, text: &str) -> String {
    let found = view.mentioned_in(text);
    let names = found.iter().filter_map(|it| it.agent().or(it.user()));
    Vec::from_iter(names).join(" ")
}

struct Case {
    view: CompanyView,
    spec: cadre_crds::IssueSpec,
    progress: Progress,
}

impl Case {
    fn new(spec: Value) -> Self {
        let spec = parse(spec);
        let mut progress = Progress::default();
        progress.follow(&spec);
        Self {
            view: view(),
            spec,
            progress,
        }
    }

    fn sams() -> Self {
        Self::new(json!({"title": "Sign", "assigneeUser": SAM}))
    }

    /// The CEO has filed the Issue, and no strategy is approved.
    fn by<'a>(&'a mut self, actor: Actor<'a>) -> IssueEdit<'a> {
        IssueEdit {
            view: &self.view,
            spec: &self.spec,
            filed_by: Some("ceo"),
            hindrance: Some(Hindrance::StrategyNotApproved),
            actor,
            progress: &mut self.progress,
        }
    }

    fn turns(&mut self) -> u32 {
        let context = IssueContext {
            timer_due: true,
            ..IssueContext::default()
        };
        self.progress.advance(&context, |_| true);
        self.progress.turn.number
    }
}

#[test]
fn mentions_are_found_as_people_write_them() {
    let view = view();
    for (text, wanted) in [
        (
            "@CTO, ask (@dev-2) or **@sam**.",
            "cto dev-2 sam@example.com",
        ),
        ("[@Ada](agent://acme.cfo?icon=a)", "cfo"),
        ("@ada: and @ADA LOVELACE's sums", "cfo cto"),
        ("@Ada Lovelaces", "cto"),
        ("@JOSE\u{301}! @ΝΊΚΟΣ", "dev engineer"),
        ("안녕@ceo님, ＠하루야", "ceo dev-2"),
        ("@cto/@cfo", "cfo cto"),
        ("Done.@sam@example.com", SAM),
        ("- `code` @cto\n\n> @dev", "cto dev"),
    ] {
        assert_eq!(mentioned(&view, text), wanted, "{text}");
    }
}

#[test]
fn code_addresses_and_unclear_names_mention_nobody() {
    let view = view();
    for text in [
        "`@cto` and ``a ` @cto`` and <code>@cto</code>",
        "```python\n@cto\n```",
        "~~~\n[a](agent://acme.cto)",
        "Look:\n\n    @cto\n",
        "<!-- @cto -->",
        "ada@cto ada_@cto josé@cto 하루@cto.com <ada@cto.com>",
        "https://example.com/@cto example.com/a,@cto <https://example.com?u=@cto>",
        "[a](https://example.com/@cto) node_modules/@dev @dev/kit @cto@example.social",
        "@ctos @dev-3 @dev_2 @josée @ cto",
        "@Alex @gone @nobody",
    ] {
        assert_eq!(mentioned(&view, text), "", "{text}");
    }
}

#[test]
fn an_assignee_is_found_by_any_name_and_a_typo_gets_the_nearest() {
    let view = view();
    let find = |name| view.find_assignee(name, Some("admin"));
    for name in ["sam", " @Sam", SAM] {
        assert_eq!(find(name), Ok(Assignee::Person(SAM.into())));
    }
    for name in ["me", "admin"] {
        assert_eq!(find(name), Ok(Assignee::Person("admin".into())));
    }
    assert_eq!(find("Ada"), Ok(Assignee::Agent("cto".into())));
    assert_eq!(find("alex"), Err(NameError::Ambiguous("alex".into())));
    assert!(find("gone").is_err() && find("sam@exmaple.com").is_err());
    let refusal = find("enginer").unwrap_err().to_string();
    assert!(refusal.contains("agents: engineer, "), "{refusal}");
    assert!(refusal.ends_with("people: sam"), "{refusal}");
    assert_eq!(
        view.check_agent("sam"),
        Err(NameError::NotAnAgent("sam".into()))
    );

    let unlisted = company(json!({}));
    assert!(unlisted.find_assignee(SAM, Some("admin")).is_ok());
    assert!(unlisted.find_assignee(SAM, None).is_err());
}

#[test]
fn a_taken_name_and_a_recipient_who_is_not_listed_are_reported() {
    assert_eq!(view().people_problem(), None);
    let taken = company(json!({"people": [{"name": "CEO", "user": SAM}]}));
    assert_eq!(
        taken.people_problem(),
        Some(PeopleProblem::NameTaken("CEO".into()))
    );
    assert_eq!(mentioned(&taken, "@ceo"), "");
    let stray = company(json!({"notify": [{"channel": "bot", "to": "1", "person": "kim"}]}));
    assert_eq!(
        stray.people_problem(),
        Some(PeopleProblem::PersonNotFound("kim".into()))
    );
}

#[test]
fn a_person_moves_their_issue_and_no_agent_gets_a_turn() {
    let mut case = Case::sams();
    assert_eq!(case.progress.untold_person(), Some(SAM));
    case.progress.people_news.told_handover = case.progress.people_news.handovers;
    assert!(!case.progress.follow_allowance(true));
    assert!(case.by(Actor::Board).move_to(InReview).is_err());
    for phase in [InProgress, Todo, Blocked, Done] {
        case.by(Actor::Board).move_to(phase).unwrap();
        assert_eq!((case.progress.phase, case.turns()), (phase, 0));
        assert_eq!(case.progress.untold_person(), None);
    }
    case.by(Actor::Board).move_to(Todo).unwrap();
    assert_eq!(case.progress.untold_person(), Some(SAM));

    let mut unassigned = Case::new(json!({"title": "Sign"}));
    assert!(unassigned.by(CEO).move_to(Done).is_err());
    unassigned.by(Actor::Board).move_to(Done).unwrap();
}

#[test]
fn only_the_board_hands_work_between_agents_and_people_and_a_sync_undoes_nothing() {
    let mut case = Case::new(json!({"title": "Sign", "assignee": "dev"}));
    case.by(Actor::Board).comment("Soon, please.");
    assert!(case.by(CEO).hand_to_person(SAM).is_err());
    case.by(Actor::Board).hand_to_person(SAM).unwrap();
    case.progress.follow(&case.spec);
    assert_eq!(case.turns(), 0);
    assert_eq!(case.progress.untold_person(), Some(SAM));
    let mut by_ceo = case.by(CEO);
    by_ceo.filed_by = None;
    assert!(by_ceo.is_visible());
    let dev = Actor::Agent {
        name: "dev",
        run: "run",
    };
    assert!(!case.by(dev).is_visible());

    case.by(Actor::Board).hand_to("cto").unwrap();
    assert_eq!(case.progress.assignee_user, None);
    assert_eq!(case.turns(), 1);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, ..seeded() })]

    #[test]
    fn an_agent_can_do_nothing_to_a_persons_issue_but_cancel_it(moves in vec(0..12usize, 1..6)) {
        let phases = [Backlog, Todo, InProgress, InReview, Done, Blocked, Cancelled];
        let mut case = Case::sams();
        for kind in moves {
            let mut issue_edit = case.by(CEO);
            issue_edit.hindrance = None;
            let _ = match kind {
                7 => issue_edit.check_out(&phases),
                8 => issue_edit.release(),
                9 => issue_edit.hand_to("ceo"),
                10 => issue_edit.ask_board(),
                11 => issue_edit.wait_for(&["other".into()]),
                _ => issue_edit.move_to(phases[kind]),
            };
            prop_assert!(matches!(case.progress.phase, Todo | Cancelled));
            prop_assert_eq!(case.progress.assignee_user.as_deref(), Some(SAM));
            prop_assert_eq!(case.turns(), 0);
        }
    }

    #[test]
    fn no_text_in_a_fence_mentions_anyone(text in "(@cto|@Ada|[ @/.é하\n*<>]){0,30}") {
        let view = view();
        prop_assert_eq!(mentioned(&view, &format!("```\n{text}\n```")), "");
        let after_prose = mentioned(&view, &format!("@sam {text}"));
        prop_assert!(after_prose.contains(SAM));
    }
}
