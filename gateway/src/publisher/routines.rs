//! Keeping Routines' schedules.

use std::{error::Error, time::Duration};

use cadre_crds::{Routine, RoutineRuntime};
use cadre_rules::{issues::filed_by, routines::Schedule};
use chrono::{DateTime, SecondsFormat, Utc};
use kube::{Api, ResourceExt};
use serde_json::json;
use tokio::time::sleep;

use super::Publisher;
use crate::work::routines::{ONCE_ANNOTATION, fire};

/// Routines are this exact.
const TICK: Duration = Duration::from_secs(2);

impl Publisher<'_> {
    pub(super) async fn routine_lane(&self) {
        loop {
            sleep(TICK).await;
            for namespace in self.0.cluster.directory.routines.namespaces() {
                if let Err(error) = self.keep_routines(&namespace).await {
                    tracing::warn!(namespace, %error, "cannot keep a Routine's schedule; trying again");
                }
            }
        }
    }

    async fn keep_routines(&self, namespace: &str) -> Result<(), Box<dyn Error + Send + Sync>> {
        let (cluster, mut failure) = (&self.0.cluster, None);
        let routines = cluster.directory.routines.within(namespace);
        let terms = |routine: &Routine| {
            json!([routine.uid(), routine.spec.schedule, routine.spec.time_zone, routine.spec.suspend == Some(true)])
                .to_string()
        };
        let (names, terms): (Vec<_>, Vec<_>) =
            routines.iter().map(|routine| (routine.name_any(), terms(routine))).unzip();
        let tenant = cluster.tenant(namespace).await.map_err(|error| error.message)?;
        for mut row in tenant.routines(&names, &terms).await? {
            let Some(routine) = routines.iter().find(|routine| routine.metadata.name.as_ref() == Some(&row.name))
            else {
                continue;
            };
            let schedule = Schedule::of(&routine.spec).ok().filter(|_| routine.spec.suspend != Some(true));
            let keep = async {
                for time in schedule.as_ref().map(|schedule| schedule.due(row.seen_until, row.now)).unwrap_or_default()
                {
                    if fire(self.0, &tenant, routine, time, row.fired_at).await? {
                        row.fired_at = Some(time);
                    }
                    row.seen_until = time;
                    tenant.save_routine(&row).await?;
                }
                if row.fired_at.is_some()
                    && routine.annotations().contains_key(ONCE_ANNOTATION)
                    && filed_by(&**routine).is_some()
                {
                    Api::<Routine>::namespaced(cluster.client.clone(), namespace)
                        .delete(&row.name, &Default::default())
                        .await?;
                    return Ok(());
                }
                let (text, mut runtime) =
                    (|time: DateTime<Utc>| time.to_rfc3339_opts(SecondsFormat::Secs, true), RoutineRuntime::default());
                runtime.last_schedule_time = row.fired_at.map(text);
                runtime.next_schedule_time = schedule.as_ref().and_then(|schedule| schedule.next(row.now)).map(text);
                if routine.status.as_ref().and_then(|status| status.runtime.clone()).unwrap_or_default() != runtime {
                    self.write::<Routine>(namespace, &row.name, &runtime).await?;
                    self.pace().await;
                }
                Ok::<_, Box<dyn Error + Send + Sync>>(())
            };
            // One that fails holds no other back.
            failure = keep.await.err().or(failure);
        }
        failure.map_or(Ok(()), Err)
    }
}
