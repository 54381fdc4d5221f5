//! Stands between a broker and its server, to count round trips, and to delay, cut or silence
//! connections.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

/// When to cut the next connection whose client sends the marker.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cut {
    /// The server never gets it.
    BeforeRequest,
    /// The server gets it and all that follows at once, and the client hears nothing more.
    BeforeReply,
    /// As `BeforeRequest`, and every connection stays open and passes nothing more.
    Silently,
}

#[derive(Default)]
struct State {
    trap: Option<(&'static str, Cut)>,
    open: Vec<Arc<Connection>>,
    round_trips: u64,
}

struct Connection {
    client: TcpStream,
    server: TcpStream,
    is_silent: AtomicBool,
    has_replied: AtomicBool,
}

pub struct Proxy {
    pub port: u16,
    state: Arc<Mutex<State>>,
}

impl Proxy {
    pub fn to(server_port: u16) -> Self {
        Self::with_delay(server_port, Duration::ZERO)
    }

    /// `delay` is added to each round trip.
    pub fn with_delay(server_port: u16, delay: Duration) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { port: listener.local_addr().unwrap().port(), state: Arc::default() };
        let state = proxy.state.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Ok(server) = TcpStream::connect(("127.0.0.1", server_port)) else { continue };
                let _unless_they_have_closed = (client.set_nodelay(true), server.set_nodelay(true));
                let (is_silent, has_replied) = (false.into(), true.into());
                let connection = Arc::new(Connection { client, server, is_silent, has_replied });
                state.lock().unwrap().open.push(connection.clone());
                let (replying, state) = (connection.clone(), state.clone());
                thread::spawn(move || replying.forward_replies(delay));
                thread::spawn(move || connection.forward_requests(&state));
            }
        });
        proxy
    }

    pub fn url(&self) -> String {
        format!("postgres://laneq@127.0.0.1:{}/postgres", self.port)
    }

    pub fn cut_at(&self, marker: &'static str, cut: Cut) {
        self.state.lock().unwrap().trap = Some((marker, cut));
    }

    pub fn has_cut(&self) -> bool {
        self.state.lock().unwrap().trap.is_none()
    }

    pub fn cut_all(&self) {
        for connection in self.state.lock().unwrap().open.drain(..) {
            let _unless_it_has_closed = connection.client.shutdown(Shutdown::Both);
        }
    }

    /// The connections that are open now stay open and pass nothing more. New ones work.
    pub fn silence_all(&self) {
        self.state.lock().unwrap().silence_all();
    }

    /// How often a client has sent something after it heard from the server, since the last call.
    /// Notifications are left out, because no call waits for them.
    pub fn take_round_trips(&self) -> u64 {
        std::mem::take(&mut self.state.lock().unwrap().round_trips)
    }
}

impl State {
    fn silence_all(&self) {
        self.open.iter().for_each(|connection| connection.is_silent.store(true, SeqCst));
    }
}

impl Connection {
    fn forward_requests(&self, state: &Mutex<State>) {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = (&self.client).read(&mut buffer) {
            let request = &buffer[..length];
            let has = |text: &str| request.windows(text.len()).any(|part| part == text.as_bytes());
            let mut state = state.lock().unwrap();
            state.round_trips +=
                u64::from(self.has_replied.swap(false, SeqCst) && !has("pg_notify"));
            let cut = state.trap.take_if(|(marker, _)| has(marker)).map(|(_, cut)| cut);
            match cut {
                Some(Cut::Silently) => state.silence_all(),
                Some(_) => self.client.shutdown(Shutdown::Both).unwrap(),
                None => {}
            }
            drop(state);
            if cut == Some(Cut::BeforeRequest) || self.pass(request, &self.server).is_err() {
                break;
            }
        }
        let _unless_it_has_closed = self.server.shutdown(Shutdown::Write);
    }

    fn forward_replies(&self, delay: Duration) {
        let (replies, delayed) = mpsc::channel::<(Instant, Vec<u8>)>();
        thread::scope(|scope| {
            scope.spawn(move || {
                for (due, reply) in delayed {
                    thread::sleep(due.saturating_duration_since(Instant::now()));
                    self.has_replied.store(true, SeqCst);
                    let _unless_it_has_closed = self.pass(&reply, &self.client);
                }
            });
            let mut buffer = vec![0; 1 << 16];
            while let Ok(length @ 1..) = (&self.server).read(&mut buffer) {
                replies.send((Instant::now() + delay, buffer[..length].to_vec())).unwrap();
            }
            drop(replies);
        });
        if !self.is_silent.load(SeqCst) {
            let _unless_it_has_closed = self.client.shutdown(Shutdown::Both);
        }
    }

    fn pass(&self, bytes: &[u8], mut to: &TcpStream) -> std::io::Result<()> {
        if self.is_silent.load(SeqCst) { Ok(()) } else { to.write_all(bytes) }
    }
}
