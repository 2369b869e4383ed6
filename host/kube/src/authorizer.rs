//! Who may create a build's objects. The controller creates them, but only if both the user and the operator may.

use futures::future::BoxFuture;
use k8s_openapi::api::{
    authentication::v1::UserInfo,
    authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec},
};
use kube::{
    Api, Client,
    api::{ApiResource, PostParams},
};

/// The install binds the roles for builds to this user too, and no other role.
const BUILDS_USER: &str = "system:ebb:builds";

#[derive(Clone, Copy)]
pub struct Action<'a> {
    pub verb: &'a str,
    pub resource: &'a ApiResource,
    pub namespace: &'a str,
}

pub trait Authorizer: Send + Sync {
    fn allows<'a>(&'a self, user: UserInfo, action: Action<'a>) -> BoxFuture<'a, kube::Result<bool>>;
}

/// Asks the API server, with a SubjectAccessReview.
pub struct AccessReviews(pub Client);

/// For an API that has only one user.
pub struct AllowAll;

impl Authorizer for AccessReviews {
    fn allows<'a>(&'a self, user: UserInfo, action: Action<'a>) -> BoxFuture<'a, kube::Result<bool>> {
        let attributes = ResourceAttributes {
            verb: Some(action.verb.into()),
            group: Some(action.resource.group.clone()),
            version: Some(action.resource.version.clone()),
            resource: Some(action.resource.plural.clone()),
            namespace: Some(action.namespace.into()),
            ..ResourceAttributes::default()
        };
        let UserInfo { username: user, uid, groups, extra } = user;
        let resource_attributes = Some(attributes);
        let spec = SubjectAccessReviewSpec { user, uid, groups, extra, resource_attributes, ..Default::default() };
        Box::pin(async move {
            let review = SubjectAccessReview { spec, ..SubjectAccessReview::default() };
            let answer = Api::all(self.0.clone()).create(&PostParams::default(), &review).await?;
            Ok(answer.status.is_some_and(|status| status.allowed))
        })
    }
}

impl Authorizer for AllowAll {
    fn allows<'a>(&'a self, _: UserInfo, _: Action<'a>) -> BoxFuture<'a, kube::Result<bool>> {
        Box::pin(async { Ok(true) })
    }
}

/// What the controller writes skips ebb's admission, so no role can allow a build to create these.
pub fn is_served_by_ebb(api_version: &str) -> bool {
    let group = api_version.split('/').next().unwrap_or_default();
    matches!(group, "serving.knative.dev" | "ebb.dev") || group.ends_with(".internal.knative.dev")
}

/// Whether the operator lets builds do this.
pub async fn allows_builds(authorizer: &dyn Authorizer, action: Action<'_>) -> kube::Result<bool> {
    let builds = UserInfo { username: Some(BUILDS_USER.into()), ..UserInfo::default() };
    Ok(!is_served_by_ebb(&action.resource.api_version) && authorizer.allows(builds, action).await?)
}
