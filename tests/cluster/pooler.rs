//! A PgBouncer on loopback, in front of a [`Cluster`], which ends with the process that started it.

use std::fs;
use std::net::TcpStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use super::{Cluster, command, free_port};

/// PgBouncer admits only the roles that it has been told of, even if it trusts them.
const ROLES: &str = r#""laneq" ""
"guarded" "hunter2"
"#;

pub struct Pooler {
    pub port: u16,
    log: PathBuf,
    /// Runs the pooler, and ends it once its input closes, even if this process is killed.
    supervisor: Child,
}

impl Pooler {
    /// It pools by transaction and trusts `laneq`, unless `settings`, which are lines of the
    /// section `[pgbouncer]`, say otherwise.
    pub fn start(server: &Cluster, settings: &str) -> Self {
        let port = free_port();
        let file = |extension: &str| server.file(&format!("pooler-{port}.{extension}"));
        let ini = format!(
            "[databases]\n* = host=127.0.0.1 port={}\n\
             [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n\
             pool_mode = transaction\nmax_client_conn = 300\nadmin_users = laneq\n\
             auth_type = trust\nauth_file = pooler-{port}.roles\n{settings}\n",
            server.port,
        );
        fs::write(file("ini"), ini).unwrap();
        fs::write(file("roles"), ROLES).unwrap();
        // Debian puts it where an ordinary user's path does not lead.
        let debian = Some("/usr/sbin/pgbouncer").filter(|path| Path::new(path).exists());
        let mut supervisor = command(Path::new("sh"), &server.home, server.as_nobody);
        supervisor.args(["-c", r#""$0" "$1" >"$2" 2>&1 & read _; kill -9 $!; wait"#]);
        supervisor.arg(debian.unwrap_or("pgbouncer")).args([file("ini"), file("log")]);
        supervisor.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let supervisor = supervisor.process_group(0).spawn().unwrap();
        let pooler = Self { port, log: file("log"), supervisor };
        let deadline = Instant::now() + Duration::from_secs(20);
        while TcpStream::connect(("127.0.0.1", port)).is_err() {
            assert!(Instant::now() < deadline, "cannot run pgbouncer: {}", pooler.log());
            std::thread::sleep(Duration::from_millis(10));
        }
        pooler
    }

    pub fn url(&self) -> String {
        format!("postgres://laneq@127.0.0.1:{}/postgres", self.port)
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap_or_default()
    }
}

impl Drop for Pooler {
    fn drop(&mut self) {
        // It closes the input first.
        self.supervisor.wait().unwrap();
    }
}
