//! The signals that a long command answers.

use anyhow::Context;
use parking_lot::Mutex;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    Interrupt,
    Terminate,
    Hangup,
}

/// The latest [`Signals`]; `None` until the handlers are installed, which cannot be undone.
static CATCHER: Mutex<Option<mpsc::UnboundedSender<Signal>>> = Mutex::new(None);

/// While this lives, none of the three ends the process by itself.
pub struct Signals(mpsc::UnboundedReceiver<Signal>);

impl Signals {
    pub fn catch() -> anyhow::Result<Self> {
        let (sender, receiver) = mpsc::unbounded_channel();
        if CATCHER.lock().replace(sender).is_none() {
            forward(SignalKind::interrupt(), Signal::Interrupt)?;
            forward(SignalKind::terminate(), Signal::Terminate)?;
            forward(SignalKind::hangup(), Signal::Hangup)?;
        }
        Ok(Self(receiver))
    }

    pub async fn next(&mut self) -> Signal {
        match self.0.recv().await {
            Some(signal) => signal,
            None => std::future::pending().await,
        }
    }
}

fn forward(kind: SignalKind, name: Signal) -> anyhow::Result<()> {
    let mut arrivals = signal(kind).context("cannot catch signals")?;
    tokio::spawn(async move {
        while arrivals.recv().await.is_some() {
            let caught = CATCHER.lock().as_ref().is_some_and(|catcher| catcher.send(name).is_ok());
            if !caught && name != Signal::Hangup {
                std::process::exit(128 + kind.as_raw_value());
            }
        }
    });
    Ok(())
}
