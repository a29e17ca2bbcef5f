//! Real mail and calendar servers on loopback, each with the one user `ada`: Dovecot, aiosmtpd and Radicale.

use std::{
    fs,
    io::{BufRead, BufReader},
    net::{TcpListener, TcpStream},
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::{Home, wait_for};

pub const PASSWORD: &str = r#"a "planted" pass\word"#;

/// Linux connects it to loopback, but Odinn demands TLS of it as of any other host.
pub const SEEMINGLY_REMOTE: &str = "0.0.0.0";

const NOBODY: u32 = 65534;

/// It ends with this.
struct Server {
    process: Child,
    folder: TempDir,
}

pub struct Dovecot {
    server: Server,
    pub port: u16,
    pub tls_port: u16,
}

pub struct Smtp {
    server: Server,
    pub port: u16,
}

pub struct Radicale {
    server: Server,
    pub port: u16,
}

impl Drop for Server {
    fn drop(&mut self) {
        kill_process(Pid::from_child(&self.process), Signal::TERM).ok();
        self.process.wait().ok();
    }
}

impl Server {
    fn start(folder: TempDir, command: &mut Command, port: u16) -> Self {
        let mut process = command
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .expect("the server is installed");
        wait_for("the server", || {
            assert!(
                process.try_wait().expect("ask after it").is_none(),
                "{command:?} has ended"
            );
            TcpStream::connect(("127.0.0.1", port)).ok()
        });
        Self { process, folder }
    }
}

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0")
        .and_then(|listener| listener.local_addr())
        .expect("a free port")
        .port()
}

fn write(path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
    fs::create_dir_all(path.as_ref().parent().expect("it is in a folder"))
        .and_then(|()| fs::write(path, content))
        .expect("write a server's file");
}

fn texts_in(folder: &Path) -> Vec<String> {
    let mut files = Vec::from_iter(
        fs::read_dir(folder)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
            .filter(|path| path.is_file()),
    );
    files.sort();
    files
        .iter()
        .map(|file| String::from_utf8_lossy(&fs::read(file).expect("read it")).into())
        .collect()
}

impl Dovecot {
    /// It must be started by root. Its certificate is its own authority, and is for `localhost` and
    /// [`SEEMINGLY_REMOTE`].
    pub fn start() -> Self {
        let folder = TempDir::new().expect("a folder");
        let root = folder.path();
        assert_eq!(
            root.metadata().expect("its owner").uid(),
            0,
            "Dovecot needs root"
        );
        fs::set_permissions(root, fs::Permissions::from_mode(0o755)).expect("open it");
        let made =
            rcgen::generate_simple_self_signed(["localhost".into(), SEEMINGLY_REMOTE.into()])
                .expect("a certificate");
        write(root.join("cert.pem"), made.cert.pem());
        write(root.join("key.pem"), made.signing_key.serialize_pem());
        write(root.join("users"), format!("ada:{{PLAIN}}{PASSWORD}\n"));

        let (port, tls_port) = (free_port(), free_port());
        let settings = include_str!("dovecot.conf")
            .replace("ROOT", &root.to_string_lossy())
            .replace("TLS_PORT", &tls_port.to_string())
            .replace("PORT", &port.to_string());
        write(root.join("dovecot.conf"), settings);
        let mut command = Command::new("/usr/sbin/dovecot");
        command.args(["-F", "-c"]).arg(root.join("dovecot.conf"));
        let dovecot = Self {
            server: Server::start(folder, &mut command, port),
            port,
            tls_port,
        };
        dovecot.maildir("");
        dovecot
    }

    pub fn certificate(&self) -> PathBuf {
        self.server.folder.path().join("cert.pem")
    }

    /// `mailbox` is empty for the inbox, and otherwise such as `.Sent`. Each mail comes with the second of its arrival, and whether it has been read.
    pub fn deliver<M: AsRef<[u8]>>(
        &self,
        mailbox: &str,
        mails: impl IntoIterator<Item = (u64, bool, M)>,
    ) {
        let folder = self.maildir(mailbox).join("cur");
        for (second, is_read, mail) in mails {
            let path = folder.join(format!(
                "{second}.test:2,{}",
                if is_read { "S" } else { "" }
            ));
            fs::write(&path, mail).expect("deliver it");
            let arrival = std::time::UNIX_EPOCH + std::time::Duration::from_secs(second);
            fs::File::open(path)
                .and_then(|file| file.set_modified(arrival))
                .expect("date it");
        }
    }

    pub fn mails(&self, mailbox: &str) -> Vec<String> {
        ["cur", "new"]
            .iter()
            .flat_map(|part| texts_in(&self.maildir(mailbox).join(part)))
            .collect()
    }

    /// The server still lists the inbox's mails, but refuses to fetch them.
    pub fn lock_mails_away(&self) {
        for mail in fs::read_dir(self.maildir("").join("cur")).expect("list them") {
            let path = mail.expect("a mail").path();
            fs::set_permissions(path, fs::Permissions::from_mode(0o000)).expect("lock it");
        }
    }

    pub fn change_password(&self) {
        write(
            self.server.folder.path().join("users"),
            "ada:{PLAIN}another\n",
        );
    }

    /// As the account `home`, which may be read.
    pub fn add_to(&self, home: &Home, flags: &[&str]) {
        let server = format!("imap://ada@127.0.0.1:{}", self.port);
        let words = [
            "config",
            "mail",
            "add",
            "home",
            "--imap",
            &server,
            "--address",
            "ada@example.test",
            "--confirm-impact",
        ];
        let added = home.piped(&[&words, flags].concat(), PASSWORD);
        assert!(added.status.success(), "{added:?}");
    }

    fn maildir(&self, mailbox: &str) -> PathBuf {
        let top = self.server.folder.path().join("mail");
        let maildir = top.join(mailbox);
        for folder in [
            top,
            maildir.clone(),
            maildir.join("cur"),
            maildir.join("new"),
            maildir.join("tmp"),
        ] {
            fs::create_dir_all(&folder)
                .and_then(|()| std::os::unix::fs::chown(folder, Some(NOBODY), Some(NOBODY)))
                .expect("make a mailbox");
        }
        maildir
    }
}

impl Smtp {
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    /// It demands TLS, with that Dovecot's certificate: at once for `smtps`, by STARTTLS for `smtp`.
    pub fn secured(scheme: &str, like: &Dovecot) -> Self {
        Self::start_with(&[scheme, &like.server.folder.path().to_string_lossy()])
    }

    fn start_with(security: &[&str]) -> Self {
        let folder = TempDir::new().expect("a folder");
        let mut command = Command::new("/usr/bin/python3");
        command
            .arg(concat!(
                env!("CARGO_MANIFEST_DIR"),
                "/python/smtp_server.py"
            ))
            .arg(folder.path())
            .arg(PASSWORD)
            .args(security);
        let mut process = command
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .expect("Python is installed");
        let line = BufReader::new(process.stdout.take().expect("it is piped"))
            .lines()
            .next();
        let port = line
            .and_then(|line| line.ok()?.parse().ok())
            .expect("aiosmtpd is installed");
        Self {
            server: Server { process, folder },
            port,
        }
    }

    /// Each after a line with its recipients.
    pub fn received(&self) -> Vec<String> {
        texts_in(self.server.folder.path())
    }
}

impl Radicale {
    /// With the one calendar `work`.
    pub fn start() -> Self {
        let folder = TempDir::new().expect("a folder");
        let (root, port) = (folder.path(), free_port());
        write(root.join("users"), format!("ada:{PASSWORD}\n"));
        write(
            root.join("collection-root/ada/work/.Radicale.props"),
            r#"{"tag": "VCALENDAR", "D:displayname": "Work"}"#,
        );
        let mut command = Command::new("radicale");
        command.args([
            "--config",
            "",
            "--hosts",
            &format!("127.0.0.1:{port}"),
            "--auth-type",
            "htpasswd",
            "--auth-htpasswd-encryption",
            "plain",
            "--auth-delay",
            "0",
        ]);
        command
            .arg("--auth-htpasswd-filename")
            .arg(root.join("users"))
            .arg("--storage-filesystem-folder")
            .arg(root);
        Self {
            server: Server::start(folder, &mut command, port),
            port,
        }
    }

    pub fn store(&self, name: &str, document: &str) {
        write(self.calendar().join(name), document);
    }

    pub fn documents(&self) -> Vec<String> {
        texts_in(&self.calendar())
            .into_iter()
            .filter(|text| text.starts_with("BEGIN"))
            .collect()
    }

    /// As the account `office`, which may be read.
    pub fn add_to(&self, home: &Home, flags: &[&str]) {
        let server = format!("http://127.0.0.1:{}/", self.port);
        let words = [
            "config",
            "calendar",
            "add",
            "office",
            "--caldav",
            &server,
            "--user",
            "ada",
            "--confirm-impact",
        ];
        let added = home.piped(&[&words, flags].concat(), PASSWORD);
        assert!(added.status.success(), "{added:?}");
    }

    fn calendar(&self) -> PathBuf {
        self.server.folder.path().join("collection-root/ada/work")
    }
}
