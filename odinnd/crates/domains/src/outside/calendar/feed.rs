//! An iCalendar file, on this machine or at an address.

use std::{fs::File, io::Read, path::Path};

use odinn_core::{
    error::Result,
    net::{FetchRules, Private},
};
use regex::bytes::Regex;
use reqwest::Url;

use super::MAX_BYTES;
use crate::outside::accounts::{Fault, Login, config::Calendar, server::calendar_url};

pub async fn read(login: &Login<'_, Calendar>) -> Result<String> {
    let bytes = match login.place {
        Calendar::File { path } => {
            let path = path.clone();
            let unreadable = |error| {
                login
                    .failure("its file cannot be read")
                    .about(error)
                    .hint("Check that it is there, and is at most 32 MiB.")
            };
            tokio::task::spawn_blocking(move || of_file(&path))
                .await?
                .map_err(unreadable)?
        }
        _ => download(login).await?,
    };
    // Long lines are folded by their bytes, and so may be in the middle of a character.
    let fold = Regex::new(r"\r?\n[ \t]").expect("it is a valid pattern");
    let text = odinn_documents::decode(&fold.replace_all(&bytes, b""));
    if !text
        .trim_start()
        .get(..15)
        .is_some_and(|start| start.eq_ignore_ascii_case("BEGIN:VCALENDAR"))
    {
        return Err(login
            .failure("it is no iCalendar file")
            .hint("Use the calendar's export, or its address that ends in .ics."));
    }
    Ok(text)
}

fn of_file(path: &Path) -> std::io::Result<Vec<u8>> {
    let metadata = path.metadata()?;
    if !metadata.is_file() || metadata.len() > MAX_BYTES {
        return Err(std::io::Error::other("it is no file of up to 32 MiB"));
    }
    let mut bytes = Vec::new();
    File::open(path)?.read_to_end(&mut bytes).map(|_| bytes)
}

async fn download(login: &Login<'_, Calendar>) -> Result<Vec<u8>> {
    let url = calendar_url(login.secret()?)?;
    let host = url.host_str().unwrap_or_default().to_owned();
    let admits = |url: &Url| calendar_url(url.as_str()).map(drop);
    let rules = FetchRules {
        redirects: 5,
        private: Private::Host(&host),
        admits: Some(&admits),
        starts_at_fixed_origin: true,
        decompresses: true,
        max_bytes: MAX_BYTES,
        ..FetchRules::default()
    };
    let reply = login
        .context
        .world
        .outbound
        .fetch(url, &rules)
        .await
        .map_err(|error| login.fault(Fault::of_connecting(&error)).about(error))?;
    if !reply.status.is_success() {
        let cause = format!("its address answers {}", reply.status.as_u16());
        return Err(login
            .failure(&cause)
            .hint("It may have been withdrawn. Add the calendar again with its present address."));
    }
    Ok(reply.body)
}
