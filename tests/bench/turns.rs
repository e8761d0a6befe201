//! Turns and memory, beside OpenClaw.

use std::time::Duration;

use cadre_harness::Instance;
use serde_json::json;
use tokio::time::sleep;

use crate::{
    firm,
    measure::{
        AGENT, CONTROLLER, GATEWAY, Target::*, per_second, report, resident, send, side_by_side,
    },
    model, peers,
};

const IDLE: Duration = Duration::from_secs(15);
const LOAD: Duration = Duration::from_secs(10);

pub(crate) async fn beside_openclaw() {
    let up = Instance::start(&["--empty"], &[]);
    let model = model::start().await;
    let company = firm::found(&up, &model, json!({})).await;
    let peer = peers::openclaw(&model, &[]).await;
    let ours = firm::turn(&company);
    let theirs = peer.ping("openclaw");
    tokio::join!(send(&ours), send(&theirs));
    sleep(IDLE).await;
    let own = resident(&up, AGENT);
    let other = peer.resident();
    report(
        "an idle agent",
        format!("{own:.1} MiB, OpenClaw {other:.0} MiB"),
        other / own,
        AtLeast(25.0),
    );
    let [controller, gateway] = [CONTROLLER, GATEWAY].map(|command| resident(&up, command));
    report(
        "controller and gateway, idle, MiB",
        format!("{controller:.1} + {gateway:.1}"),
        controller + gateway,
        AtMost(100.0),
    );

    firm::settle_in(&company, 1000, &ours).await;
    let [own, other] = side_by_side([(&ours, 200), (&theirs, 10)]).await;
    report(
        "a turn, p50",
        format!("{own:.2} ms, OpenClaw {other:.0} ms"),
        other / own,
        AtLeast(35.0),
    );
    let mut own = 0.0;
    let mut other = 0.0;
    for _ in 0..2 {
        own += per_second(16, LOAD, &ours).await / 2.0;
        other += per_second(16, LOAD, &theirs).await / 2.0;
        // Its work goes on after its answers.
        sleep(Duration::from_secs(5)).await;
    }
    report(
        "turns a second, 16 clients",
        format!("{own:.0}, OpenClaw {other:.1}"),
        own / other,
        AtLeast(70.0),
    );
}

/// With no peer, for a profiler to watch.
pub(crate) async fn alone() {
    let up = Instance::start(&["--empty"], &[]);
    let model = model::start().await;
    let company = firm::found(&up, &model, json!({})).await;
    let turn = firm::turn(&company);
    firm::settle_in(&company, 1000, &turn).await;
    println!(
        "  a turn, p50: {:.2} ms",
        side_by_side([(&turn, 200)]).await[0]
    );
    println!(
        "  turns a second, 16 clients: {:.0}",
        per_second(16, 2 * LOAD, &turn).await
    );
}
