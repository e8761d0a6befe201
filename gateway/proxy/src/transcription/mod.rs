//! Has a voice note transcribed. This is a model call that the gateway makes for an agent before
//! there is a run, with the same keys, Budgets and guard as the agent's own.

mod reserve;
mod upstream;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use cadre_core::{
    Core,
    cluster::Credential,
    transcription::{Recording, Transcriber, Untranscribed},
    web::ApiError,
};
use cadre_protocol::codes::ANSWER_INCOMPLETE;
use cadre_rules::transcription::SpeechModel;
use cadre_store::Tenant;
use chrono::Utc;
use tokio::time::sleep;

use crate::{CALL_TIME, clouds::Clouds, egress_to, keys::Cooldowns};

/// An outage or a rate limit is tried again after each of these pauses. They are few and short,
/// since the chat's later messages wait meanwhile.
const PAUSE_SECONDS: [u32; 2] = [1, 3];
/// A provider that asks for a longer pause than this is given up on.
const LONGEST_PAUSE_SECONDS: u32 = 10;

pub fn transcriber() -> Box<dyn Transcriber> {
    Box::new(ProviderTranscriber::default())
}

#[derive(Default)]
struct ProviderTranscriber {
    clouds: Clouds,
    cooldowns: Cooldowns,
}

/// This transcription may go out if it fits its Budgets.
struct Call<'a> {
    core: &'a Arc<Core>,
    tenant: &'a Tenant,
    clouds: &'a Clouds,
    cooldowns: &'a Cooldowns,
    recording: &'a Recording,
    speech: SpeechModel,
    keys: Vec<Credential>,
    egress: cadre_egress::Egress,
    /// The provider has this long to begin its answer, and as long again to end it.
    patience: Duration,
}

#[async_trait]
impl Transcriber for ProviderTranscriber {
    async fn transcribe(
        &self,
        core: &Arc<Core>,
        tenant: &Tenant,
        recording: &Recording,
    ) -> Result<String, Untranscribed> {
        let agent = &recording.agent;
        let view = core.cluster.view(&agent.namespace);
        let speech = view.speech_model(&recording.setting.model, Utc::now())?;
        let model = &speech.model;
        let keys = core.cluster.keys_to(model, agent)?;
        let call = Call {
            core,
            tenant,
            clouds: &self.clouds,
            cooldowns: &self.cooldowns,
            recording,
            keys,
            egress: egress_to(core, agent, model).map_err(Untranscribed::Failed)?,
            patience: model.endpoint.patience(0).min(CALL_TIME / 2),
            speech,
        };
        call.make().await
    }
}

/// Returns the pause that the provider asks for, if another try is free and may soon succeed.
fn asked_pause(error: &ApiError) -> Option<u32> {
    let was_charged = error.code == ANSWER_INCOMPLETE;
    error
        .retry_after
        .filter(|seconds| *seconds <= LONGEST_PAUSE_SECONDS && !was_charged)
}

impl Call<'_> {
    async fn make(&self) -> Result<String, Untranscribed> {
        for pause in PAUSE_SECONDS {
            match self.try_keys().await {
                Err(Untranscribed::Failed(error)) if let Some(asked) = asked_pause(&error) => {
                    sleep(Duration::from_secs(pause.max(asked).into())).await;
                }
                outcome => return outcome,
            }
        }
        self.try_keys().await
    }

    /// Goes on to the next key when the provider's refusal is about the key.
    async fn try_keys(&self) -> Result<String, Untranscribed> {
        let namespace = &self.recording.agent.namespace;
        let cooldowns = self.cooldowns.of(namespace, &self.speech.model);
        let ordered = cooldowns.order(&self.keys).await;
        let mut keys = ordered.map_err(Untranscribed::Failed)?.into_iter();
        let mut key = keys.next();
        loop {
            let open_call = self.reserve().await?;
            let answer = self.send(key, open_call).await;
            let result = if answer.is_ok() { "answered" } else { "failed" };
            let calls = &self.core.metrics.model_calls;
            calls.get_or_create(&[("result", result)]).inc();
            let key_is_at_fault = cooldowns.note(key, answer.as_ref().err()).await;
            key = keys.next();
            if key.is_none() || !key_is_at_fault {
                return answer.map_err(Untranscribed::Failed);
            }
        }
    }
}
