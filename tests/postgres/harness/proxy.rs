//! Stands between a broker and its server, and cuts connections at chosen moments.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

/// When to cut the next connection whose client sends the marker.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cut {
    /// The server never gets it.
    BeforeRequest,
    /// The server gets it and all that follows at once, and the client hears nothing more.
    BeforeReply,
}

#[derive(Default)]
struct State {
    trap: Option<(&'static str, Cut)>,
    open: Vec<TcpStream>,
}

pub struct Proxy {
    pub port: u16,
    state: Arc<Mutex<State>>,
}

impl Proxy {
    pub fn to(server_port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { port: listener.local_addr().unwrap().port(), state: Arc::default() };
        let state = proxy.state.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Ok(server) = TcpStream::connect(("127.0.0.1", server_port)) else { continue };
                let copy = |stream: &TcpStream| {
                    let _unless_it_has_closed = stream.set_nodelay(true);
                    stream.try_clone().unwrap()
                };
                state.lock().unwrap().open.push(copy(&client));
                let (mut replies, mut to_client, state) =
                    (copy(&server), copy(&client), state.clone());
                thread::spawn(move || {
                    let _ended = std::io::copy(&mut replies, &mut to_client);
                    let _closed = to_client.shutdown(Shutdown::Both);
                });
                thread::spawn(move || forward_requests(client, server, &state));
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
        for client in self.state.lock().unwrap().open.drain(..) {
            let _unless_it_has_closed = client.shutdown(Shutdown::Both);
        }
    }
}

fn forward_requests(mut client: TcpStream, mut server: TcpStream, state: &Mutex<State>) {
    let mut buffer = vec![0; 1 << 16];
    while let Ok(length @ 1..) = client.read(&mut buffer) {
        let request = &buffer[..length];
        let is_marked = |(marker, _): &mut (&str, Cut)| {
            request.windows(marker.len()).any(|window| window == marker.as_bytes())
        };
        let cut = state.lock().unwrap().trap.take_if(is_marked).map(|(_, cut)| cut);
        if cut.is_some() {
            client.shutdown(Shutdown::Both).unwrap();
        }
        if cut == Some(Cut::BeforeRequest) || server.write_all(request).is_err() {
            break;
        }
    }
    let _unless_it_has_closed = server.shutdown(Shutdown::Write);
}
