//! An app that hangs, resets or dies. It has one slot, so a leaked one would leave nothing to answer with.

use http::StatusCode;

use super::{beside_a_neighbour, single_slot};
use crate::harness::Test;

#[test]
fn broken_app_gets_an_error_and_leaks_no_slot() {
    let test = Test::shared();
    let site = test.deploy(&single_slot().spec("responseStartTimeoutSeconds", 5));
    beside_a_neighbour(&test, || {
        assert_eq!(site.status("/?sleep=600000"), StatusCode::GATEWAY_TIMEOUT);
        for count in 1..=6 {
            assert_eq!(site.fetch(site.request("/hang-up").method("POST")).unwrap().0, StatusCode::BAD_GATEWAY);
            assert_eq!(site.get("/")["hangUps"], count, "a request was sent twice");
        }
        let cut = site.fetch(site.request("/die")).expect_err("a response that does not look whole");
        assert!(format!("{cut:#}").contains("reading a body"), "{cut:#}");
        site.until_status(StatusCode::OK);
    });
}
