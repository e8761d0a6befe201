//! Where a stored message came from, as every query that needs it reads it.

use cadre_rules::{
    allowance::Allowance,
    trust::{Origin, Party, Unlabelled},
};
use uuid::Uuid;

/// Why a message exists, whom its run works for, and which allowance that uses.
#[derive(Clone, Debug)]
pub struct Provenance {
    pub origin: Origin,
    pub party: Party,
    pub allowance: Allowance,
}

/// Works like `sqlx::query!`, and puts the columns that [`provenance_of`] reads where the query
/// says `+ PROVENANCE +`. They are taken from the inbox row that the query calls `i`.
macro_rules! query_with_provenance {
    ($before:literal + PROVENANCE + $after:literal, $($arguments:tt)*) => {
        sqlx::query!(
            $before
                + r#" i.id as from_id, i.sender as from_sender, i.dedupe_key as from_key,
                    i.issue as from_issue, i.session_key as from_session, i.origin as from_origin,
                    i.audience as from_audience, i.allowance as from_allowance,
                    case when i.audience is null then strpos(i.body, '"sharedAudience":true') > 0
                        else false end as "from_shared!" "#
                + $after,
            $($arguments)*
        )
    };
}
pub(crate) use query_with_provenance;

/// Reads the [`Provenance`] from a row of [`query_with_provenance`].
macro_rules! provenance_of {
    ($row:ident) => {
        $crate::provenance::Columns {
            id: $row.from_id,
            sender: &$row.from_sender,
            dedupe_key: $row.from_key.as_deref(),
            issue: $row.from_issue.as_deref(),
            session_key: &$row.from_session,
            origin: $row.from_origin.as_deref(),
            audience: $row.from_audience.as_deref(),
            allowance: $row.from_allowance.as_deref(),
            is_shared: $row.from_shared,
        }
        .provenance()
    };
}
pub(crate) use provenance_of;

/// The columns of an inbox row from which its provenance is read. A row that an earlier release
/// stored has no `origin`, `audience` or `allowance`, so they are derived from the other columns.
pub(crate) struct Columns<'a> {
    pub(crate) id: Uuid,
    pub(crate) sender: &'a str,
    pub(crate) dedupe_key: Option<&'a str>,
    pub(crate) issue: Option<&'a str>,
    pub(crate) session_key: &'a str,
    pub(crate) origin: Option<&'a str>,
    pub(crate) audience: Option<&'a str>,
    pub(crate) allowance: Option<&'a str>,
    pub(crate) is_shared: bool,
}

impl Provenance {
    pub fn sender(&self) -> String {
        self.origin.sender(self.party.audience())
    }
}

impl Columns<'_> {
    pub(crate) fn provenance(self) -> Provenance {
        let unlabelled = Unlabelled {
            sender: self.sender,
            dedupe_key: self.dedupe_key,
            issue: self.issue,
            is_shared: self.is_shared,
        };
        let (derived_origin, derived_audience) = unlabelled.label();
        let party = match self.audience {
            Some(party) => Party::parse(party),
            None => Party::of(derived_audience, self.session_key),
        };
        // A later release may store an origin that this one does not know.
        let origin = self.origin.and_then(|json| serde_json::from_str(json).ok());
        let allowance = self.allowance.and_then(Allowance::parse);
        Provenance {
            origin: origin.unwrap_or(derived_origin),
            party,
            allowance: allowance.unwrap_or_else(|| Allowance::of_message(self.id)),
        }
    }
}
