//! Where a stored message came from, as every query that needs it reads it.

use cadre_rules::{
    allowance::Allowance,
    trust::{Origin, Party, Unlabelled},
};
use sqlx::{FromRow, Row, postgres::PgRow};
use uuid::Uuid;

/// Why a message exists, whom its run works for, and which allowance that uses.
#[derive(Clone, Debug)]
pub struct Provenance {
    pub origin: Origin,
    pub party: Party,
    pub allowance: Allowance,
}

/// The columns of the inbox row `i` that a [`Provenance`] is read from.
macro_rules! provenance {
    () => {
        r#" i.id as from_id, i.sender as from_sender, i.dedupe_key as from_key, i.issue as from_issue,
            i.session_key as from_session, i.origin as from_origin, i.audience as from_audience, i.allowance as from_allowance,
            case when i.audience is null then strpos(i.body, '"sharedAudience":true') > 0 else false end as from_shared "#
    };
}
pub(crate) use provenance;

impl Provenance {
    pub fn sender(&self) -> String {
        self.origin.sender(self.party.audience())
    }
}

impl FromRow<'_, PgRow> for Provenance {
    fn from_row(row: &PgRow) -> sqlx::Result<Self> {
        let text = |column: &str| row.try_get::<Option<&str>, _>(column);
        let unlabelled = Unlabelled {
            sender: row.try_get("from_sender")?,
            dedupe_key: text("from_key")?,
            issue: text("from_issue")?,
            is_shared: row.try_get("from_shared")?,
        };
        let (derived_origin, derived_audience) = unlabelled.label();
        let party = match text("from_audience")? {
            Some(party) => Party::parse(party),
            None => Party::of(derived_audience, row.try_get("from_session")?),
        };
        // A later release may store an origin that this one does not know.
        let origin = text("from_origin")?.and_then(|json| serde_json::from_str(json).ok());
        let own = Allowance::of_message(row.try_get::<Uuid, _>("from_id")?);
        let allowance = text("from_allowance")?
            .and_then(Allowance::parse)
            .unwrap_or(own);
        Ok(Self {
            origin: origin.unwrap_or(derived_origin),
            party,
            allowance,
        })
    }
}
