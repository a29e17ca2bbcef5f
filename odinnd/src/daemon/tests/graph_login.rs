//! Signing in to Microsoft, against a stand-in that takes each refresh token once.

use std::sync::{Arc, Mutex};

use odinn_core::{
    json::decode_field,
    net::mock::{self, Answer, Asked, Internet},
};
use serde_json::json;

use super::outside::{connected, mail};
use crate::admin::{
    reports::Diagnostics,
    settings::{Editor, sign_in_to_graph},
};

#[derive(Default)]
struct Microsoft {
    polls: u32,
    /// The number of the tokens that hold.
    issued: u32,
}

impl Microsoft {
    fn answer(&mut self, asked: &Asked) -> Answer {
        let form = reqwest::Url::parse(&format!("form:?{}", String::from_utf8_lossy(&asked.body)))
            .unwrap();
        let field = |name: &str| {
            form.query_pairs()
                .find(|(own, _)| own == name)
                .map(|(_, value)| value.into_owned())
                .unwrap_or_default()
        };
        let refuse = |error: &str| mock::json(400, json!({"error": error}));
        let is_form = asked.header("content-type") == "application/x-www-form-urlencoded";
        match (asked.url.path(), &*field("grant_type")) {
            ("/v1.0/me/messages", _)
                if asked.header("authorization")
                    == format!("Bearer planted-access-{}", self.issued) =>
            {
                assert_eq!(
                    asked.query("$filter").unwrap(),
                    "receivedDateTime ge 1970-01-01T00:00:00.000Z and isRead eq false"
                );
                let mut unread = mail("a", "");
                unread["isRead"] = false.into();
                mock::json(200, json!({"value": [unread]}))
            }
            ("/v1.0/me/messages", _) => mock::json(401, json!({})),
            _ if !is_form || field("client_id") != "app" => refuse("unauthorized_client"),
            ("/common/oauth2/v2.0/devicecode", _) if field("scope").contains("offline_access") => {
                mock::json(
                    200,
                    json!({"device_code": "d", "user_code": "ABC", "verification_uri": "https://microsoft.com/devicelogin", "interval": 0, "expires_in": 900}),
                )
            }
            ("/common/oauth2/v2.0/token", "urn:ietf:params:oauth:grant-type:device_code")
                if field("device_code") == "d" =>
            {
                self.polls += 1;
                if self.polls < 3 {
                    refuse("authorization_pending")
                } else {
                    self.issue(60)
                }
            }
            ("/common/oauth2/v2.0/token", "refresh_token")
                if field("refresh_token") == format!("planted-refresh-{}", self.issued) =>
            {
                self.issue(3600)
            }
            _ => refuse("invalid_grant"),
        }
    }

    fn issue(&mut self, seconds: u32) -> Answer {
        self.issued += 1;
        let [access, refresh] =
            ["access", "refresh"].map(|kind| format!("planted-{kind}-{}", self.issued));
        mock::json(
            200,
            json!({"access_token": access, "refresh_token": refresh, "expires_in": seconds}),
        )
    }
}

#[tokio::test]
async fn the_device_flow_signs_in_renews_once_and_says_when_that_has_ended() {
    let internet = Internet::start().await;
    let microsoft = Arc::new(Mutex::new(Microsoft::default()));
    let serving = microsoft.clone();
    internet.serve(move |asked| serving.lock().unwrap().answer(asked));
    let daemon = connected(&internet, json!({"integrations": {}})).await;
    let editor = Editor {
        actor: "test",
        impact_confirmed: true,
    };
    let login = |id| {
        sign_in_to_graph(
            &daemon.services,
            editor,
            decode_field("", &json!({"clientId": id})).unwrap(),
            |shown| assert_eq!(json!(shown)["userCode"], "ABC"),
        )
    };
    assert!(
        login("other")
            .await
            .is_err_and(|error| error.next_action().contains("--client-id"))
    );
    login("app").await.unwrap();

    let unread = || daemon.run("email.search", json!({"unread": true}));
    let (one, other) = tokio::join!(unread(), unread());
    assert_eq!(
        [one, other].map(|found| found.unwrap()["messages"][0]["messageId"].take()),
        ["a", "a"]
    );
    assert_eq!(microsoft.lock().unwrap().issued, 2);

    microsoft.lock().unwrap().issued = 9;
    for cause in ["rejected the token", "has ended"] {
        daemon
            .fails("email.search", json!({"unread": true}), cause)
            .await;
    }
    let report = json!(Diagnostics::of(&daemon.services, "doctor").await.unwrap());
    assert!(report["findings"].to_string().contains("integration login"));
}
