//! What `cadre` reads.

use cadre_harness::{Company, assert_has};

use super::MIB;
use crate::imports::{folder, import};

/// What it limits, the limit, what is said past it, and the files for a given size.
type Limit<'a> = (
    &'a str,
    usize,
    &'a str,
    &'a dyn Fn(usize) -> Vec<(String, String)>,
);

#[tokio::test]
async fn a_file_is_refused_just_past_each_limit_and_not_at_it() {
    let main = |text: String| ("openclaw.json".to_owned(), text);
    let chain = |depth: usize| {
        let link = |place: usize| {
            if place < depth {
                format!("{{$include: '{}'}}", place + 1)
            } else {
                "{}".into()
            }
        };
        (1..=depth)
            .map(|place| (place.to_string(), link(place)))
            .chain([main(link(0))])
            .collect()
    };
    let skill = |size: usize| {
        let front = "---\nname: a\ndescription: A\n---\n";
        let text = front.to_owned() + &"a".repeat(size - front.len());
        vec![
            ("COMPANY.md".into(), "---\nname: A\n---\n".into()),
            ("skills/a/SKILL.md".into(), text),
        ]
    };
    let limits: [Limit; 5] = [
        // It is not parsed, which would take a debug build a minute.
        ("a file", 64 * MIB, "larger than 64 MiB", &|size| {
            vec![main("[".repeat(size))]
        }),
        ("brackets", 200, "nests more than", &|size| {
            vec![main("{a:".repeat(size) + "1" + &"}".repeat(size))]
        }),
        ("includes in one another", 10, "at most 10 deep", &chain),
        ("files", 1000, "to 1000 files", &|size| {
            vec![
                main(format!("{{$include: [{}]}}", "'a',".repeat(size - 1))),
                ("a".into(), "{}".into()),
            ]
        }),
        ("a skill", 200 << 10, "larger than 200 KiB", &skill),
    ];
    for (what, limit, refusal, files) in limits {
        for size in [limit, limit + 1] {
            let files = files(size);
            let root = folder(&Vec::from_iter(
                files.iter().map(|(name, text)| (&**name, &**text)),
            ));
            let source = if root.join("COMPANY.md").exists() {
                "paperclip"
            } else {
                "openclaw"
            };
            let report = import(&[source, root.to_str().unwrap()], &[]).await.report;
            assert_eq!(
                report.contains(refusal),
                size > limit,
                "{what}, at {size}: {report:.500}"
            );
        }
    }

    let company = Company::new().await;
    let set = async |size: usize| {
        company
            .cadre(
                &["credential", "set", "a", "--from-stdin"],
                &"a".repeat(size),
            )
            .await
    };
    set(16 << 10).await.unwrap();
    assert_has(set((16 << 10) + 1).await.unwrap_err(), "at most 16 KiB");
}
