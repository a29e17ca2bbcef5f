//! Which OS user is at the other end of a loopback connection.

use std::{net::SocketAddr, process::Command};

use tokio::sync::OnceCell;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    /// The daemon's own user.
    Same,
    Other,
    Unknown,
}

pub struct Peer {
    client: SocketAddr,
    server: SocketAddr,
    owner: OnceCell<Owner>,
}

impl Peer {
    pub fn new(client: SocketAddr, server: SocketAddr) -> Self {
        Self {
            client,
            server,
            owner: OnceCell::new(),
        }
    }

    /// Looked up once a connection, and only for one that uses the cookie.
    pub async fn owner(&self) -> Owner {
        let client = self.client;
        let server = self.server;
        let look_up = || async move {
            tokio::task::spawn_blocking(move || look_up(client, server))
                .await
                .unwrap_or(Owner::Unknown)
        };
        *self.owner.get_or_init(look_up).await
    }
}

fn look_up(client: SocketAddr, server: SocketAddr) -> Owner {
    let uid = rustix::process::geteuid().as_raw();
    if cfg!(target_os = "macos") {
        let port = format!("-iTCP:{}", client.port());
        let listing = Command::new("/usr/sbin/lsof")
            .args(["-nP", "-Fn", "-a", "-u", &uid.to_string(), &port])
            .output();
        return listing.map_or(Owner::Unknown, |listing| {
            among_own_sockets(&String::from_utf8_lossy(&listing.stdout), client, server)
        });
    }
    // A client with an IPv6 socket reaches 127.0.0.1 through a mapped address.
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"]
        .into_iter()
        .flat_map(std::fs::read_to_string);
    tables
        .map(|table| in_socket_table(&table, client, server, uid))
        .find(|owner| *owner != Owner::Unknown)
        .unwrap_or(Owner::Unknown)
}

/// Reads Linux's table, whose columns are: slot, local, remote, state, queues, timer, retransmits,
/// uid, timeout, inode.
fn in_socket_table(table: &str, client: SocketAddr, server: SocketAddr, own_uid: u32) -> Owner {
    let written = |address| match address {
        SocketAddr::V4(v4) => format!(
            "{:08X}:{:04X}",
            u32::from_ne_bytes(v4.ip().octets()),
            v4.port()
        ),
        SocketAddr::V6(v6) => v6.to_string(),
    };
    let mapped = format!("{:016}{:08X}", 0, u32::from_ne_bytes([0, 0, 0xff, 0xff]));
    let is =
        |column: &str, address: &str| column.strip_prefix(&mapped).unwrap_or(column) == address;
    let client = written(client);
    let server = written(server);
    for row in table.lines() {
        if let [_, local, remote, _, _, _, _, uid, _, inode, ..] =
            *row.split_whitespace().collect::<Vec<_>>()
            && is(local, &client)
            && is(remote, &server)
        {
            // A socket that was closed already has no inode, and shows as root's whoever made it.
            return if inode != "0" && uid.parse() == Ok(own_uid) {
                Owner::Same
            } else {
                Owner::Other
            };
        }
    }
    Owner::Unknown
}

/// Reads `lsof`'s list of the user's own sockets. One that lacks even the daemon's end says
/// nothing.
fn among_own_sockets(listing: &str, client: SocketAddr, server: SocketAddr) -> Owner {
    let lists = |from, to| listing.lines().any(|line| line == format!("n{from}->{to}"));
    match (lists(client, server), lists(server, client)) {
        (true, _) => Owner::Same,
        (false, true) => Owner::Other,
        (false, false) => Owner::Unknown,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ends() -> (SocketAddr, SocketAddr) {
        (
            "127.0.0.1:4097".parse().unwrap(),
            "127.0.0.1:80".parse().unwrap(),
        )
    }

    #[test]
    fn the_socket_table_names_the_clients_user() {
        let (client, server) = ends();
        let mapped = "0000000000000000FFFF0000";
        for (local, remote, uid, inode, expected) in [
            ("0100007F:1001", "0100007F:0050", 7, 99, Owner::Same),
            (
                &format!("{mapped}0100007F:1001"),
                &*format!("{mapped}0100007F:0050"),
                7,
                99,
                Owner::Same,
            ),
            ("0100007F:1001", "0100007F:0050", 8, 99, Owner::Other),
            ("0100007F:1001", "0100007F:0050", 7, 0, Owner::Other),
            ("0200007F:1001", "0100007F:0050", 7, 99, Owner::Unknown),
            ("0100007F:0050", "0100007F:1001", 7, 99, Owner::Unknown),
        ] {
            let table = format!(
                "  sl  local_address\n  0: {local} {remote} 01 0:0 00:0 0 {uid} 0 {inode} 1"
            );
            assert_eq!(
                in_socket_table(&table, client, server, 7),
                expected,
                "{table}"
            );
        }
    }

    #[test]
    fn lsof_lists_both_ends_only_for_the_same_user() {
        let (client, server) = ends();
        let own_end = "p1\nn127.0.0.1:80->127.0.0.1:4097\n";
        let both = format!("{own_end}p2\nn127.0.0.1:4097->127.0.0.1:80\n");
        assert_eq!(among_own_sockets(&both, client, server), Owner::Same);
        assert_eq!(among_own_sockets(own_end, client, server), Owner::Other);
        assert_eq!(among_own_sockets("", client, server), Owner::Unknown);
    }
}
