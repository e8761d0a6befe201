//! The limits and fences of an account's queues, on a database of each test's own.

use std::time::Duration;

use cadre_protocol::Address;
use cadre_store::{Direction, Dispatch, Disposition, NewInbound, Store, WAITING_LIMIT};
use uuid::Uuid;

use crate::store::{database, store};

const MINUTE: Duration = Duration::from_secs(60);

fn entering(numbers: std::ops::Range<i64>) -> Vec<NewInbound> {
    numbers
        .map(|number| NewInbound {
            key: number.to_string(),
            lane: "chat".into(),
            body: number.to_string(),
        })
        .collect()
}

#[tokio::test]
async fn one_replica_gets_an_account_and_a_deposed_one_changes_nothing() {
    let store = store().await;
    let tenant = store.tenant("a", "uid").await.unwrap();
    let mut leases = Vec::new();
    for name in 0..8 {
        leases.push(
            store
                .acquire(&name.to_string(), "r", MINUTE)
                .await
                .unwrap()
                .unwrap(),
        );
    }
    let take = async |lease| {
        store
            .take_accounts(&[(&tenant, "bot")], lease)
            .await
            .unwrap()
            .pop()
            .unwrap()
            .map(|account_lease| (lease, account_lease))
    };
    let mut winners = Vec::from_iter(
        futures::future::join_all(leases.iter().map(take))
            .await
            .into_iter()
            .flatten(),
    );
    let (lease, old) = winners.pop().unwrap();
    let rest = winners.len();
    assert!(rest == 0 && tenant.take_in("bot", &entering(0..2)).await.unwrap());
    let head = old
        .heads(Direction::In, &[], 8)
        .await
        .unwrap()
        .pop()
        .unwrap();

    store.renew(lease, Duration::ZERO).await.unwrap();
    let (_, new) = take(leases.iter().find(|other| *other != lease).unwrap())
        .await
        .unwrap();
    old.set_cursor("stale").await.unwrap();
    old.release().await.unwrap();
    assert!(
        !old.settle(&head, &Disposition::Done).await.unwrap()
            && old.heads(Direction::In, &[], 8).await.unwrap().is_empty()
    );
    assert_eq!(
        (
            new.cursor().await.unwrap(),
            &*new.heads(Direction::In, &[], 8).await.unwrap()[0].body
        ),
        (None, "0")
    );
}

#[tokio::test]
async fn queues_context_and_files_are_bounded_and_old_ones_are_cleared() {
    let uri = database().await;
    let store = Store::new(&uri).unwrap();
    let pool = sqlx::PgPool::connect(&uri).await.unwrap();
    store.migrate().await.unwrap();
    let tenant = store.tenant("a", "uid").await.unwrap();
    let lease = store.acquire("r", "r", MINUTE).await.unwrap().unwrap();
    let account_lease = store
        .take_accounts(&[(&tenant, "bot")], &lease)
        .await
        .unwrap()
        .pop()
        .unwrap()
        .unwrap();
    let takes = async |channel, numbers| tenant.take_in(channel, &entering(numbers)).await.unwrap();
    assert_eq!(
        [
            takes("bot", 0..WAITING_LIMIT).await,
            takes("bot", -1..0).await,
            takes("other", 0..1).await
        ],
        [true, false, true]
    );
    let head = async || {
        account_lease
            .heads(Direction::In, &[], 8)
            .await
            .unwrap()
            .pop()
            .unwrap()
    };
    for disposition in [
        Disposition::Context(2),
        Disposition::Context(2),
        Disposition::Context(2),
        Disposition::Held,
    ] {
        account_lease
            .settle(&head().await, &disposition)
            .await
            .unwrap();
    }
    assert_eq!(
        account_lease.context(&head().await, 50).await.unwrap(),
        ["1", "2"]
    );

    let to = Address {
        channel: "bot".into(),
        ..Address::default()
    };
    let wanted = Uuid::now_v7();
    for (key, message) in [("notify/a", None), ("tool/b", Some(wanted))] {
        tenant
            .dispatch(Dispatch {
                key,
                to: &to,
                body: "",
                message,
            })
            .await
            .unwrap();
    }
    let files = [
        tenant.keep_file(wanted, b"a").await,
        tenant.keep_file(Uuid::now_v7(), b"b").await,
    ]
    .map(|id| id.unwrap().unwrap());
    assert_eq!(
        store
            .tenant("b", "other")
            .await
            .unwrap()
            .file(files[0])
            .await
            .unwrap(),
        None
    );
    let age = async |days: i32| {
        for statement in [
            "update traffic set created_at = now() - $1 * interval '1 day'",
            "update media set created_at = now() - $1 * interval '1 day'",
        ] {
            sqlx::query(statement)
                .bind(days)
                .execute(&pool)
                .await
                .unwrap();
        }
        store.sweep_traffic().await.unwrap();
    };
    age(7).await;
    assert_eq!(
        [
            tenant.file(files[0]).await.unwrap(),
            tenant.file(files[1]).await.unwrap()
        ],
        [Some(b"a".into()), None]
    );
    assert_eq!(
        tenant.backlog("bot").await.unwrap().1[0].why,
        "no Binding took it in 7 days"
    );
    age(8).await;
    assert_eq!(
        sqlx::query_scalar::<_, String>("select key from traffic")
            .fetch_all(&pool)
            .await
            .unwrap(),
        ["notify/a"]
    );
}

#[tokio::test]
async fn sends_held_messages_and_files_have_room_up_to_their_limits() {
    let uri = database().await;
    let store = Store::new(&uri).unwrap();
    let pool = sqlx::PgPool::connect(&uri).await.unwrap();
    store.migrate().await.unwrap();
    let tenant = store.tenant("a", "uid").await.unwrap();
    let lease = store.acquire("r", "r", MINUTE).await.unwrap().unwrap();
    let account_lease = store
        .take_accounts(&[(&tenant, "bot")], &lease)
        .await
        .unwrap()
        .pop()
        .unwrap()
        .unwrap();
    let run = async |statement| sqlx::query(statement).execute(&pool).await.unwrap();

    tenant
        .take_in("bot", &entering(1..WAITING_LIMIT))
        .await
        .unwrap();
    for (held, has_room) in [
        (
            "update traffic set state = 'held' where key::int < 1000",
            true,
        ),
        (
            "update traffic set state = 'held' where key = '1000'",
            false,
        ),
    ] {
        run(held).await;
        assert_eq!(account_lease.has_room_to_hold().await.unwrap(), has_room);
    }
    run("update traffic set state = 'waiting', outbound = true").await;
    let to = Address {
        channel: "bot".into(),
        ..Address::default()
    };
    for (key, has_room) in [("last", true), ("past", false)] {
        assert_eq!(
            tenant
                .dispatch(Dispatch {
                    key,
                    to: &to,
                    body: "",
                    message: None
                })
                .await
                .unwrap(),
            has_room
        );
    }

    tenant
        .keep_file(Uuid::now_v7(), &vec![0; (1 << 20) - 1])
        .await
        .unwrap()
        .unwrap();
    run("insert into media (id, tenant, message, bytes) select gen_random_uuid(), tenant, message, bytes from media, generate_series(1, 511)").await;
    assert!(
        tenant
            .keep_file(Uuid::now_v7(), &[0; 513])
            .await
            .unwrap()
            .is_none()
    );
    assert!(
        tenant
            .keep_file(Uuid::now_v7(), &[0; 512])
            .await
            .unwrap()
            .is_some()
    );
}
