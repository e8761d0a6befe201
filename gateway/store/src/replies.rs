//! A statement that stores a message's outcome also queues it for the chat that the message came
//! from, so that a crash cannot come between the two.
//!
//! The trigger `send_reply` queues it too. That stays for one more release, whose gateways rely on
//! it in a rollout.

/// Works like the macro of sqlx that it is given, and adds the part `sent` where the statement says
/// `+ SENT +`. The part before that is `replied`, which returns `message` and `body` from `outbox`.
macro_rules! sending_replies {
    ($query:ident!($($row:ident,)? $before:literal + SENT + $after:literal, $($arguments:tt)*)) => {
        sqlx::$query!(
            $($row,)?
            $before
                + ", sent as (
                       insert into traffic
                           (tenant, channel, outbound, key, lane, address, body, message)
                       select i.tenant, i.channel, true, 'reply/' || i.id,
                           i.lane, i.address, r.body, i.id
                       from replied r join inbox i on i.id = r.message where i.channel is not null
                       on conflict do nothing
                   ) "
                + $after,
            $($arguments)*
        )
    };
}
pub(crate) use sending_replies;
