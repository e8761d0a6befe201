//! `cadre crds`, `cadre route` and `cadre chat`.

use std::fs;

use serde::Deserialize;
use serde_json::{Value, json};

use cadre_harness::{Act, Company, assert_has, cadre, repository, run, scratch};

#[tokio::test]
async fn the_committed_definitions_are_current_and_document_every_field() {
    let printed = run(&mut cadre(&["crds"]), "").await.unwrap();
    let gateway = run(&mut cadre(&["crds", "cadregateway"]), "")
        .await
        .unwrap();
    let reference = run(&mut cadre(&["crds", "--markdown"]), "").await.unwrap();
    assert_has(&reference, "| **`spec.agent`** | string (");
    for (file, wanted) in [
        ("docs/reference.md", &reference),
        ("crds/crds.yaml", &printed),
        ("charts/cadre/definitions.yaml", &printed),
        ("charts/cadre/crds/cadregateway.yaml", &gateway),
    ] {
        assert!(
            fs::read_to_string(repository().join(file))
                .unwrap()
                .trim_end()
                == wanted,
            "{file} is out of date; run scripts/generate-crds"
        );
    }

    fn check(path: &str, schema: &Value) {
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            assert!(
                field["description"].is_string(),
                "{path}.{name} has no description"
            );
            [field, &field["items"], &field["additionalProperties"]]
                .iter()
                .for_each(|part| check(&format!("{path}.{name}"), part));
        }
    }
    for document in serde_yaml::Deserializer::from_str(&printed) {
        let spec = &Value::deserialize(document).unwrap()["spec"];
        check(
            spec["names"]["kind"].as_str().unwrap(),
            &spec["versions"][0]["schema"]["openAPIV3Schema"],
        );
        assert!(spec["scope"] == "Cluster" || spec["names"]["categories"] == json!(["cadre"]));
    }
}

pub(crate) async fn route(manifests: impl AsRef<[u8]>, message: &Value) -> Result<Value, String> {
    let printed = run(
        &mut cadre(&[
            "route",
            "-f",
            "-",
            "-o",
            "json",
            "--message",
            &message.to_string(),
        ]),
        manifests,
    )
    .await?;
    Ok(printed.parse().unwrap())
}

#[tokio::test]
async fn routing_agrees_with_openclaw_in_every_case_after_import() {
    let cases: Vec<Value> = serde_json::from_str(include_str!("../cases/routing.json")).unwrap();
    assert_eq!(cases.len(), 36);
    for case in cases {
        let route = route(
            run(
                &mut cadre(&["import", "openclaw", "-"]),
                case["config"].to_string(),
            )
            .await
            .unwrap(),
            &case["message"],
        )
        .await
        .unwrap();
        let key = route["sessionKey"].as_str().unwrap().to_lowercase();
        assert_eq!(
            json!({"agentId": route["agentId"], "matchedBy": route["matchedBy"], "sessionKey": key}),
            case["expect"],
            "{}",
            case["name"]
        );
    }
}

#[tokio::test]
async fn a_route_is_the_same_from_a_cluster_a_folder_and_any_editors_file() {
    let message =
        json!({"channel": "api", "accountId": "website", "peer": {"kind": "direct", "id": 1042}});
    let session = "agent:concierge:api:website:direct:1042";
    let expected = json!({"agentId": "concierge", "matchedBy": "binding.peer", "sessionKey": session, "binding": "largest-customer"});
    let clean = fs::read_to_string(repository().join("examples/support-desk.yaml")).unwrap();
    let company = Company::new().await;
    company.apply(&clean).await;
    let exported = company
        .kubectl(&["get", "cadre", "-o", "yaml"])
        .await
        .unwrap();
    let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for file in [
        format!("---\n{clean}\n---\n\n").into_bytes(),
        windows.into_bytes(),
        utf16,
        exported.into_bytes(),
    ] {
        assert_eq!(route(file, &message).await.unwrap(), expected);
    }
    let examples = repository().join("examples/support-desk.yaml");
    let folder = scratch("manifests");
    fs::copy(examples, folder.join("desk.yml")).unwrap();
    fs::write(folder.join("README.md"), "# Not: a: manifest").unwrap();
    for source in [&[][..], &["-f", folder.to_str().unwrap()]] {
        let printed = company
            .cadre(
                &[
                    &["route", "-o", "json", "--message", &message.to_string()],
                    source,
                ]
                .concat(),
                "",
            )
            .await;
        assert_eq!(printed.unwrap().parse::<Value>().unwrap(), expected);
    }

    for (from, to, cause) in [
        (
            "\"1042\"",
            "1042",
            "spec.match.peer.id: invalid type: integer `1042`, expected a string; put it in quotes",
        ),
        ("  name: ", "\tname: ", "line 6 is indented with a tab"),
        (
            "    accountId",
            "    acountId",
            "spec.match.acountId is not a known field",
        ),
    ] {
        assert_has(
            route(clean.replace(from, to), &message).await.unwrap_err(),
            cause,
        );
    }
    assert_has(
        route(&clean, &json!({"peer": {}})).await.unwrap_err(),
        "missing field",
    );
}

#[tokio::test]
async fn chat_takes_words_or_standard_input_and_goes_on_with_its_session() {
    let (company, model) = Company::staffed("openai-completions", json!({})).await;
    assert_eq!(
        company
            .cadre(&["chat", "main", "two", "words"], "")
            .await
            .unwrap(),
        "echo: two words"
    );
    assert_eq!(
        company
            .cadre(&["chat", "main"], "two\nlines\n")
            .await
            .unwrap(),
        "echo: two\nlines"
    );
    assert_eq!(model.last().messages.len(), 3);
    let both = company.cadre(&["chat", "main", "Review this", "-"], "a diff\n");
    assert_eq!(both.await.unwrap(), "echo: Review this\n\na diff");
    company
        .cadre(&["chat", "main", "--session", "other", "hi"], "")
        .await
        .unwrap();
    assert_eq!(model.last().messages.len(), 1);

    assert_has(
        company
            .cadre(&["chat", "nobody", "hi"], "")
            .await
            .unwrap_err(),
        "agent nobody does not exist",
    );
    model.will([Act::Refuse(402, json!({"message": "Pay\u{1b}[2J up"}))]);
    assert_has(
        company
            .cadre(&["chat", "main", "hi"], "")
            .await
            .unwrap_err(),
        "Pay[2J up",
    );
    let nowhere = format!("--gateway=http://127.0.0.1:{}", cadre_harness::free_port());
    assert_has(
        company
            .cadre(&["chat", "main", "hi", &nowhere], "")
            .await
            .unwrap_err(),
        "cannot reach the gateway",
    );
    assert_has(
        run(&mut cadre(&["chat", "main", "hi"]), "")
            .await
            .unwrap_err(),
        "run `cadre up`",
    );
}

#[test]
fn the_program_is_position_independent() {
    const SHARED_OBJECT: [u8; 2] = 3u16.to_le_bytes();
    let mut header = [0; 18];
    std::io::Read::read_exact(
        &mut std::fs::File::open(cadre_harness::binary()).unwrap(),
        &mut header,
    )
    .unwrap();
    assert_eq!(header[16..], SHARED_OBJECT, "the type in the ELF header");
}
