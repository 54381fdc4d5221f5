//! A private PostgreSQL server on loopback, which ends with the process that started it.

// Each test program uses a part of it.
#![allow(dead_code, unused_imports)]

mod pooler;
pub mod proxy;

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

pub use self::pooler::Pooler;

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;
/// Only the role `guarded` needs a password.
const ACCESS: &str = "host all guarded 127.0.0.1/32 scram-sha-256
host all all 127.0.0.1/32 trust
host replication all 127.0.0.1/32 trust
";

pub struct Cluster {
    pub port: u16,
    home: PathBuf,
    as_nobody: bool,
    /// Stops the server and removes its files once its input closes, even if this process is killed.
    undertaker: Child,
}

/// One for all the cases of a test program, which take a [`new_schema`] each. It never syncs.
pub fn shared() -> &'static Cluster {
    static SHARED: LazyLock<Cluster> = LazyLock::new(|| Cluster::start("fsync = off"));
    &SHARED
}

pub fn new_schema() -> String {
    static LAST: AtomicU32 = AtomicU32::new(0);
    format!("case_{}", LAST.fetch_add(1, Relaxed))
}

/// In `LANEQ_POSTGRES_BIN`, or where Debian puts it, or on the path.
fn program(name: &str) -> PathBuf {
    let debian = || {
        let versions = fs::read_dir("/usr/lib/postgresql").ok()?.flatten();
        versions
            .map(|version| version.path().join("bin"))
            .filter(|bin| bin.join(name).exists())
            .max()
    };
    std::env::var_os("LANEQ_POSTGRES_BIN")
        .map(PathBuf::from)
        .or_else(debian)
        .unwrap_or_default()
        .join(name)
}

impl Cluster {
    /// `settings` are lines of `postgresql.conf`.
    pub fn start(settings: &str) -> Self {
        Self::start_in(&std::env::temp_dir(), settings)
    }

    pub fn start_in(parent: &Path, settings: &str) -> Self {
        let cluster = Self::empty(parent);
        cluster
            .run("initdb", &["-D", "data", "-U", "laneq", "-E", "UTF8", "--locale=C", "--no-sync"]);
        fs::write(cluster.file("data/pg_hba.conf"), ACCESS).unwrap();
        cluster.configure("listen_addresses = '127.0.0.1'\nunix_socket_directories = ''");
        cluster.configure(&format!("port = {}\nmax_connections = 300\n{settings}", cluster.port));
        cluster.resume();
        cluster
    }

    /// A standby whose acknowledgement this server awaits for every commit.
    pub fn synchronous_standby(&self) -> Self {
        let standby = Self::empty(&std::env::temp_dir());
        standby.run(
            "pg_basebackup",
            &["-d", &self.url(), "-D", "data", "-R", "--checkpoint=fast", "--no-sync"],
        );
        standby.configure(&format!("port = {}", standby.port));
        standby.resume();
        self.configure("synchronous_standby_names = '*'");
        self.control(&["reload"]);
        while self.sql("SELECT sync_state FROM pg_stat_replication") != "sync" {
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
        standby
    }

    fn empty(parent: &Path) -> Self {
        let home =
            tempfile::Builder::new().prefix("laneq-postgres").tempdir_in(parent).unwrap().keep();
        let as_nobody = fs::metadata(&home).unwrap().uid() == 0;
        if as_nobody {
            chown(&home, Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let mut undertaker = command(Path::new("sh"), &home, as_nobody);
        undertaker.args(["-c", r#"read _; "$0" -D data stop -m immediate; rm -r "$PWD""#]);
        undertaker.arg(program("pg_ctl")).stdin(Stdio::piped()).process_group(0);
        let undertaker = undertaker.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        Self { port: free_port(), home, as_nobody, undertaker }
    }

    pub fn url(&self) -> String {
        format!("postgres://laneq@127.0.0.1:{}/postgres", self.port)
    }

    /// A path beside the data directory, which is `data`.
    pub fn file(&self, name: &str) -> PathBuf {
        self.home.join(name)
    }

    pub fn configure(&self, settings: &str) {
        let file = OpenOptions::new().append(true).open(self.file("data/postgresql.conf"));
        writeln!(file.unwrap(), "{settings}").unwrap();
    }

    /// Ends every process of the server with no checkpoint, as a crash does.
    pub fn crash(&self) {
        self.control(&["stop", "-m", "immediate"]);
    }

    pub fn resume(&self) {
        self.control(&["start", "-l", "log"]);
    }

    /// Starts it again under libfaketime, so that [`set_clock`](Self::set_clock) works.
    pub fn restart_with_settable_clock(&self) {
        self.set_clock("+0d");
        self.control(&["stop"]);
        let file = format!("FAKETIME_TIMESTAMP_FILE={}", self.file("time").display());
        let pg_ctl = program("pg_ctl");
        let start = [pg_ctl.to_str().unwrap(), "-D", "data", "-w", "start", "-l", "log"];
        let preload = "LD_PRELOAD=/usr/$LIB/faketime/libfaketime.so.1";
        let variables = [preload, &file, "FAKETIME_NO_CACHE=1", "FAKETIME_DONT_FAKE_MONOTONIC=1"];
        self.run("env", &[&variables[..], &start].concat());
    }

    /// `offset` is from the true time, such as `+5d`.
    pub fn set_clock(&self, offset: &str) {
        fs::write(self.file("time.new"), offset).unwrap();
        fs::rename(self.file("time.new"), self.file("time")).unwrap();
    }

    pub fn control(&self, arguments: &[&str]) {
        self.run("pg_ctl", &[&["-D", "data", "-w"], arguments].concat());
    }

    /// The output of a script, with `|` between columns.
    pub fn sql(&self, script: &str) -> String {
        self.run("psql", &["-XAtq", "-v", "ON_ERROR_STOP=1", "-d", &self.url(), "-c", script])
    }

    /// A program that will run as the server's user, beside its data directory.
    pub fn command(&self, name: &str) -> Command {
        let path = Some(program(name)).filter(|path| path.exists()).unwrap_or(name.into());
        command(&path, &self.home, self.as_nobody)
    }

    /// Puts `rules`, which are lines of `pg_hba.conf`, ahead of the usual ones.
    pub fn admit(&self, rules: &str) {
        fs::write(self.file("data/pg_hba.conf"), format!("{rules}\n{ACCESS}")).unwrap();
        self.control(&["reload"]);
    }

    /// Runs a [`command`](Self::command) that must succeed, and returns its output.
    pub fn run(&self, name: &str, arguments: &[&str]) -> String {
        let output = self.command(name).args(arguments).output();
        let output = output.unwrap_or_else(|cause| {
            panic!("cannot run {name}: {cause}; install PostgreSQL, or set LANEQ_POSTGRES_BIN")
        });
        let log = fs::read_to_string(self.file("log")).unwrap_or_default();
        let log = &log[log.floor_char_boundary(log.len().saturating_sub(1000))..];
        assert!(
            output.status.success(),
            "{name}: {}\n{log}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

fn command(program: &Path, home: &Path, as_nobody: bool) -> Command {
    let mut command = Command::new(program);
    // The developer's own `PG` variables are meant for another server.
    for (name, _) in std::env::vars_os() {
        if name.as_encoded_bytes().starts_with(b"PG") {
            command.env_remove(name);
        }
    }
    command.current_dir(home).env("HOME", home).stdin(Stdio::null());
    if as_nobody {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

impl Drop for Cluster {
    fn drop(&mut self) {
        // It closes the input first.
        self.undertaker.wait().unwrap();
    }
}
