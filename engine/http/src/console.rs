//! Serves the web console, whose files are in the binary. They hold no data, and so need no token.

use axum::Router;
use axum::http::header;
use axum::routing::get;

/// Only the console's own files load, it calls only this server, and no text can become markup or script.
const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

macro_rules! files {
    ($($name:literal),* $(,)?) => {
        [$(($name, include_str!(concat!("../console/", $name)))),*]
    };
}

const FILES: &[(&str, &str)] = &files![
    "age.js",
    "api.js",
    "app.js",
    "cells.js",
    "chart.js",
    "console.css",
    "dialog.js",
    "dom.js",
    "explain.js",
    "figures.css",
    "form-field.js",
    "form.js",
    "format.js",
    "icon.svg",
    "incident.css",
    "index.html",
    "navigation.js",
    "pages/broker-actions.js",
    "pages/broker.js",
    "pages/capacity.js",
    "pages/cluster.js",
    "pages/controllers.js",
    "pages/diagnosis.js",
    "pages/findings.js",
    "pages/fleet.js",
    "pages/groups.js",
    "pages/job.js",
    "pages/jobs.js",
    "pages/journal.js",
    "pages/leases.js",
    "pages/lists.js",
    "pages/operations.js",
    "pages/other-tools.js",
    "pages/partitions.js",
    "pages/preview.js",
    "pages/quotas.js",
    "pages/remedies.js",
    "pages/rollout.js",
    "pages/run-controls.js",
    "pages/run-outcome.js",
    "pages/run-progress.js",
    "pages/run.js",
    "pages/runs.js",
    "pages/safe-to-stop.js",
    "pages/server.js",
    "pages/throttle.js",
    "pages/uploads.js",
    "refusals.js",
    "room.js",
    "route.js",
    "schema.js",
    "screens.css",
    "sign-in.js",
    "start.js",
    "table.js",
    "widgets.js",
];

pub fn routes() -> Router {
    FILES.iter().fold(Router::new(), |router, &(name, body)| {
        let in_folder = format!("/console/{name}");
        let (path, content_type) = match name.rsplit('.').next() {
            Some("html") => ("/", "text/html; charset=utf-8"),
            Some("css") => (in_folder.as_str(), "text/css; charset=utf-8"),
            Some("svg") => (in_folder.as_str(), "image/svg+xml"),
            _ => (in_folder.as_str(), "text/javascript; charset=utf-8"),
        };
        let headers = [
            (header::CONTENT_TYPE, content_type),
            (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY),
        ];
        router.route(path, get(async move || (headers, body)))
    })
}
