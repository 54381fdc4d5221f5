//! Runs `laneq` against a target of the test's own.

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

pub const LANEQ: &str = env!("CARGO_BIN_EXE_laneq");

pub struct Cli {
    /// The working directory.
    home: TempDir,
    pub variables: Vec<(&'static str, String)>,
    server: Option<Child>,
}

pub struct Ran {
    pub status: i32,
    pub out: String,
    pub err: String,
}

impl Cli {
    pub fn with(variables: Vec<(&'static str, String)>) -> Self {
        Self { home: TempDir::new().unwrap(), variables, server: None }
    }

    /// The store is in `data`.
    pub fn directory() -> Self {
        Self::with(vec![("LANEQ_DATA", "data".into())])
    }

    #[cfg(unix)]
    pub fn postgres() -> Self {
        let (url, schema) = (crate::cluster::shared().url(), crate::cluster::new_schema());
        Self::with(vec![("LANEQ_POSTGRES", url), ("LANEQ_POSTGRES_SCHEMA", schema)])
    }

    /// Its store is in `data`.
    pub fn server() -> Self {
        Self::serving(Command::new(LANEQ).args(["serve", "--listen=127.0.0.1:0", "--data=data"]))
    }

    /// Starts a program whose first line of output has its URL.
    pub fn serving(program: &mut Command) -> Self {
        let mut cli = Self::with(Vec::new());
        let program = program.env_clear().current_dir(&cli.home).stderr(Stdio::null());
        let server = cli.server.insert(program.stdout(Stdio::piped()).spawn().unwrap());
        let mut line = String::new();
        BufReader::new(server.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        let url = line.split_whitespace().find(|word| word.contains("://")).unwrap();
        cli.variables.push(("LANEQ_SERVER", url.into()));
        cli
    }

    pub fn stop_server(&mut self) {
        if let Some(mut server) = self.server.take() {
            server.kill().unwrap();
            server.wait().unwrap();
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    /// With the variables that name the target, and no others.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(self.variables.clone()).current_dir(&self.home);
        command
    }

    /// `line` is split as a shell would.
    pub fn run(&self, line: &str) -> Ran {
        Ran::of(self.command(LANEQ).args(shlex::split(line).unwrap()), b"")
    }

    /// Its output, if it succeeds.
    #[track_caller]
    pub fn ok(&self, line: &str) -> String {
        let Ran { status, out, err } = self.run(line);
        assert_eq!(status, 0, "{line}: {out}{err}");
        out
    }

    #[track_caller]
    pub fn fails(&self, line: &str, expected_status: i32, cause: &str) {
        let Ran { status, out, err } = self.run(line);
        assert!(status == expected_status && err.contains(cause), "{line}: {status}: {out}{err}");
    }

    /// Each line of its output with `--json`.
    #[track_caller]
    pub fn json(&self, line: &str) -> Vec<Value> {
        self.ok(&format!("{line} --json")).lines().map(|line| line.parse().unwrap()).collect()
    }

    /// The bodies of the messages that `line` prints, with spaces between them.
    #[track_caller]
    pub fn bodies(&self, line: &str) -> String {
        let messages = self.json(line);
        Vec::from_iter(messages.iter().map(|message| message["body"].as_str().unwrap())).join(" ")
    }

    /// Sends each of `names` to `jobs`. `A1` is in group `A`.
    #[track_caller]
    pub fn put(&self, names: &str) {
        for name in names.split(' ') {
            self.ok(&format!("send jobs {name} --group {}", &name[..1]));
        }
    }

    /// Receives `name` from `jobs`, and returns its receipt.
    #[track_caller]
    pub fn take(&self, name: &str) -> String {
        let message = self.json("receive jobs").remove(0);
        assert_eq!(message["body"], name);
        message["receipt"].as_str().unwrap().to_owned()
    }
}

impl Ran {
    pub fn of(command: &mut Command, input: &[u8]) -> Self {
        let command = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        // The command may exit without reading its input.
        _ = child.stdin.take().unwrap().write_all(input);
        let output = child.wait_with_output().unwrap();
        let [out, err] =
            [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
        Self { status: output.status.code().unwrap(), out, err }
    }
}

impl Drop for Cli {
    fn drop(&mut self) {
        self.stop_server();
    }
}

macro_rules! cases {
    ($($case:ident,)*) => {
        cases!(@on server, $($case)*);
        cases!(@on directory, $($case)*);
        #[cfg(unix)]
        cases!(@on postgres, $(#[ignore = "needs PostgreSQL: cargo test -- --ignored ::postgres::"] $case)*);
    };
    (@on $target:ident, $($(#[$attribute:meta])* $case:ident)*) => {
        mod $target {$(
            #[test]
            $(#[$attribute])*
            fn $case() {
                super::$case(&crate::harness::Cli::$target());
            }
        )*}
    };
}
