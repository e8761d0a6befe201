//! Takes a message for an agent from the chat route, the widget, MCP or A2A.

use std::sync::Arc;

use axum::http::StatusCode;
use cadre_core::{Core, auth::Right, bus::AgentId, principal::Principal, web::ApiError};
use cadre_crds::{Agent, ChannelType, Queue};
use cadre_protocol::File;
use cadre_rules::{
    CompanyView,
    reset::{self, Conversation},
    routing::{self, Peer, PeerKind, RouteInput},
    trust::{Audience, Party},
};
use cadre_services::{
    commands::{CommandReader, MessageOptions, Reading},
    inbox::{self, ChatMessage, Inbox, ReplyTo, SessionTarget, Source, Submission, SubmitError},
};
use cadre_store::{CostAttribution, Tenant};
use chrono::Utc;
use uuid::Uuid;

use super::{flood::FloodKey, not_for_runs, request::Chat, wait::Waiter};
use crate::{ChatLimits, HttpState};

/// A message goes here, once its sender has been authorized.
pub(super) struct Destination {
    pub(super) agent: String,
    /// The message continues this session, if there is one.
    pub(super) session_key: Option<String>,
    party: Party,
}

pub(crate) fn channel_message(channel: &cadre_crds::Channel, user: Option<&str>) -> RouteInput {
    let peer = user.map(|id| Peer {
        kind: PeerKind::Direct,
        id: id.into(),
    });
    RouteInput {
        peer,
        ..RouteInput::default()
    }
    .on(&channel.spec)
}

pub(super) async fn destination(
    core: &Core,
    namespace: &str,
    view: &CompanyView,
    principal: &Principal,
    chat: &mut Chat,
) -> Result<Destination, ApiError> {
    match principal {
        Principal::Run(_) => Err(not_for_runs()),
        Principal::User(user) => {
            let agent = chat
                .agent
                .clone()
                .ok_or_else(|| ApiError::invalid("model must name an agent"))?;
            core.authenticator
                .require(user, Right::CHAT, namespace, Some(&agent))
                .await?;
            if let Some(project) = chat
                .attribution
                .project
                .as_ref()
                .filter(|project| !view.has_project(project))
            {
                let message =
                    format!("the Company has no project {project}; add it to its spec.projects");
                return Err(ApiError::new(
                    StatusCode::NOT_FOUND,
                    "ProjectNotFound",
                    message,
                ));
            }
            let session_key = chat
                .user
                .as_ref()
                .map(|picked| routing::caller_session_key(&agent, user.name(), picked));
            Ok(Destination {
                agent,
                session_key,
                party: Party::owner(),
            })
        }
        Principal::Client(channel) | Principal::Visitor { channel, .. } => {
            // A stranger does not choose whose Budget pays.
            chat.attribution = CostAttribution::default();
            let route = view.route(&channel_message(channel, chat.user.as_deref()));
            if let Some(why) = route.held {
                return Err(ApiError::new(
                    StatusCode::CONFLICT,
                    "Held",
                    format!("{why}; `kubectl get bind` lists the Bindings"),
                ));
            }
            let session_key = chat.user.is_some().then_some(route.session_key);
            // With no `user`, nothing says that two messages are one person's.
            let party = if chat.user.is_some() {
                route.party
            } else {
                Party::of(Audience::Stranger, &Uuid::new_v4().to_string())
            };
            Ok(Destination {
                agent: route.agent_id,
                session_key,
                party,
            })
        }
    }
}

pub(crate) enum Accepted {
    /// The message was a command that the gateway has answered.
    Answered {
        agent: String,
        text: String,
    },
    Stored(Box<Waiter>),
}

/// Checks a message and stores it. `key` makes a repeat of it count once.
pub(crate) async fn accept(
    HttpState { core, chat_limits }: HttpState,
    namespace: String,
    principal: Principal,
    mut chat: Chat,
    key: Option<String>,
) -> Result<Accepted, ApiError> {
    let view = core.cluster.view(&namespace);
    let to = destination(&core, &namespace, &view, &principal, &mut chat).await?;
    let spec = view.available(&to.agent)?;
    let agent = AgentId {
        namespace,
        name: to.agent,
    };
    let tenant = core.cluster.tenant(&agent.namespace).await?;
    let sender = principal.sender();
    let flood = FloodKey {
        agent: agent.clone(),
        sender: sender.clone(),
    };
    chat_limits.floods.check(&flood).await?;
    let origin = principal.origin();
    let mut options = MessageOptions::default();
    if let Some(key) = &to.session_key {
        let reader = CommandReader {
            core: &core,
            tenant: &tenant,
            view: &view,
            agent: &agent,
            key,
            origin: &origin,
            party: &to.party,
            usual_queue: &Queue::default(),
        };
        match read_in_session(&reader, &mut chat.input).await? {
            Reading::Answered(text) => {
                let agent = agent.name;
                return Ok(Accepted::Answered { agent, text });
            }
            Reading::Message(given) => options = given,
        }
    }
    core.cluster.can_start(&agent)?;

    let project = chat.attribution.project.as_deref();
    let limits = view.limits(&agent.name, project);
    check_model(&core, &view, &agent, spec, &options, project)?;
    if to.session_key.is_some() {
        // The session has its own history, and a reset must not be undone by the caller's copy.
        chat.input.history.clear();
    }

    if core.replica.stopped.is_cancelled() {
        return Err(ApiError::draining());
    }
    let id = Uuid::now_v7();
    let now = Utc::now();
    let mut waiter = Waiter::new(&core, tenant.clone(), agent.clone(), id, sender.clone());
    waiter.hides_failures = matches!(principal, Principal::Visitor { .. });
    if let Some(stop) = tenant.balances(&limits).await?.stop(&limits, &agent.name) {
        // A message that is stored under this key is held or answered, and its sender is to know
        // which.
        let Some(first) = tenant.find_message(&sender, key.as_deref()).await? else {
            return Err(stop.into());
        };
        waiter.join(first);
        return Ok(Accepted::Stored(waiter.into()));
    }
    let kind = match &principal {
        Principal::Client(channel) | Principal::Visitor { channel, .. } => channel.spec.type_,
        _ => ChannelType::Api,
    };
    let stale_before =
        reset::stale_before(view.session(), kind.as_str(), Conversation::Direct, now);
    keep_files(&tenant, id, &mut chat).await?;
    let Chat {
        stream,
        input,
        attribution,
        ..
    } = chat;
    let model = options.model.clone();
    let session = to.session_key.map_or(SessionTarget::OneOff, |key| {
        options.into_session(key, stale_before)
    });
    let submission = Submission {
        id,
        reply_to: ReplyTo {
            streamed: stream,
            ..ReplyTo::default()
        },
        attribution,
        model,
        idempotency_key: key,
        ..Submission::new(
            agent,
            session,
            Source::new(origin, to.party),
            inbox::Body::Chat(input),
        )
    };
    let stored = submit(core, tenant, submission, chat_limits, flood).await?;
    if stored != id {
        waiter.join(stored);
    }
    Ok(Accepted::Stored(waiter.into()))
}

/// Carries out the message's commands. If the message goes on to the agent, this adds what the
/// agent has said unprompted since the session's last turn.
async fn read_in_session(
    reader: &CommandReader<'_>,
    input: &mut ChatMessage,
) -> Result<Reading, ApiError> {
    let reading = reader.read(input).await?;
    let tenant = reader.tenant;
    if matches!(reading, Reading::Message(_))
        && let Some(session) = tenant.session(&reader.agent.name, reader.key).await?
    {
        input.sent_meanwhile = tenant.notices_meanwhile(&session).await?;
    }
    Ok(reading)
}

/// Refuses a message whose run could only fail for want of a usable model, so that it wakes nobody.
fn check_model(
    core: &Core,
    view: &CompanyView,
    agent: &AgentId,
    spec: &Agent,
    options: &MessageOptions,
    project: Option<&str>,
) -> Result<(), ApiError> {
    if view.settings(spec).adapter.is_foreign() {
        return Ok(());
    }
    let usable = |reference: Option<&str>| {
        let model = view.model(reference)?;
        core.cluster.keys_to(&model, agent)?;
        model.check_priced(&view.limits_on(model.is_shared, &agent.name, project))
    };
    let fallbacks = view.fallbacks_of(spec);
    if fallbacks
        .iter()
        .any(|reference| usable(Some(reference)).is_ok())
    {
        return Ok(());
    }
    let chosen = options.model.as_deref().or(options.named_model.as_deref());
    usable(chosen.or(view.model_of(spec)))?;
    Ok(())
}

/// Moves the request's files to the database, and lists them in the message.
async fn keep_files(tenant: &Tenant, message: Uuid, chat: &mut Chat) -> Result<(), ApiError> {
    for (name, bytes) in std::mem::take(&mut chat.files) {
        let Some(id) = tenant.keep_file(message, &bytes).await? else {
            let full = ApiError::new(
                StatusCode::TOO_MANY_REQUESTS,
                "QueueFull",
                "too many files are on their way; try again later",
            );
            return Err(full.retry_after(60));
        };
        chat.input.files.push(File { id, name });
    }
    Ok(())
}

/// Stores the message. Returns its id, or that of an earlier one with the same idempotency key.
async fn submit(
    core: Arc<Core>,
    tenant: Tenant,
    submission: Submission,
    chat_limits: Arc<ChatLimits>,
    flood: FloodKey,
) -> Result<Uuid, ApiError> {
    // This has a task of its own, so that a caller who leaves cannot come between the commit and
    // its event.
    let task = tokio::spawn(async move {
        let submitted = Inbox::new(&core, &tenant).submit(submission).await;
        if matches!(submitted, Err(SubmitError::QueueFull)) {
            chat_limits.floods.note(flood);
        }
        submitted
    });
    let submitted = task.await.map_err(|_| ApiError::draining())?;
    Ok(submitted?)
}
