//! Storing what a platform has delivered, before it is acknowledged.

use cadre_channels::Arrival;
use cadre_store::{Entering, Tenant, Way};
use serde_json::json;

use super::{ChannelId, is_id, is_sound};
use crate::{Gateway, bus::News};

/// No platform takes as much from a person.
const TEXT_BYTES: usize = 128 << 10;
const FORWARDS: usize = 10;
pub(super) const ATTACHMENTS: usize = 10;

/// Leaves out what says nothing, such as a poll, and what has ids that no platform gives.
pub(super) fn prepare(arrivals: Vec<Arrival>) -> Vec<Entering> {
    let prepare = |mut arrival: Arrival| {
        arrival
            .text
            .truncate(arrival.text.floor_char_boundary(TEXT_BYTES));
        arrival.forwards.truncate(FORWARDS);
        for forward in &mut arrival.forwards {
            forward
                .text
                .truncate(forward.text.floor_char_boundary(TEXT_BYTES));
        }
        let Arrival {
            key,
            address,
            origin,
            sender,
            text,
            attachments,
            ..
        } = &arrival;
        let peers = origin
            .peer
            .iter()
            .chain(&origin.parent_peer)
            .map(|peer| &peer.id);
        let mut ids = [key, &sender.id]
            .into_iter()
            .chain(&sender.mask)
            .chain(&sender.alias)
            .chain(&origin.thread_id)
            .chain(peers);
        let says_something = !text.trim().is_empty()
            || !attachments.is_empty()
            || !arrival.forwards.is_empty()
            || arrival.is_mention;
        if !says_something || !is_sound(address) || !ids.all(|id| is_id(id)) {
            return None;
        }
        Some(Entering {
            key: arrival.key.clone(),
            lane: arrival.address.lane(),
            body: json!(arrival).to_string(),
        })
    };
    arrivals.into_iter().filter_map(prepare).collect()
}

/// Returns whether the queue had room.
pub(super) async fn store(
    gateway: &Gateway,
    tenant: &Tenant,
    id: &ChannelId,
    entering: &[Entering],
) -> cadre_store::Result<bool> {
    if entering.is_empty() {
        return Ok(true);
    }
    let stored = tenant.take_in(&id.name, entering).await;
    // After an error too, for the commit may have gone through.
    gateway
        .bus
        .publish(News::Traffic(id.namespace.clone(), Way::In));
    stored
}

#[test]
fn text_is_cut_and_a_message_with_too_long_an_id_is_left_out() {
    let kept = |id: usize, text: usize| {
        let mut arrival = Arrival {
            key: "k".into(),
            text: "a".repeat(text),
            ..Arrival::default()
        };
        arrival.address.chat = "c".into();
        arrival.sender.id = "s".repeat(id);
        prepare(vec![arrival]).pop().map(|entering| {
            serde_json::from_str::<Arrival>(&entering.body)
                .unwrap()
                .text
                .len()
        })
    };
    assert_eq!(
        [kept(512, 128 << 10), kept(1, (128 << 10) + 1), kept(513, 1)],
        [Some(128 << 10), Some(128 << 10), None]
    );
}
