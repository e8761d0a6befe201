//! An installation of the previous release is upgraded, rolled back and upgraded again.

use std::path::PathBuf;

use cadre_harness::{Cluster, Company, HOME, assert_has, until};
use serde_json::json;

use super::{GATEWAY, image_of, spent, staff_priced, traffic::Traffic};
use crate::tools::sh;

#[tokio::test]
#[ignore = "needs scripts/test-operations"]
async fn the_previous_release_keeps_its_companies_and_loses_no_message() {
    let previous = PathBuf::from(std::env::var_os("CADRE_PREVIOUS").unwrap());
    let chart = previous.with_file_name("source/charts/cadre");
    let mut cluster = Cluster::bare();
    Company::existing(&cluster, HOME)
        .await
        .create_namespace()
        .await;
    let install = [
        "install",
        "cadre",
        chart.to_str().unwrap(),
        "--wait",
        "--set=image.tag=previous",
    ];
    cluster.helm(&install).await.unwrap();
    cluster.find_gateway().await;
    let home = Company::existing(&cluster, HOME).await;
    let password = home.get("secrets/cadre-postgresql").await["data"].take();

    let sleeper = Company::on(&cluster).await;
    let sleepers_model = staff_priced(&sleeper, json!({"sleepAfter": "1s"})).await;
    sh(&sleeper, &sleepers_model, "echo kept >file").await;
    let company = Company::on(&cluster).await;
    let model = staff_priced(&company, json!({})).await;
    let runs_on = async |tag: &str| {
        let image = json!(format!("localhost/cadre:{tag}"));
        until("the agent's image", image, async || {
            image_of(&company, "main").await
        })
        .await;
    };

    let traffic = Traffic::default();
    let havoc = async {
        // Not even the controller starts, so nobody makes the database's certificate.
        let absent = [
            "--set=image.tag=absent",
            "--timeout=45s",
            "--rollback-on-failure",
        ];
        let meanwhile = async {
            home.await_field("pods/cadre-postgresql-0", "/spec/volumes/2/name", "tls")
                .await;
            traffic.more_replies("with no controller").await;
            assert_eq!(
                home.get("pods/cadre-postgresql-0").await["spec"]["volumes"][2]["name"],
                "tls"
            );
        };
        let (upgrade, ()) = tokio::join!(cluster.try_install(&absent), meanwhile);
        assert_has(upgrade.unwrap_err(), "rolled back");

        let broken = [
            "--set=image.tag=broken",
            "--timeout=60s",
            "--rollback-on-failure",
        ];
        assert_has(
            cluster.try_install(&broken).await.unwrap_err(),
            "rolled back",
        );
        home.await_condition(GATEWAY, "Ready", "True Reconciled")
            .await;
        runs_on("previous").await;
        traffic.more_replies("after a failed upgrade").await;

        // The values of the previous release lack all that is new.
        cluster
            .install(&["--reuse-values", "--set-string=image.tag=1"])
            .await;
        assert_eq!(
            home.get(GATEWAY).await["status"]["image"],
            "localhost/cadre:1"
        );
        runs_on("1").await;
        traffic.more_replies("after the upgrade").await;

        cluster
            .tool(
                "helm",
                &["rollback", "cadre", "1", "--wait", "-n", HOME],
                "",
            )
            .await
            .unwrap();
        runs_on("previous").await;
        home.kubectl(&["rollout", "status", "deployment/cadre-gateway"])
            .await
            .unwrap();
        traffic.more_replies("after the rollback").await;

        cluster.install(&[]).await;
        runs_on("1").await;
    };
    traffic.during(&company, &model, havoc).await;

    assert_eq!(home.get("secrets/cadre-postgresql").await["data"], password);
    assert!(spent(&sleeper).await > 0);
    assert_eq!(sh(&sleeper, &sleepers_model, "cat file").await, "kept\n");
    let gateway = format!("system:serviceaccount:{HOME}:cadre-gateway");
    let system = Company::existing(&cluster, "kube-system").await;
    assert!(!system.allows(&gateway, &["list", "secrets"]).await);
}
