//! Handing a mail to an SMTP server.

use std::time::Duration;

use lettre::transport::smtp::{
    self,
    authentication::{Credentials, Mechanism},
    client::{AsyncSmtpConnection, Certificate, TlsParameters},
    extension::ClientId,
};
use odinn_core::error::{Context, Error, Kind, Result, root_cause};

use super::imap::refusal;
use crate::outside::accounts::{Fault, Login, config::Mail};

const MECHANISMS: [Mechanism; 2] = [Mechanism::Plain, Mechanism::Login];
const SENDING_DEADLINE: Duration = Duration::from_secs(300);

/// Signed in, with nothing sent yet.
pub async fn open(login: &Login<'_, Mail>) -> Result<AsyncSmtpConnection> {
    let lacking = || {
        Error::invalid(format!(
            "the mail account {} has no SMTP server",
            login.name
        ))
        .hint("Add it again with --smtp.")
    };
    let server = login.place.smtp.as_ref().ok_or_else(lacking)?;
    let outbound = &login.context.world.outbound;
    let in_sending = |error: Error| error.within("for sending");
    let unconnected =
        |error: smtp::Error| in_sending(login.fault(Fault::of_connecting(&root_cause(&error))));
    let addresses = outbound
        .addresses_of_configured(server.host(), server.port())
        .await
        .map_err(|_| in_sending(login.fault(Fault::Unreachable)))?;

    let mut tls = None;
    if server.starts_with_tls() || server.needs_upgrade() {
        let extra = outbound
            .extra_authorities()
            .await?
            .into_iter()
            .flat_map(|der| Certificate::from_der(der.to_vec()));
        let builder = extra.fold(
            TlsParameters::builder(server.host().trim_matches(['[', ']']).into()),
            |builder, root| builder.add_root_certificate(root),
        );
        tls = Some(
            tokio::task::spawn_blocking(|| builder.build_rustls())
                .await?
                .context("set TLS up")?,
        );
    }
    let name = ClientId::default();
    let at_once = tls.take_if(|_| server.starts_with_tls());
    let mut connection =
        AsyncSmtpConnection::connect_tokio1(&addresses[..], None, &name, at_once, None)
            .await
            .map_err(unconnected)?;
    if let Some(tls) = tls {
        if !connection.can_starttls() {
            return Err(in_sending(login.fault(Fault::NoTls)));
        }
        connection.starttls(tls, &name).await.map_err(unconnected)?;
    }

    // A relay on this machine may want none.
    if connection
        .server_info()
        .get_auth_mechanism(&MECHANISMS)
        .is_some()
    {
        let credentials = Credentials::new(login.place.user.clone(), login.secret()?.into());
        connection
            .auth(&MECHANISMS, &credentials)
            .await
            .map_err(|error| in_sending(refusal(login, &error.to_string())))?;
    }
    Ok(connection)
}

/// Unless the server has said no, a failure leaves it open whether the mail has gone.
pub async fn send(mut connection: AsyncSmtpConnection, mail: &lettre::Message) -> Result<()> {
    match tokio::time::timeout(
        SENDING_DEADLINE,
        connection.send(mail.envelope(), &mail.formatted()),
    )
    .await
    {
        Ok(Ok(_)) => Ok(()),
        Ok(Err(error)) if error.status().is_some() || error.is_client() => Err(Error::new(
            Kind::Remote,
            "the SMTP server refused the mail, and nothing was sent",
        )
        .about(error)
        .hint("Check the recipients and the size.")),
        _ => Err(Error::new(
            Kind::Uncertain,
            "the connection broke, and the mail may have been sent",
        )
        .hint("Ask a recipient before you send it again.")),
    }
}
