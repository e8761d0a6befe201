//! Shows Channels, pairings and dead letters, and tests which agent a message would go to.

use cadre_crds::{Channel, ChannelType};
use cadre_rules::{
    channels::first_paired_owns,
    routing::{PeerKind, RouteInput},
};
use cadre_services::pairings::audience_of;
use cadre_store::{MessageState, Pairing, Tenant};
use kube::ResourceExt;
use maud::{Markup, html};

use super::{
    parts::{ago, badge, by_name, empty, heading, humanize, notices},
    visit::{Page, PageError, Visit},
};

async fn account(visit: &Visit, tenant: &Tenant, channel: &Channel) -> Result<Markup, PageError> {
    let name = channel.name_any();
    let spec = &channel.spec;
    let status = channel.status.clone().unwrap_or_default();
    let runtime = status.channel_runtime.clone().unwrap_or_default();
    let (queues, losses) = tenant.backlog(&name).await?;
    let is_ready = status
        .conditions
        .iter()
        .any(|condition| condition.type_ == "Ready" && condition.status == "True");
    let state = match (spec.type_.is_platform(), &runtime.connected_as) {
        (false, _) if is_ready => "ready",
        (false, _) => "invalid",
        (_, Some(_)) => "connected",
        _ => "disconnected",
    };
    Ok(html! {
        li.stack {
            div.row {
                div {
                    strong { (name) }
                    p.muted {
                        (humanize(spec.type_.as_str())) " · account "
                        (spec.account_id.as_deref().unwrap_or("default"))
                        @if let Some(bot) = &runtime.connected_as { " · " (bot) }
                        @for (count, what) in
                            [
                                (queues.held, "held"),
                                (queues.unsent, "unsent"),
                                (queues.failed, "failed"),
                            ]
                        {
                            @if count > 0 { " · " (count) " " (what) }
                        }
                    }
                }
                (badge(state))
            }
            (notices(&status))
            @if spec.type_ == ChannelType::Webchat {
                pre {
                    "<script src=\""
                    span data-origin data-keep {}
                    "/webchat/" (visit.namespace) "/" (name) "/widget.js\" async></script>"
                }
            }
            @for loss in losses.iter().take(3) {
                p.muted { (ago(loss.at)) ", " (loss.chat) ": " (loss.why) }
            }
        }
    })
}

fn request(visit: &Visit, pairing: &Pairing, may_decide: bool, all: &[Pairing]) -> Markup {
    let audience = audience_of(&visit.view, pairing);
    let is_taken = all
        .iter()
        .any(|other| other.channel == pairing.channel && other.approved_at.is_some());
    let may_be_owner = !is_taken
        && visit
            .view
            .channel(&pairing.channel, None)
            .is_ok_and(|channel| first_paired_owns(&channel.spec));
    let route = |verb: &str| format!("/companies/{}/v1/pairings/{verb}", visit.namespace);
    html! {
        li id={ "p-" (pairing.code) } {
            div {
                strong { (pairing.name) }
                " "
                code { (pairing.code) }
                p.muted {
                    (pairing.sender) " on " (pairing.channel) ", " (ago(pairing.requested_at))
                }
                @match audience {
                    Some(audience) => p.muted role="status" { "Let in as " (audience.as_str()) },
                    None if may_be_owner => {
                        p.muted { "The first person that you let in becomes the owner." }
                    },
                    None => {},
                }
            }
            @if may_decide {
                form.actions {
                    input type="hidden" name="code" value=(pairing.code);
                    @if pairing.approved_at.is_some() {
                        button.danger data-api=(route("revoke")) { "Revoke" }
                    } @else {
                        button.danger data-api=(route("revoke")) { "Refuse" }
                        button.primary data-api=(route("approve")) { "Let in" }
                    }
                }
            } @else {
                (badge(if pairing.approved_at.is_some() { "approved" } else { "pending" }))
            }
        }
    }
}

fn tester(visit: &Visit, channels: &[std::sync::Arc<Channel>]) -> Markup {
    let chosen = channels
        .iter()
        .find(|channel| channel.metadata.name.as_deref() == visit.query_field("channel"));
    let routes = chosen.map(|channel| {
        let kind = if visit.query_field("kind") == Some("group") {
            PeerKind::Group
        } else {
            PeerKind::Direct
        };
        let guild_id = visit.query_field("place").map(String::from);
        let team_id = guild_id.clone();
        let member_role_ids = visit
            .query_field("roles")
            .into_iter()
            .flat_map(|roles| roles.split([',', ' ']))
            .map(Into::into)
            .collect();
        let conversation = RouteInput::with(kind, visit.query_field("peer").unwrap_or_default());
        let message = RouteInput {
            guild_id,
            team_id,
            member_role_ids,
            ..conversation
        }
        .on(&channel.spec);
        visit
            .view
            .routes(&message, visit.view.presumed_audience(&message))
    });
    html! {
        form.stack #tester data-keep action="#tester" {
            label {
                "Channel"
                select name="channel" {
                    @for channel in channels {
                        option selected[chosen == Some(channel)] { (channel.name_any()) }
                    }
                }
            }
            div.row {
                label {
                    "From a"
                    select name="kind" {
                        option value="direct" { "person" }
                        option selected[visit.query_field("kind") == Some("group")] { "group" }
                    }
                }
                label {
                    "With the id"
                    input name="peer" value=[visit.query_field("peer")] required;
                }
            }
            div.row {
                label { "Guild or team" input name="place" value=[visit.query_field("place")]; }
                label { "Roles" input name="roles" value=[visit.query_field("roles")]; }
            }
            div.actions { button { "Find out" } }
        }
        @for route in routes.iter().flatten() {
            dl.proposal {
                dt { "Agent" }
                dd {
                    @match &route.held {
                        Some(why) => { "Nobody: " (why) },
                        None => (visit.agent_link(&route.agent_id)),
                    }
                }
                dt { "Matched by" }
                dd {
                    (route.matched_by)
                    @if let Some(binding) = &route.binding { ", Binding " (binding) }
                }
                dt { "Session" }
                dd { code { (route.session_key) } }
            }
        }
    }
}

pub(super) async fn show(visit: Visit) -> Page {
    let tenant = visit.open("channels").await?.tenant;
    let channels = by_name(
        visit
            .core
            .cluster
            .directory
            .channels
            .within(&visit.namespace),
    );
    let (may_decide, sees_agents, sees_bindings) = tokio::join!(
        visit.may("patch", "channels"),
        visit.may("list", "agents"),
        visit.may("list", "bindings")
    );
    let pairings = tenant
        .pairings(&Vec::from_iter(
            channels.iter().map(|channel| channel.name_any()),
        ))
        .await?;
    let dead = tenant.messages(None, Some(MessageState::Dead), 20).await?;
    let mut accounts = Vec::new();
    for channel in &channels {
        accounts.push(account(&visit, &tenant, channel).await?);
    }
    let content = html! {
        (heading("Channels", "Where people reach your agents.", html! {}))
        div.columns {
            div.stack {
                section.card {
                    h2 { "Accounts" }
                    ul.list { @for account in &accounts { (account) } }
                    @if accounts.is_empty() {
                        (empty(
                            "plug",
                            "No Channel yet",
                            html! {
                                "Apply one for Telegram, Slack, Discord, WhatsApp, Matrix, IRC or \
                                 your web site."
                            },
                        ))
                    }
                }
                section.card {
                    h2 { "Pairing" }
                    ul.list #pairings data-stable {
                        @for pairing in pairings.iter().take(100) {
                            (request(&visit, pairing, may_decide, &pairings))
                        }
                    }
                    @if pairings.is_empty() {
                        p.muted { "A stranger who writes to a bot gets a code, and shows up here." }
                    }
                }
                @if sees_agents {
                    section.card {
                        h2 { "Dead letters" }
                        ul.list {
                            @for message in &dead {
                                li {
                                    div {
                                        (visit.agent_link(&message.agent))
                                        span.muted { " from " (message.sender) }
                                        p {
                                            (message.failure
                                                .as_ref()
                                                .map_or("", |failure| &failure.message))
                                        }
                                    }
                                    span.muted { (ago(message.received_at)) }
                                }
                            }
                        }
                        @if dead.is_empty() { p.muted { "No message has been given up on." } }
                    }
                }
            }
            @if sees_bindings && !channels.is_empty() {
                section.card.stack {
                    h2 { "Which agent gets this message?" }
                    (tester(&visit, &channels))
                }
            }
        }
    };
    visit.page("channels", "Channels", content).await
}
