//! How soon `laneq serve` is ready, and its memory when idle and with many long polls. Linux only.

use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

const STARTS: usize = 21;
const POLLS: usize = 10_000;

struct Server {
    process: Child,
    address: String,
    /// From the start of the process to the answer of `/health`.
    ready_after: Duration,
    _directory: tempfile::TempDir,
}

impl Server {
    /// With a new store on disk, as by default.
    fn start() -> Self {
        let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_laneq"));
        command.args(["serve", "--listen", "127.0.0.1:0"]).current_dir(&directory);
        let began = Instant::now();
        let mut process = command.stdout(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let address = line.split(' ').find_map(|word| word.strip_prefix("http://")).unwrap();
        expect_ok(request(address, "GET /health", ""));
        let ready_after = began.elapsed();
        Self { process, address: address.to_owned(), ready_after, _directory: directory }
    }

    fn resident_megabytes(&self) -> f64 {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", self.process.id())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        line.trim_end_matches("kB").trim().parse::<f64>().unwrap() * 1024.0 / 1e6
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

fn request(address: &str, line: &str, form: &str) -> TcpStream {
    let mut stream = TcpStream::connect(address).unwrap();
    let head = format!("{line} HTTP/1.1\r\nHost: {address}\r\nContent-Length: {}", form.len());
    let kind = "Content-Type: application/x-www-form-urlencoded";
    stream.write_all(format!("{head}\r\n{kind}\r\n\r\n{form}").as_bytes()).unwrap();
    stream
}

fn expect_ok(stream: TcpStream) {
    assert_eq!(BufReader::new(stream).lines().next().unwrap().unwrap(), "HTTP/1.1 200 OK");
}

fn main() {
    rlimit::increase_nofile_limit(2 * POLLS as u64).unwrap();
    let mut starts = Vec::from_iter((0..STARTS).map(|_| Server::start().ready_after));
    starts.sort();
    let server = Server::start();
    println!("| `laneq serve` | |\n|---|--:|");
    println!("| Ready, on a new store | {:.0} ms |", starts[STARTS / 2].as_secs_f64() * 1000.0);
    println!("| Resident, empty | {:.0} MB |", server.resident_megabytes());

    expect_ok(request(&server.address, "POST /", "Action=CreateQueue&QueueName=idle"));
    let poll = "Action=ReceiveMessage&WaitTimeSeconds=20";
    let polls = Vec::from_iter(
        (0..POLLS).map(|_| request(&server.address, "POST /000000000000/idle", poll)),
    );
    std::thread::sleep(Duration::from_secs(2));
    let resident = server.resident_megabytes();
    for mut poll in &polls {
        poll.set_nonblocking(true).unwrap();
        assert_eq!(poll.read(&mut [0]).map_err(|error| error.kind()), Err(ErrorKind::WouldBlock));
    }
    println!("| Resident, with {POLLS} long polls | {resident:.0} MB |");
}
