//! Shows a person's conversations with an agent. The script sends new messages to the chat route.

use std::sync::Arc;

use cadre_core::auth::Right;
use cadre_crds::Agent;
use cadre_rules::routing::caller_session_key;
use cadre_store::{Conversation, Tenant, Window};
use kube::ResourceExt;
use maud::{Markup, html};
use uuid::Uuid;

use super::{
    conversation::{self, Reader, TURNS},
    paging::Search,
    parts::{agent_avatar, ago, badge, display_name, empty, phase, position},
    visit::{Page, PageError, Visit},
};

/// This is the `user` of a person's first conversation in the chat route. Each that they begin
/// with the button has a dash and an id after it.
const FIRST: &str = "console";
const ROWS: usize = 20;

struct Chat<'a> {
    visit: &'a Visit,
    tenant: Tenant,
    agent: &'a Agent,
    name: String,
}

/// This is the conversation that a page shows.
struct Shown {
    user: String,
    session: Option<Uuid>,
    /// A reset has ended it, so it can only be read.
    has_ended: bool,
}

fn is_console_user(user: &str) -> bool {
    let is_id = |id: &str| id.len() <= 16 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    let rest = user.strip_prefix(FIRST);
    rest.is_some_and(|rest| rest.is_empty() || rest.strip_prefix('-').is_some_and(is_id))
}

fn user_of(conversation: &Conversation) -> &str {
    conversation.key.rsplit(':').next().unwrap_or(FIRST)
}

impl Chat<'_> {
    fn key(&self, user: &str) -> String {
        caller_session_key(&self.name, self.visit.user.name(), user)
    }

    fn link(&self, query: &str) -> String {
        self.visit.link(&format!("chat/{}?{query}", self.name))
    }

    async fn conversations(&self, window: Window<'_>) -> Result<Vec<Conversation>, PageError> {
        let person = self.visit.user.name();
        let mut found = self
            .tenant
            .conversations(&self.name, person, &self.key(FIRST), window)
            .await?;
        found.retain(|conversation| is_console_user(user_of(conversation)));
        Ok(found)
    }

    async fn current_session(&self, user: &str) -> Result<Option<Uuid>, PageError> {
        let session = self.tenant.session(&self.name, &self.key(user)).await?;
        Ok(session.map(|session| session.id))
    }

    /// With nothing chosen, it is the one that was used last.
    async fn shown(&self) -> Result<Shown, PageError> {
        let user = match self
            .visit
            .query_field("in")
            .filter(|user| is_console_user(user))
        {
            Some(user) => user.to_owned(),
            None => {
                let last = self
                    .conversations(Window {
                        offset: 0,
                        limit: 1,
                        words: &[],
                    })
                    .await?;
                last.first().map_or(FIRST, user_of).to_owned()
            }
        };
        let current = self.current_session(&user).await?;
        let past = self
            .visit
            .query_field("past")
            .and_then(|id| id.parse().ok());
        Ok(Shown {
            user,
            session: past.or(current),
            has_ended: past.is_some() && past != current,
        })
    }

    async fn list(&self, shown: &Shown) -> Result<Markup, PageError> {
        let search = self.visit.search();
        let pager = self.visit.pager("conversations_page", ROWS);
        let found = self.conversations(pager.window(&search)).await?;
        let page = pager.fetched(found);
        Ok(html! {
            @if !page.items.is_empty() {
                h2 { "Conversations" }
                nav #conversations aria-label="Conversations" {
                    @for conversation in &page.items {
                        @let user = user_of(conversation);
                        @let past = conversation
                            .has_ended
                            .then(|| format!("&past={}", conversation.session));
                        @let title = conversation
                            .opening
                            .iter()
                            .find_map(conversation::own_words);
                        a   id={ "c-" (conversation.session) }
                            href=(self.link(&format!("in={user}{}", past.unwrap_or_default())))
                            aria-current=[
                                (shown.session == Some(conversation.session))
                                    .then_some("page")
                            ]
                        {
                            span.names {
                                strong.clip {
                                    ({
                                        format!(
                                            "{:.80}",
                                            title.as_deref().unwrap_or("A new conversation"),
                                        )
                                    })
                                }
                                span.muted { (ago(conversation.last_used)) }
                            }
                        }
                    }
                }
            }
            (page.links)
        })
    }

    async fn talk(&self, shown: &Shown) -> Result<Markup, PageError> {
        let pager = self.visit.pager("turns_page", TURNS);
        let mut turns = Vec::new();
        if let Some(session) = shown.session {
            let key = self.key(&shown.user);
            turns = self
                .tenant
                .turns(&self.name, &key, session, pager.window(&Search::default()))
                .await?;
        }
        let is_newest = pager.offset() == 0;
        let page = pager.backwards().fetched(turns);
        let log = html! {
            (page.links)
            (conversation::log(&page.items, Reader::Person))
            @if page.items.is_empty() {
                ({
                    empty(
                        "chat",
                        "Say hello",
                        html! {
                            "Only you see this conversation. " code { "/help" }
                            " lists the commands."
                        },
                    )
                })
            }
        };
        Ok(html! {
            (conversation::talk(log))
            @if shown.has_ended {
                p.muted.closing { "This conversation has ended. The agent began afresh after it." }
            } @else if is_newest {
                (conversation::composer(display_name(self.agent), Reader::Person))
            }
        })
    }
}

fn agent_list(visit: &Visit, mut agents: Vec<Arc<Agent>>, chosen: &str) -> Markup {
    let search = visit.search();
    agents.retain(|it| search.matches([it.name_any().as_str(), display_name(it), position(it)]));
    let page = visit.pager("agents_page", ROWS).cut(agents);
    html! {
        @if !page.items.is_empty() {
            h2 { "Agents" }
        }
        nav.people aria-label="Agents" {
            @for agent in &page.items {
                a   href=(visit.link(&format!("chat/{}", agent.name_any())))
                    aria-current=[(agent.name_any() == chosen).then_some("page")]
                {
                    (agent_avatar(agent))
                    span.names {
                        strong.clip { (display_name(agent)) }
                        span.muted.clip { (position(agent)) }
                    }
                }
            }
        }
        (page.links)
    }
}

pub(super) async fn show(visit: Visit) -> Page {
    let tenant = visit.open("agents").await?.tenant;
    let agents = visit.agents();
    let name = match visit.name.as_str() {
        "" => visit.view.route(&Default::default()).agent_id,
        name => name.to_owned(),
    };
    let Some(agent) = agents
        .iter()
        .find(|agent| agent.name_any() == name)
        .cloned()
    else {
        if !visit.name.is_empty() {
            return Err(visit.missing("agent"));
        }
        let nobody = empty(
            "chat",
            "Nobody to chat with",
            html! {
                "Add an agent in the org chart."
            },
        );
        return visit.page("chat", "Chat", nobody).await;
    };
    let may_chat = visit.may_with(Right::CHAT, Some(&name)).await;
    let chat = Chat {
        visit: &visit,
        tenant,
        agent: &agent,
        name,
    };
    let shown = chat.shown().await?;
    let content = html! {
        div #side popover {
            (visit.search_box("Find"))
            div {
                @if may_chat { (chat.list(&shown).await?) }
            }
            div { (agent_list(&visit, agents, &chat.name)) }
        }
        section
            .card
            .chat
            data-chat={ "/companies/" (visit.namespace) "/v1/chat/completions" }
            data-agent=(chat.name)
            data-session=(shown.user)
        {
            header.row {
                h1.row { (visit.agent_link(&chat.name)) (badge(&phase(&agent))) }
                div.actions {
                    button.on-phones type="button" popovertarget="side" { "All chats" }
                    @if may_chat {
                        a   #new-chat
                            .button
                            href=({
                                chat.link(
                                    &format!("in={FIRST}-{:08x}", rand::random::<u32>()),
                                )
                            })
                        { "New" }
                    }
                }
            }
            @if may_chat { (chat.talk(&shown).await?) } @else {
                ({
                    empty(
                        "chat",
                        "You may not chat with this agent",
                        html! {
                            "That takes the right to create " code { "agents/chat" } "."
                        },
                    )
                })
            }
        }
    };
    visit.page("chat", display_name(&agent), content).await
}
