//! The client for the requests that Kastellan sends: to webhooks and to hooks.

use std::time::Duration;

use reqwest::{Client, redirect};

/// It follows no redirect, which could carry a secret elsewhere.
pub fn client(timeout: Duration) -> reqwest::Result<Client> {
    crate::listener::choose_cryptography();
    let agent = concat!("kastellan/", env!("CARGO_PKG_VERSION"));
    Client::builder().timeout(timeout).redirect(redirect::Policy::none()).user_agent(agent).build()
}

/// Without the URL, which may be a secret.
pub fn causes(error: reqwest::Error) -> String {
    let error = error.without_url();
    let chain = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
