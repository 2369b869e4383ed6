//! Who may create a build's objects. The controller creates them, but only what both the user and the operator allow.

use k8s_openapi::api::{
    authentication::v1::UserInfo,
    authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec},
};
use kube::{
    Api, Client,
    api::{ApiResource, PostParams},
};

/// The install binds the roles for builds to this name too, and no other role.
const BUILDS: &str = "system:ebb:builds";

/// What the controller writes skips ebb's admission, so no role can allow these.
pub fn is_ebbs_own(api_version: &str) -> bool {
    let group = api_version.split('/').next().unwrap_or_default();
    matches!(group, "serving.knative.dev" | "ebb.dev") || group.ends_with(".internal.knative.dev")
}

pub async fn operator_allows(
    client: &Client,
    verb: &str,
    resource: &ApiResource,
    namespace: &str,
) -> kube::Result<bool> {
    let builds = UserInfo { username: Some(BUILDS.into()), ..UserInfo::default() };
    Ok(!is_ebbs_own(&resource.api_version) && may(client, builds, verb, resource, namespace).await?)
}

pub async fn may(
    client: &Client,
    user: UserInfo,
    verb: &str,
    resource: &ApiResource,
    namespace: &str,
) -> kube::Result<bool> {
    let attributes = ResourceAttributes {
        verb: Some(verb.into()),
        group: Some(resource.group.clone()),
        version: Some(resource.version.clone()),
        resource: Some(resource.plural.clone()),
        namespace: Some(namespace.into()),
        ..ResourceAttributes::default()
    };
    let UserInfo { username: user, uid, groups, extra } = user;
    let spec = SubjectAccessReviewSpec {
        user,
        uid,
        groups,
        extra,
        resource_attributes: Some(attributes),
        non_resource_attributes: None,
    };
    let review = SubjectAccessReview { spec, ..SubjectAccessReview::default() };
    let answer = Api::all(client.clone()).create(&PostParams::default(), &review).await?;
    Ok(answer.status.is_some_and(|status| status.allowed))
}
