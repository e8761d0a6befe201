//! A database that has lost its rows, or whose rows have lost their namespace.

use cadre_harness::{Company, Instance, Process, assert_has, cadre, free_port, scratch};
use serde_json::json;

use super::{API, host};

const GATEWAY: &str = "cadregateways/default";

#[tokio::test]
async fn an_empty_database_is_left_untouched_until_the_host_decides() {
    let up = Instance::start(&["--empty"], &[]);
    let home = host(&up, json!({"replicas": 0})).await;
    let company = Company::on(&up).await;
    let _model = company.staff(API, json!({})).await;
    company.say("before").await;
    let first = sqlx::PgPool::connect(&up.database_uri("postgres"))
        .await
        .unwrap();
    sqlx::query("create database empty")
        .execute(&first)
        .await
        .unwrap();

    let start = |database: &str, flags: &[&str]| {
        let address = format!("--address=127.0.0.1:{}", free_port());
        let mut command = cadre(&[
            "gateway",
            "--identity=second",
            &address,
            "--metrics-address=127.0.0.1:0",
        ]);
        command
            .args(flags)
            .env("KUBECONFIG", up.dir.join("pki/gateway.kubeconfig"));
        command.env("CADRE_DATABASE_URI", up.database_uri(database));
        Process::spawn(&mut command, scratch("gateway").join("log"))
    };
    let refused = start("absent", &[]);
    let message = home
        .await_condition(GATEWAY, "DatabaseReady", "False DatabaseRefused")
        .await;
    assert_has(message, r#"database "absent" does not exist"#);
    drop(refused);
    let held = start("empty", &["--start-empty-until=2020-01-01"]);
    assert_has(
        home.await_condition(GATEWAY, "Ready", "False DatabaseEmpty")
            .await,
        &company.name,
    );
    let pool = sqlx::PgPool::connect(&up.database_uri("empty"))
        .await
        .unwrap();
    let tables = sqlx::query("select from pg_tables where schemaname = 'public'");
    assert!(tables.fetch_all(&pool).await.unwrap().is_empty());
    drop(held);
    let mut allowed = start("empty", &["--start-empty-until=2999-01-01"]);
    allowed.await_line("serving");
    home.await_condition(GATEWAY, "Ready", "True Reconciled")
        .await;
    drop(allowed);

    // A namespace that is made again inherits nothing, and the host hears that it could.
    company
        .kubectl(&["delete", "namespace", &company.name])
        .await
        .unwrap();
    company.create_namespace().await;
    company.put(&[("Agent", "main", json!({}))]).await;
    assert_has(
        home.await_condition(GATEWAY, "TenantsBound", "False FormerTenant")
            .await,
        &company.name,
    );
    company.cadre(&["tenant", "adopt"], "").await.unwrap();
    home.await_condition(GATEWAY, "TenantsBound", " ").await;
    let again = company.cadre(&["tenant", "adopt"], "").await;
    assert_has(again.unwrap_err(), "has its past already");
}
