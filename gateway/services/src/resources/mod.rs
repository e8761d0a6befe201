//! Lets a person create, edit and delete a resource of any kind by its spec, as a form does.
//!
//! Each write goes to the API server as that person. What is wrong is said of one field wherever
//! that can be told.

mod causes;
mod checks;
mod kind;
mod merge;
mod save;
mod secrets;
pub mod spec_path;

use std::sync::Arc;

use cadre_core::error::{ServiceError, ServiceResult};
use cadre_crds::Status;
use cadre_rules::gitops::GitOwner;
use kube::ResourceExt;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::kind::of_kind;
pub use self::{
    kind::Kind,
    save::{Draft, preview, save},
    secrets::{SECRET_FIELD, has_secret},
};
use crate::{caller::Caller, writes::Writable};

/// This is an object of any kind.
pub struct Resource {
    pub name: String,
    pub seen: Seen,
    pub status: Status,
    pub git_owner: Option<GitOwner>,
}

/// This is an object as a person saw it when they began to edit it.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Seen {
    pub uid: String,
    pub spec: Value,
}

impl Resource {
    fn of<K: Writable>(object: &K) -> Self {
        let mut whole = json!(object);
        Self {
            name: object.name_any(),
            seen: Seen {
                uid: object.uid().unwrap_or_default(),
                spec: whole["spec"].take(),
            },
            // The status of every kind has the fields of this one.
            status: serde_json::from_value(whole["status"].take()).unwrap_or_default(),
            git_owner: GitOwner::of(object),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FieldProblem {
    /// This is a path in the spec, such as `rules[0].path`, or `name`. It is empty for the whole.
    pub field: String,
    pub message: String,
}

impl FieldProblem {
    pub fn new(field: impl ToString, message: impl ToString) -> Self {
        Self {
            field: field.to_string(),
            message: message.to_string(),
        }
    }
}

#[derive(Debug)]
pub enum Refusal {
    Fields(Vec<FieldProblem>),
    /// Someone else has changed these fields meanwhile. An edit from `seen` replaces their values.
    Outdated {
        problems: Vec<FieldProblem>,
        seen: Seen,
    },
    Other(ServiceError),
}

impl From<FieldProblem> for Refusal {
    fn from(problem: FieldProblem) -> Self {
        Self::Fields(vec![problem])
    }
}

impl From<ServiceError> for Refusal {
    fn from(error: ServiceError) -> Self {
        let problems = Vec::from_iter(error.causes.iter().filter_map(causes::reword));
        if problems.is_empty() {
            return Self::Other(error);
        }
        Self::Fields(problems)
    }
}

pub async fn list(caller: &Caller, kind: Kind) -> ServiceResult<Vec<Resource>> {
    caller.require("list", kind.plural()).await?;
    Ok(
        of_kind!(kind, K => caller.all::<K>().iter().map(|object| Resource::of(&**object)).collect()),
    )
}

pub async fn count(caller: &Caller, kind: Kind) -> ServiceResult<usize> {
    caller.require("list", kind.plural()).await?;
    Ok(of_kind!(kind, K => caller.all::<K>().len()))
}

pub async fn get(caller: &Caller, kind: Kind, name: &str) -> ServiceResult<Resource> {
    caller.require("list", kind.plural()).await?;
    of_kind!(kind, K => Ok(Resource::of(&*existing::<K>(caller, kind, name, None)?)))
}

/// With a `uid`, another object that has taken the name since does not count.
fn existing<K: Writable>(
    caller: &Caller,
    kind: Kind,
    name: &str,
    uid: Option<&str>,
) -> ServiceResult<Arc<K>> {
    let found = caller.find::<K>(name);
    let found = found.filter(|object| uid.is_none() || object.meta().uid.as_deref() == uid);
    found.ok_or_else(|| ServiceError {
        message: format!("the {kind} {name:.80} does not exist, or has been deleted meanwhile"),
        ..ServiceError::missing("resource")
    })
}

fn check_not_in_git(object: &impl kube::Resource) -> ServiceResult<()> {
    match GitOwner::of(object) {
        Some(owner) => Err(ServiceError::conflict(format!(
            "{owner} keeps this as it is in Git, and would undo the change; make it there"
        ))),
        None => Ok(()),
    }
}

pub async fn delete(caller: &mut Caller, kind: Kind, name: &str, uid: &str) -> ServiceResult<()> {
    caller.require("delete", kind.plural()).await?;
    of_kind!(kind, K => {
        let object = existing::<K>(caller, kind, name, Some(uid))?;
        check_not_in_git(&*object)?;
        caller.delete(&*object).await?;
    });
    caller
        .log(&kind.singular(), name, "deleted", json!({}))
        .await?;
    Ok(())
}
