//! The race for a Budget, with agents' pods spread over two gateway pods.

use cadre_harness::{Cluster, Company, HOME};
use serde_json::json;

use crate::budgets::race;

#[tokio::test]
#[ignore = "needs tests/cluster/run"]
async fn two_hundred_turns_on_two_replicas_spend_the_cap_and_no_more() {
    let cluster = Cluster::installed().await;
    let company = Company::on(&cluster).await;
    let model = company.staff(race::API, json!({})).await;
    race::prepare(&company, &model).await;
    race::turns(&company, &[&cluster.url]).await;
    race::assert_spent_to_the_cap(&company, &model).await;
    let replicas = format!(
        "select count(distinct lease) from calls join tenants t on t.id = tenant where namespace = '{}'",
        company.name
    );
    assert_eq!(
        cluster
            .kubectl(
                &[
                    "-n",
                    HOME,
                    "exec",
                    "cadre-postgresql-0",
                    "--",
                    "psql",
                    "-Atc",
                    &replicas
                ],
                ""
            )
            .await
            .unwrap(),
        "2"
    );
}
