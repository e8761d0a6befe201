//! Reads the arguments that a model wrote.

use cadre_core::error::ServiceResult;
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, IntoDeserializer},
};
use serde_json::Value;

/// Models fill the arguments that they do not need with blanks, so those are left out.
pub(super) fn parse<T: DeserializeOwned>(mut arguments: Value) -> ServiceResult<T> {
    if let Some(fields) = arguments.as_object_mut() {
        fields.retain(|_, value| value != "");
    }
    cadre_services::fields::typed(&arguments)
}

/// Reads a name or a keyword, whatever spaces are around it.
pub(super) fn trimmed<'de, D, T>(deserializer: D) -> Result<Option<T>, D::Error>
where
    D: Deserializer<'de>,
    T: DeserializeOwned,
{
    let text = Option::<String>::deserialize(deserializer)?.unwrap_or_default();
    match text.trim() {
        "" => Ok(None),
        word => T::deserialize(word.into_deserializer()).map(Some),
    }
}

#[test]
fn blanks_and_spaces_are_ignored_and_a_wrong_keyword_is_named() {
    #[derive(Debug, Deserialize)]
    struct Arguments {
        #[serde(default, deserialize_with = "trimmed")]
        status: Option<cadre_crds::IssuePhase>,
        limit: Option<u8>,
    }
    let read = |arguments| parse::<Arguments>(arguments).map(|read| (read.status, read.limit));
    let done = Some(cadre_crds::IssuePhase::Done);
    assert_eq!(
        read(serde_json::json!({"status": "done ", "limit": ""})).unwrap(),
        (done, None)
    );
    assert_eq!(
        read(serde_json::json!({"status": " "})).unwrap(),
        (None, None)
    );
    let refusal = read(serde_json::json!({"status": "finished"})).unwrap_err();
    assert!(
        refusal
            .message
            .starts_with("status: unknown variant `finished`")
    );
}
