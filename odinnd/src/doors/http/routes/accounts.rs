//! Mail and calendar accounts.

use odinn_core::json::Nothing;
use odinn_domains::outside::accounts::config::{Calendar, Mail};

use super::Name;
use crate::{
    admin::settings::accounts::{self, AccountList},
    doors::http::{api::Api, context::Context},
};

pub fn routes(api: Api) -> Api {
    api.route("GET /accounts", "The mail and calendar accounts.", |http, Nothing {}| async move { Ok(AccountList::of(&http.services)) })
    .route("POST /accounts/mail", "Tries a mail account, and saves it.", |http, new| async move { accounts::add::<Mail>(&http.services, Context::EDITOR, new).await })
    .route("POST /accounts/calendars", "Tries a calendar, and saves it.", |http, new| async move { accounts::add::<Calendar>(&http.services, Context::EDITOR, new).await })
    .route("POST /accounts/mail/{name}/test", "Signs in to its servers.", |http, Name { name }| async move { accounts::test::<Mail>(&http.services, name).await })
    .route("POST /accounts/calendars/{name}/test", "Reads it.", |http, Name { name }| async move { accounts::test::<Calendar>(&http.services, name).await })
    .route("DELETE /accounts/mail/{name}", "Removes it, with its password.", |http, Name { name }| async move { accounts::remove::<Mail>(&http.services, Context::EDITOR, name).await })
    .route("DELETE /accounts/calendars/{name}", "Removes it, with its password.", |http, Name { name }| async move { accounts::remove::<Calendar>(&http.services, Context::EDITOR, name).await })
}
