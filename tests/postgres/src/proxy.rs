//! One server's way to the database.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

pub struct Proxy {
    /// With no TLS, so that the proxy can read the statements.
    pub url: String,
    faults: Arc<Faults>,
}

#[derive(Default)]
struct Faults {
    is_cut: AtomicBool,
    doomed_text: Mutex<Option<String>>,
}

impl Proxy {
    pub(crate) fn to(port: u16, url: &str) -> Self {
        let (listener, faults) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Faults>::default());
        let own = listener.local_addr().unwrap().port();
        let proxy =
            Self { url: url.replace(&format!(":{port}/"), &format!(":{own}/")) + "?sslmode=disable", faults };
        let faults = proxy.faults.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Ok(server) = TcpStream::connect(("127.0.0.1", port)) else { continue };
                let is_mute = Arc::new(AtomicBool::new(false));
                for (from, to, is_client) in [(&client, &server, true), (&server, &client, false)] {
                    let (from, to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                    let (faults, is_mute) = (faults.clone(), is_mute.clone());
                    thread::spawn(move || pass(from, to, is_client, &faults, &is_mute));
                }
            }
        });
        proxy
    }

    /// While it is cut, nothing passes and no connection is closed.
    pub fn cut(&self, is_cut: bool) {
        self.faults.is_cut.store(is_cut, SeqCst);
    }

    /// The next transaction with this text in it is committed, and its connection breaks before the answer.
    pub fn lose_the_answer_to(&self, text: &str) {
        *self.faults.doomed_text.lock().unwrap() = Some(text.to_owned());
    }
}

fn pass(mut from: TcpStream, mut to: TcpStream, is_client: bool, faults: &Faults, is_mute: &AtomicBool) {
    let (mut buffer, mut is_doomed) = (vec![0; 1 << 16], false);
    to.set_nodelay(true).unwrap();
    loop {
        let read = from.read(&mut buffer).unwrap_or(0);
        while faults.is_cut.load(SeqCst) {
            thread::sleep(Duration::from_millis(20));
        }
        if is_client {
            let text = String::from_utf8_lossy(&buffer[..read]);
            is_doomed |= faults.doomed_text.lock().unwrap().take_if(|it| text.contains(&**it)).is_some();
            is_mute.fetch_or(is_doomed && text.contains("COMMIT\0"), SeqCst);
        }
        if read == 0 || (!is_client && is_mute.load(SeqCst)) || to.write_all(&buffer[..read]).is_err() {
            let _ = to.shutdown(Shutdown::Both);
            return;
        }
    }
}
