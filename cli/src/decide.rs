//! `cadre approve`, `reject` and `revise`. Each is a patch, made with the person's own rights.

use std::io::{self, Write};

use anyhow::{Result, bail, ensure};
use cadre_crds::{Approval, Decision};
use cadre_rules::approvals;
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use kube::{
    Api, ResourceExt,
    api::{Patch, PatchParams, PostParams},
};
use serde_json::json;

use crate::{
    connect::{Cluster, fetch},
    output::harmless,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The Approval's name.
    approval: String,
    /// What to tell the requester.
    #[arg(short = 'm', long)]
    note: Option<String>,
    /// The revision that you have read. It is needed once a proposal has been resubmitted.
    #[arg(long)]
    revision: Option<i32>,
    #[command(flatten)]
    cluster: Cluster,
}

impl Args {
    pub(crate) async fn run(self, decision: Decision) -> Result<()> {
        let client = self.cluster.client().await?;
        let (api, approval) = fetch::<Approval>(&client, &self.approval).await?;
        let name = approval.name_any();
        let spec = &approval.spec;
        let word = |decision| match decision {
            Decision::Approved => "approved",
            Decision::Rejected => "rejected",
            _ => "sent back for revision",
        };
        if let Some(made) = spec.decision
            && made != Decision::RevisionRequested
        {
            ensure!(
                made == decision,
                "Approval {name} is {}, which is final",
                word(made)
            );
            return Ok(writeln!(
                io::stdout(),
                "approval/{name} is {} already",
                word(made)
            )?);
        }
        let revision = spec.revision.unwrap_or(1);
        if self.revision.unwrap_or(1) != revision {
            let proposal = harmless(&serde_yaml::to_string(spec)?);
            bail!(
                "the proposal is at revision {revision}; read it, and decide with --revision \
                 {revision}:\n\n{proposal}"
            );
        }
        // An approval is final, so one that cannot be carried out is better sent back.
        if decision == Decision::Approved
            && let Some(obstacle) = approvals::obstacle(&approval)
        {
            bail!("it cannot be carried out: {obstacle}\nSend it back with `cadre revise {name}`");
        }
        let caller = Api::<SelfSubjectReview>::all(client)
            .create(&PostParams::default(), &Default::default())
            .await?;
        let user = caller.status.and_then(|status| status.user_info?.username);
        let decided = json!({
            "decision": decision,
            "decidedBy": user,
            "decidedRevision": revision,
            "decisionNote": self.note,
        });
        let patch = json!({"metadata": {"uid": approval.uid()}, "spec": decided});
        api.patch(&name, &PatchParams::default(), &Patch::Merge(patch))
            .await?;
        writeln!(io::stdout(), "approval/{name} {}", word(decision))?;
        if let Some(merge) = &spec.merge {
            let outcome = match decision {
                Decision::Approved => "will be merged, unless its branch has moved on",
                _ => "will not be merged",
            };
            writeln!(
                io::stdout(),
                "Commit {:.12} of pull request {} in Repository {} {outcome}.",
                merge.head_sha,
                merge.number,
                merge.repository
            )?;
        }
        Ok(())
    }
}
